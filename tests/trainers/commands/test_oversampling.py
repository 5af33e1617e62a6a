"""`augment_data`: what is made, and that the text around an edit stays as it was."""

import collections
import re

import numpy as np
import pandas
import pytest
import toys
from transforms import augmented

import textgraft
from textgraft import UserError, configs, data
from textgraft.augment import registry
from textgraft.trainers.commands import oversampling
from textgraft.trainers.offline import edit
from textgraft.trainers.runtime.devices import Devices

TEXTS = [
    "The plot was not very good, and I didn't like the cast",
    "A fine film with a warm heart",
    "New York never looked this bad on a screen",
    "Great fun for the whole family",
]
LABELS = ["bad", "good", "bad", "good"]
RATED = [name for name in registry.METHODS if "rate" in registry.parameters(name)]


def made(*arguments, **options):
    return textgraft.augment_data(*arguments, originals=False, **options)


@pytest.mark.parametrize("name", ["eda", "aeda", "synonym", "cbert", "contextual", "randmix"])
def test_at_rate_0_every_awkward_row_comes_back(awkward, toy_model, toy_tokenizer, name):
    corpus = data.encode(awkward, [0] * len(awkward), toy_tokenizer, classes=3).narrowed()
    method = toys.build(toy_model, name, {"rate" if name in RATED else "max_ratio": 0})
    result = augmented(method, toys.batch_with_donors(corpus, method))
    assert data.render(corpus, result)[-len(awkward) :] == awkward
    assert not result.changed.any()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["eda", "aeda", "mlm", "treemix"])
def test_awkward_rows_are_edited_without_damage(awkward, real_wordnet, hub_model, method):
    hub_model("google-bert/bert-base-uncased")
    generator = configs.GeneratorConfig(name=hub_model("google/bert_uncased_L-2_H-128_A-2"))
    rows = made(awkward, np.arange(len(awkward)) % 2, method=method, n=2, generator=generator)
    assert len(rows) > len(awkward)
    for row in rows:
        text, source = row["text"], awkward[row["source_row"]]
        written = source + (awkward[row["donor_row"]] if row["donor_row"] is not None else "")
        assert text != source and source.strip()
        assert set(re.findall(r"\[[A-Z]+\]|##", text)) <= set(re.findall(r"\[[A-Z]+\]|##", written))
        if method != "treemix":
            assert re.findall("[🦑☃\n\t]", text) == re.findall("[🦑☃\n\t]", source)
        if method == "aeda":
            assert re.sub("[.,!?;: ]", "", text) == re.sub("[.,!?;: ]", "", source)
    longest = max(awkward, key=len)
    assert all(
        abs(len(r["text"]) / len(longest) - 1) < 0.35
        for r in rows
        if awkward[r["source_row"]] == longest
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["eda", "randmix"])
def test_copies_do_not_depend_on_batches_or_devices(real_wordnet, monkeypatch, method):
    options = {"method": method, "n": 3, "seed": 5}
    usual = made(TEXTS, LABELS, **options)
    assert [row["source_row"] for row in usual] == sorted([0, 1, 2, 3] * 3)
    assert made(TEXTS, LABELS, **options | {"seed": 6}) != usual
    monkeypatch.setattr(oversampling, "_CHUNK_COPIES", 3)
    monkeypatch.setattr(edit, "_TOKENS", 128)
    monkeypatch.setattr(edit, "Devices", lambda local: Devices(local[:1]))
    assert made(TEXTS, LABELS, **options) == usual


def test_a_row_that_outgrows_its_batch_is_not_cut():
    (row,) = made(["word " * 44], method="aeda+aeda+aeda", options={"rate": 1})
    assert row["text"].count("word") == 44 and len(re.findall("[.,!?;:]", row["text"])) > 20


def test_copies_that_stay_unchanged_or_repeat_are_left_out_and_counted(caplog):
    rows = made(["one", "a b", "c d", "d c"], method="eda_swap", n=3)
    assert [row["text"] for row in rows] == ["b a"]
    assert "Left out 3 copies equal to the source row" in caplog.text
    assert "Left out 8 copies equal to another row or copy" in caplog.text


def test_phrases_patterns_and_negations_are_protected():
    protect = ["new york", re.compile(r"[Ff]\w+")]
    rows = made(
        TEXTS, method="eda_delete", options={"rate": 1}, protect=protect, protect_negations=True
    )
    assert [row["text"] for row in rows] == [
        "not, didn't",
        "fine film",
        "New York never",
        "fun for family",
    ]


def test_rare_classes_are_topped_up():
    texts = [f"{text} {i}" for i in range(3) for text in TEXTS]
    labels = ["a"] * 8 + ["b"] * 3 + ["c"]
    for balance, expected in ((True, [8, 8, 8]), (5, [8, 5, 5])):
        rows = textgraft.augment_data(texts, labels, method="eda_swap", balance=balance)
        assert list(collections.Counter(row["label"] for row in rows).values()) == expected


def test_a_dataframe_keeps_its_columns_and_types_and_unlabelled_rows():
    frame = pandas.DataFrame(
        {"id": [7, 8, 9, 10], "review": TEXTS, "stars": pandas.Categorical([1, None, 5, 5])},
        index=[3, 3, 1, 0],
    )
    result = textgraft.augment_data(frame, method="randmix", n=2)
    assert result.dtypes[:3].tolist() == frame.dtypes.tolist()
    assert result.source_row.tolist() == [0, 1, 2, 3, 0, 0, 2, 2, 3, 3]
    assert (result.id == result.source_row + 7).all() and 1 not in set(result.donor_row[4:])
    for stars, shares in zip(result.stars[4:], result.label_probs[4:], strict=True):
        assert sum(shares.values()) == pytest.approx(1) and shares[str(stars)] >= 0.5
    assert 0 < result.label_probs[4]["5"] < 1


@pytest.mark.peers
def test_a_hugging_face_dataset_keeps_its_class_labels():
    datasets = pytest.importorskip("datasets")
    names = datasets.ClassLabel(names=["good", "bad"])
    dataset = datasets.Dataset.from_dict({"text": TEXTS, "label": [1, 0, 1, 0]}).cast_column(
        "label", names
    )
    result = textgraft.augment_data(dataset, method="aeda", n=2, seed=1)
    assert result.features["label"] == names
    assert list(result["label"]) == [1, 0, 1, 0, 1, 1, 0, 0, 1, 1, 0, 0]
    assert result[4]["label_probs"] == {"bad": 1, "good": 0}
    assert list(result["text"])[4:] == [
        r["text"] for r in made(TEXTS, LABELS, method="aeda", n=2, seed=1)
    ]


@pytest.mark.parametrize(
    ("arguments", "method", "message"),
    [
        ((TEXTS, LABELS), "smoothing", r"yields no text. Train with it: launch.py --config"),
        ((TEXTS, LABELS[:3]), "aeda", "4 texts, but 3 labels"),
        (("one text",), "aeda", "not str"),
        (([],), "aeda", "one or more"),
    ],
)
def test_mistakes_are_named(toy_model, arguments, method, message):
    with pytest.raises(UserError, match=message):
        textgraft.augment_data(
            *arguments, method=method, generator=configs.GeneratorConfig(name=toy_model)
        )


def test_missing_labels_and_texts_stay_missing():
    rows = textgraft.augment_data(TEXTS, pandas.array([1, None, 0, 1]), method="aeda")
    assert [row["label"] for row in rows] == [1, None, 0, 1, 1, 0, 1]
    frame = pandas.DataFrame({"id": [1, 2], "text": pandas.array(["a b", None], "string")})
    result = textgraft.augment_data(frame, method="eda_swap")
    assert result.text.dtype == frame.text.dtype
    assert result.text.fillna("?").tolist() == ["a b", "?", "b a"]
