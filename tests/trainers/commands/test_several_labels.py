"""`augment` and `predict` on rows that have several labels."""

import dataclasses
import json
import types

import numpy as np
import pandas as pd
import pytest
import scipy.special

import textgraft
from textgraft import launch
from textgraft.data.files.labelled import label_table
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.tables import read_table
from textgraft.data.splits import DataConfig, load_splits, read_dataset
from textgraft.errors import UserError
from textgraft.trainers.commands import predict
from textgraft.trainers.learners.saved_model import SavedModel

CLASSES = ("billing", "refund", "shipping")
TEXTS = ["I was charged twice", "It is late so pay me back", "Where is my parcel", "Hello to you"]
TEXTS += ["Refund the second charge", "A fee for a box that never came"]
SETS = [["billing"], ["refund", "shipping"], ["shipping"], []]
SETS += [["billing", "refund"], ["billing", "shipping"]]
FRAMES = {
    "lists": pd.DataFrame({"text": TEXTS, "labels": SETS}),
    "joined": pd.DataFrame({"text": TEXTS, "label": ["; ".join(own) or "[]" for own in SETS]}),
    "yes_no": pd.DataFrame({"text": TEXTS} | {c: [int(c in s) for s in SETS] for c in CLASSES}),
    "numbered": pd.DataFrame(
        [[*(own or ["[]"]), None][:2] for own in SETS], TEXTS, ["label", "label_2"]
    )
    .rename_axis("text")
    .reset_index(),
    "rows": pd.DataFrame({"text": TEXTS, "label": [own or ["[]"] for own in SETS]}).explode(
        "label"
    ),
}


def saved(frame, folder):
    frame.to_json(path := folder / "rows.jsonl", orient="records", lines=True)
    return path


def augmented(frame, out, *flags):
    source = saved(frame, out.parent)
    command = ["augment", str(source), f"--out={out}", "--method=concat", "--multi-label", *flags]
    assert launch.main(command) == 0
    return DataConfig(name=str(out), multi_label=True)


@pytest.mark.parametrize(
    ("form", "suffix"),
    [*zip(FRAMES, [".parquet", ".csv", ".xlsx", ".parquet", ".csv"], strict=True)],
)
def test_joined_rows_read_back_with_the_union_of_their_labels(tmp_path, form, suffix):
    rows = read_dataset(augmented(FRAMES[form], tmp_path / f"out{suffix}", "-n=3")).everything
    own = dict(zip(rows.origins.parents[:6, 0], rows.labels, strict=False))
    assert [rows.label_names(row) for row in range(6)] == SETS and len(rows) > 18
    unions = [own[source] | own[donor] for source, donor in rows.origins.parents[6:]]
    np.testing.assert_array_equal(rows.labels[6:], unions)
    np.testing.assert_array_equal(rows.probabilities, rows.labels)
    assert rows.labels.sum(axis=1).max() == 3


def test_no_copy_of_a_held_out_row_is_trained_on(tmp_path):
    config = augmented(FRAMES["lists"], tmp_path / "out.jsonl", "-n=3")
    splits = load_splits(config, seed=0)
    ((held,),) = splits.dev.texts
    assert len(splits.train) > 5 and not any(held in text for (text,) in splits.train.texts)


def test_soft_labels_are_read_back_and_must_fit_the_labels(tmp_path):
    frame = FRAMES["lists"].assign(method="original", source_row=range(6))
    shares = {"billing": 0.9, "refund": 0.25, "shipping": 0.5}
    copy = {"text": "A copy", "method": "relabel", "source_row": 0, "label_probs": shares}

    def read(labels):
        rows = pd.concat([frame, pd.DataFrame([copy | {"labels": labels}])])
        return read_dataset(DataConfig(name=str(saved(rows, tmp_path)))).everything

    assert read(["billing", "shipping"]).probabilities[6] == pytest.approx([*shares.values()])
    with pytest.raises(UserError, match="line 7: the labels are not those"):
        read(["refund"])


@pytest.mark.parametrize("form", FRAMES)
def test_a_dataframe_keeps_its_form(form):
    frame = FRAMES[form]
    made = textgraft.augment_data(frame, method="concat", n=3, multi_label=True)
    assert made[frame.columns].dtypes.equals(frame.dtypes)
    assert made[frame.columns][: len(frame)].equals(frame.reset_index(drop=True))
    last = made.iloc[-1]
    if form == "joined":
        assert last["label"] == "; ".join(name for name in CLASSES if last["label_probs"][name])
    if form == "yes_no":
        assert last[[*CLASSES]].to_dict() == last["label_probs"]


@pytest.mark.peers
def test_a_dataset_keeps_its_lists_of_class_numbers():
    datasets = pytest.importorskip("datasets")
    numbers = [[CLASSES.index(name) for name in own] for own in SETS]
    dataset = datasets.Dataset.from_dict({"text": TEXTS, "labels": numbers})
    dataset = dataset.cast_column("labels", datasets.Sequence(datasets.ClassLabel(names=CLASSES)))
    made = textgraft.augment_data(dataset, method="concat", n=2)
    assert made.features["labels"] == dataset.features["labels"]
    for row in made.select(range(6, len(made))):
        assert row["labels"] == sorted({*numbers[row["source_row"]], *numbers[row["donor_row"]]})


def test_balance_tops_every_label_up_and_an_unlabelled_row_gets_no_copy():
    labels = [(1, 2), (2,), (2,), (), (2, 3), None]
    rows = textgraft.augment_data(TEXTS, labels, method="concat", n=3, originals=False)
    assert {row["source_row"] for row in rows} == {0, 1, 2, 3, 4}
    for row in rows:
        assert row["label"] == tuple(
            sorted({*labels[row["source_row"]], *labels[row["donor_row"]]})
        )
    rows = textgraft.augment_data(TEXTS, labels, method="concat", balance=True, originals=False)
    assert [row["source_row"] for row in rows] == [0, 0, 0, 4, 4, 4]


def test_the_preview_names_the_labels(tmp_path, capsys):
    source = saved(FRAMES["joined"], tmp_path)
    assert launch.main(["augment", str(source), "--method=concat", "--preview"]) == 0
    assert "refund 1.00, shipping 1.00)" in capsys.readouterr().out


SHARES = {
    "late": [0.1, 0.35, 0.9],
    "hello": [0.1, 0.2, 0.05],
    "fee": [0.8, 0.1, 0.1],
    "": [0.5] * 3,
}


@pytest.fixture
def predicted(tmp_path, monkeypatch):
    """By a model that gives `SHARES`, and whose threshold for refund is 0.3."""

    def run(form, *flags, status=0, **columns):
        table = read_table(saved(FRAMES[form], tmp_path), ReadOptions())
        schema = label_table(table, ReadOptions()).examples.schema
        model = types.SimpleNamespace(
            schema=dataclasses.replace(schema, thresholds=(0.5, 0.3, 0.5)),
            logits=lambda texts: scipy.special.logit([SHARES[text] for (text,) in texts]),
            tokenizer=None,
        )
        monkeypatch.setattr(
            predict, "load_model", lambda _: SavedModel(model, "", None, None, None)
        )
        source, out = (
            saved(pd.DataFrame({"text": [*SHARES], **columns}), tmp_path),
            tmp_path / "o.jsonl",
        )
        command = ["predict", str(tmp_path), str(source), f"--out={out}", "--overwrite", *flags]
        assert launch.main(command) == status
        return None if status else [*map(json.loads, out.read_text().splitlines())]

    return run


def column(rows, name):
    return [row[name] for row in rows]


def test_a_prediction_has_the_form_of_the_training_labels(predicted, capsys):
    rows = predicted("lists", "--top-k=2")
    assert column(rows, "prediction") == [["shipping", "refund"], [], ["billing"], None]
    assert column(rows, "confidence") == [0.35, 0.8, 0.8, None]
    assert rows[1]["top_labels"] == ["refund", "billing"]
    assert rows[0]["prediction_probs"] == {"billing": 0.1, "refund": 0.35, "shipping": 0.9}
    assert "To 1 of them no label applies" in capsys.readouterr().out
    assert column(predicted("joined"), "prediction") == ["shipping; refund", "[]", "billing", None]
    assert column(predicted("yes_no"), "predicted_refund") == [1, 0, 0, None]


def test_no_prediction_differs_from_no_label(predicted, capsys):
    rows = predicted("lists", "--min-confidence=0.5", labels=[[], [], ["billing", "x"], []])
    assert column(rows, "prediction") == [None, [], ["billing"], None]
    assert "Of the predictions that were made, 50.0% match" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("form", "columns"),
    [
        ("lists", {"labels": [["shipping"], [], ["billing", "other"], None]}),
        ("joined", {"label": ["shipping", "[]", "billing;other", ""]}),
        ("yes_no", {"billing": [0, 0, 1, 0], "refund": [0, 0, 1, 0], "shipping": [1, 0, 0, 0]}),
    ],
)
def test_predictions_are_scored_and_an_unknown_label_is_missed(predicted, capsys, form, columns):
    predicted(form, **columns)
    assert "Micro F1: 66.7%" in capsys.readouterr().out  # 2 hits, 1 false alarm and 1 miss.


def test_a_flag_cannot_change_the_models_task(predicted, capsys):
    predicted("lists", "--no-multi-label", status=2)
    assert "This model gives several labels a row" in capsys.readouterr().err


def test_a_saved_model_remembers_the_form_of_its_labels(tmp_path, toy_model):
    source = saved(FRAMES["joined"].replace("; ", "/", regex=True), tmp_path)
    flags = [f"--model={toy_model}", "--learner=frozen", "--method=none", "--folds=0"]
    command = ["train", str(source), f"--workdir={tmp_path / 'run'}", *flags]
    assert launch.main(command) == 2
    assert launch.main([*command, "--multi-label"]) == 0
    assert predict.load_model(tmp_path / "run").model.schema.label_form == (("label",), "/", ())


@pytest.mark.slow
def test_a_teachers_probabilities_survive_the_file(tmp_path, toy_model):
    source, run, out = saved(FRAMES["yes_no"], tmp_path), tmp_path / "run", tmp_path / "out.csv"
    flags = [f"--model={toy_model}", "--learner=frozen", "--method=none", "--folds=0"]
    assert launch.main(["train", str(source), f"--workdir={run}", *flags]) == 0
    flags = ["--method=concat+relabel", f"--teacher={run}"]
    assert launch.main(["augment", str(source), f"--out={out}", *flags]) == 0
    cells = map(json.loads, pd.read_csv(out)["label_probs"][6:])
    written = np.array([[cell.get(name, 0) for name in CLASSES] for cell in cells])
    rows = read_dataset(DataConfig(name=str(out))).everything
    assert np.any((written > 0) & (written < 1))
    np.testing.assert_allclose(rows.probabilities[6:], written, atol=1e-6)
    np.testing.assert_array_equal(rows.labels[6:], written >= 0.5)
