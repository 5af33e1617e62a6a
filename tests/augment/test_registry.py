"""The matrix: every method that edits a batch, on single texts and pairs, however it is sharded."""

import re

import numpy as np
import pytest
import reference
import toys
from transforms import augmented

from textgraft import UserError
from textgraft.augment import registry
from textgraft.data.detokenize import render_rows

ABLATIONS = {"same_class": True, "same_category": True, "same_length": True, "max_ratio": 0.6}
PROTECTED = re.compile(r"\b[qxz] \w+")
NAMES = [
    name
    for name, method in registry.METHODS.items()
    if not (method.on_text or method.relabels or name.startswith("mention_"))
]
# Each of these runs the same code as a method that is tested quickly.
VARIANTS = {
    "bert_prepend",
    "bert_expand",
    "mlm",
    "contextual",
    "embedmix",
    "eda_replace",
    "eda_insert",
}
CASES = [
    *(
        pytest.param(name, {}, id=name, marks=[pytest.mark.slow] * (name in VARIANTS))
        for name in NAMES
    ),
    pytest.param("treemix+cbert+smoothing", {}, id="chain", marks=pytest.mark.slow),
    pytest.param("treemix", ABLATIONS, id="ablations", marks=pytest.mark.slow),
]
IN_PLACE = {"none", "label_smoothing", "smoothing", "contextual", "contextual_label", "synonym"}
KEEP_WHOLE_WORDS = {
    *("none", "duplicate", "label_smoothing", "treemix", "randmix", "concat", "smoothing"),
    *("eda_swap", "eda_delete", "embedmix", "tmix"),
}


@pytest.mark.parametrize("texts", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "options"), CASES)
def test_every_method(toy_model, toy_tokenizer, name, options, texts):
    corpus = toys.random_corpus(toy_tokenizer, texts=texts, rows=64, protect=[PROTECTED])
    augmentation = toys.build(toy_model, name, options)
    batch = toys.batch_with_donors(corpus, augmentation)
    result = augmented(augmentation, batch)
    for way in ("pmap", "mesh") if texts == 1 else ("pmap",):
        sharded = augmented(augmentation, batch, way)
        reference.assert_same(result.replace(smoothed=None), sharded.replace(smoothed=None))
        reference.assert_close(result.smoothed, sharded.smoothed)  # Packing changes their rounding.

    assert len(result.ids) == 64 * (1 + (name not in IN_PLACE))
    assert result.changed.any() == (name != "none")
    assert name == "none" or (result.changed & result.protected.any(axis=1)).sum() > 3
    sources = reference.rows_of(batch)
    whole_words = {word for row in sources for text in reference.texts_of(row) for word in text}
    for result in (augmented(augmentation, batch, seed=seed) for seed in range(3)):
        for row, after in zip(reference.rows_of(result), render_rows(corpus, result), strict=True):
            source = sources[row.row]
            for old, new in zip(corpus.texts[row.row], after, strict=True):
                assert row.shortened or re.search(".*".join(PROTECTED.findall(old)), new)
            words = [word for text in reference.texts_of(row, name != "ssmix") for word in text]
            lent = [word.row not in (-1, row.row) for word in words]
            if name == "ssmix":  # Its windows and its weight count tokens.
                lent = (row.source_row != row.row)[row.roles >= reference.FIRST].tolist()
            else:
                for word in set(words) - whole_words:
                    assert name not in KEEP_WHOLE_WORDS
                    assert toy_tokenizer.whole_words[word.ids[0]]
            special = row.roles == reference.SPECIAL
            assert (
                row.ids[special].tolist() == source.ids[source.roles == reference.SPECIAL].tolist()
            )
            share = np.mean(lent or [0]) if row.mixed is None else row.mixed.share
            expected = (1 - share) * source.labels + share * source.donor.labels
            if name == "label_smoothing":
                expected = 0.9 * expected + 0.1 / 3
            np.testing.assert_allclose(row.labels, expected, atol=1e-6)
            assert row.labels.sum() == pytest.approx(1)
            if not row.changed:
                assert row.smoothed is None or not row.smoothed.share.any()
                assert row.mixed is None or row.mixed.share == 0
                reference.assert_same(
                    row.replace(synthetic=False, smoothed=None, mixed=None), source
                )


@pytest.mark.parametrize("name", ["treemix", "randmix"])
def test_protected_words_stay(toy_model, toy_tokenizer, name):
    corpus = toys.random_corpus(toy_tokenizer, rows=64, protect=["q", "x", "z"], max_length=80)
    augmentation = toys.build(toy_model, name)
    result = augmented(augmentation, toys.batch_with_donors(corpus, augmentation))
    kept = [re.findall(r"\b[qxz]\b", text) for (text,) in render_rows(corpus, result)]
    assert (result.changed & result.protected.any(axis=1)).sum() > 10
    assert kept[:64] == kept[64:]


def test_without_the_originals_every_row_is_synthetic(toy_model, toy_tokenizer):
    augmentation = toys.build(toy_model, "randmix", originals=False)
    result = augmented(
        augmentation, toys.batch_with_donors(toys.random_corpus(toy_tokenizer), augmentation)
    )
    assert result.synthetic.tolist() == [True] * 32


@pytest.mark.parametrize(
    ("name", "options", "originals", "message"),
    [
        ("tremix", {}, True, "Did you mean 'treemix'"),
        ("treemix", {"max_ration": 0.2}, True, "Did you mean 'max_ratio'"),
        ("treemix", {"min_ratio": 0.5}, True, "min_ratio <= max_ratio"),
        ("randmix", {"max_ratio": 2}, True, "from 0 to 1"),
        ("randmix+treemix", {}, True, "treemix cannot follow randmix"),
        ("treemix+randmix", {"max_ratio": 0.2}, True, r"Did you mean '\w+mix\.max_ratio'"),
        ("smoothing+treemix", {}, True, "cannot follow smoothing, which yields no text"),
        ("eda+treemix", {}, True, "treemix cannot follow eda"),
        ("smoothing", {"one_hot": 2}, True, "one_hot from 0 to 1"),
        ("cbert", {"temperature": 0}, True, "temperature above 0"),
        ("aeda", {"rate": -1}, True, "rate from 0 to 1"),
        ("tmix", {"layers": (13,)}, True, "layers from 0 to 12"),
        ("embedmix", {"alpha": 0}, True, "alpha above 0"),
        ("aeda+ssmix", {}, True, "ssmix cannot follow aeda"),
        ("tmix+smoothing", {}, True, "cannot follow tmix, which yields no text. Use one of"),
        ("none", {}, False, "adds no rows"),
    ],
)
def test_mistakes_are_named(toy_model, name, options, originals, message):
    with pytest.raises(UserError, match=message):
        toys.build(toy_model, name, options, originals)


def test_options_reach_one_method_of_a_chain():
    options = dict(
        registry.calls("treemix+randmix", {"randmix.max_ratio": 0.1, "same_class": True})
    )
    assert options["randmix"] == {"max_ratio": 0.1}
    assert (options["treemix"]["max_ratio"], options["treemix"]["same_class"]) == (0.3, True)
