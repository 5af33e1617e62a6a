import itertools
import logging

import pytest

from textgraft import UserError, configs, data
from textgraft.data.parsing.builtin import WEIGHTS, BuiltinParser
from textgraft.data.parsing.treebank import load_treebank
from textgraft.trainers.parser import score_parser


@pytest.fixture(scope="module")
def parser(hub_model):
    hub_model("google-bert/bert-base-uncased")
    return BuiltinParser()


def phrases(text, parse):
    offsets = parse.offsets
    return {(text[offsets[a][0] : offsets[b - 1][1]], category) for a, b, category in parse.spans}


def test_the_weights_fit_in_the_package():
    assert WEIGHTS.stat().st_size <= 8_000_000


@pytest.mark.slow
def test_raw_lower_cased_contracted_and_unfinished_text(parser):
    expected = {
        "The old man fed a small dog in the park.": {("The old man", "NP"), ("in the park", "PP")},
        "the old man fed a small dog in the park": {("the old man", "NP"), ("in the park", "PP")},
        "I don't think it's worth the money": {("the money", "NP"), ("it's worth the money", "S")},
        "Where did you buy that red hat?": {("that red hat", "NP"), ("buy that red hat", "VP")},
        "I loved it. The ending (a twist) was sad.": {("I loved it.", "S"), ("a twist", "NP")},
    }
    for text, parse in zip(expected, parser(list(expected)), strict=True):
        assert expected[text] <= phrases(text, parse)


@pytest.mark.slow
def test_phrases_are_not_binarised(parser):
    (parse,) = parser(["The big red dog slept."])
    assert parse.spans == [(0, 6, "S"), (0, 4, "NP")]


@pytest.mark.slow
def test_every_awkward_row_gets_a_result_and_is_counted(parser, awkward, caplog):
    parses = data.parse_texts(awkward)
    problems = {row: parse.problem for row, parse in enumerate(parses) if parse.problem}
    assert problems == dict.fromkeys([2, 3, 4, 5], "not English") | {13: "empty", 14: "empty"}
    assert "4 not English, 2 empty" in caplog.text and "stanza" in caplog.text
    for text, parse in zip(awkward, parses, strict=True):
        assert "".join(parse.words(text)) == "".join(text.split())
        assert bool(parse.spans) == (not parse.problem and len(parse.offsets) > 1)
        assert all(a >= 0 and a + 1 < b <= len(parse.offsets) for a, b, _ in parse.spans)
        pairs = itertools.combinations(parse.spans, 2)
        assert not any(a < c < b < d or (a, b) == (c, d) for (a, b, _), (c, d, _) in pairs)


@pytest.mark.slow
def test_a_parse_does_not_depend_on_its_neighbours(parser):
    text = "She put the book that I lent her on the top shelf."
    assert parser([text])[0] == parser(["so " * 700 + "on", "x" * 5000, text, "Yes."])[2]


@pytest.mark.slow
def test_a_second_run_parses_nothing(parser, monkeypatch, caplog):
    texts = ["A fine film.", "A poor film.", "A fine film."]
    first = data.parse_texts(texts)
    monkeypatch.setattr(BuiltinParser, "__call__", lambda *_: pytest.fail("parsed again"))
    with caplog.at_level(logging.INFO):
        assert data.parse_texts(texts) == first
    assert "Parsed 0 new texts" in caplog.text


@pytest.mark.slow
def test_pretokenized_words_are_kept(parser):
    text = "It did n't go well-ish . . ."
    (parse,) = data.parse_texts([text], data.ParserConfig(pretokenized=True))
    assert parse.words(text) == text.split()
    assert parse.spans[0] == (0, 8, "S")


@pytest.mark.parametrize(
    "text", ["这家店的外卖送得太慢了", "Das Essen war kalt und der Kellner unfreundlich"]
)
def test_another_language_is_refused_with_the_alternatives(text):
    with pytest.raises(UserError, match=r"not English.*stanza.*RandMix"):
        data.parse_texts([text] * 3)


@pytest.mark.slow
def test_the_shipped_head_keeps_its_accuracy_on_dev(parser, real_data):
    dev = load_treebank(configs.load("english_parser").treebank).dev[::6]
    assert score_parser(parser, {"dev": dev})["all"]["f1"] > 0.86
