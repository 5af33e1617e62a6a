import dataclasses

import pytest

from textgraft import UserError, configs
from textgraft.data import Span
from textgraft.data.parsing.treebank import Sentence, TreebankConfig, load_treebank


def test_dev_is_whole_documents_and_never_silver_or_test(tmp_path):
    for name in ("gold", "silver", "test"):
        trees = [f"(S (X {name}) (X {line // 4}))\n" for line in range(80)]
        (tmp_path / f"{name}.txt").write_text("".join(trees))
        index = [f"d{line}\t{line}\t4\n" for line in range(1, 80, 4)]
        (tmp_path / f"{name}.docs.tsv").write_text("document\tfirst_line\ttrees\n" + "".join(index))
    config = TreebankConfig(
        path=str(tmp_path), test=("test",), silver=("silver",), dev_fraction=0.25
    )
    bank = load_treebank(config)
    train, dev = ({tuple(sentence.words) for sentence in split} for split in (bank.train, bank.dev))
    assert (len(bank.train), len(bank.dev), len(bank.test["test"])) == (140, 20, 80)
    assert not train & dev
    assert {name for name, _ in dev} == {"gold"}
    assert {name for name, _ in train} == {"gold", "silver"}


def test_the_shipped_parsers_config_neither_needs_nor_trains_on_mctb(tmp_path):
    def write(name):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.txt").write_text(f"(S (X {name}) (X b))\n" * 200)

    for name in ("masc/blog", "masc/jokes", "masc/essays", "gum_by/train"):
        write(name)
    config = configs.load("english_parser", {"treebank.path": tmp_path}).treebank
    without = load_treebank(config)
    write("mctb/forum")
    assert load_treebank(config) == without != load_treebank(dataclasses.replace(config, ignore=()))


def test_sentences_can_be_made_to_look_raw():
    sentence = Sentence(
        ["a", "well", "-", "known", "film", "."],
        ["DT", "RB", "HYPH", "VBN", "NN", "."],
        [Span(0, 6, "FRAG"), Span(0, 5, "NP"), Span(1, 4, "ADJP")],
    )
    joined = sentence.with_whole_compounds()
    assert joined.words == ["a", "well-known", "film", "."]
    assert joined.spans == [(0, 4, "FRAG"), (0, 3, "NP")]
    assert joined.without_final_stop().spans == [(0, 3, "NP")]


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match="no treebank at"):
        load_treebank(TreebankConfig(path=str(tmp_path / "absent")))
    (tmp_path / "a.mrg").write_text("(S (X a) (X b))\n(S (X a)\n")
    with pytest.raises(UserError, match="matches 'blog'"):
        load_treebank(TreebankConfig(path=str(tmp_path), test=("blog",)))
    for name, content, message in [
        ("LICENSE.txt", "Not a tree", "line 2: a bracket is never closed"),
        ("a.mrg", "(S (X a) (X b))", "too few documents"),
        ("a.docs.tsv", "document\nfirst\n", "needs a column first_line"),
        ("a.txt", "", "share a name"),
    ]:
        (tmp_path / name).write_text(content)
        with pytest.raises(UserError, match=message):
            load_treebank(TreebankConfig(path=str(tmp_path)))
