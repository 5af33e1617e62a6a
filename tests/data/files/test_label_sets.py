import json

import pytest

from textgraft.data.files.label_sets import clean_label_sets, find_label_sets
from textgraft.data.files.options import ReadOptions
from textgraft.data.splits import DataConfig, read_dataset


def test_no_label_differs_from_unlabelled():
    cells = [["b", "a"], {"A"}, ("a",), [], None, float("nan"), ["NaN"]]
    classes, matrix = clean_label_sets(cells, ReadOptions())
    assert classes == ("a", "b")
    assert matrix.tolist() == [[1, 1], [1, 0], [1, 0], [0, 0], *[[-1, -1]] * 3]


def test_unknown_labels_follow_the_known_ones():
    classes, matrix = find_label_sets([["z", "B"], [], None], ("b", "a"), ReadOptions())
    assert classes == ("b", "a", "z")
    assert matrix.tolist() == [[1, 0, 1], [0, 0, 0], [-1, -1, -1]]


@pytest.fixture
def folder(tmp_path):
    splits = {"train": [["a", "b"], ["b"], [], None], "test": [["a"], ["y"], ["z"]]}
    for split, sets in splits.items():
        rows = [{"text": f"{split} row {n}", "labels": own} for n, own in enumerate(sets)]
        (tmp_path / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path


def test_a_test_file_has_the_task_of_its_training_file_and_may_have_more_labels(folder, caplog):
    dataset = read_dataset(DataConfig(name=str(folder), use_unlabelled=True))
    assert dataset.train.labels.tolist() == [[1, 1], [0, 1], [0, 0]]
    assert dataset.train.unlabelled == [("train row 3",)]
    assert dataset.test.classes == ("a", "b", "y", "z")
    assert dataset.test.labels.tolist() == [[1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert caplog.text.count("count as missed: y, z.") == 1
    assert "single row" not in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("names.json", '{"z": "last", "a": "first"}'),
        ("names.csv", "label,description\nz,last\na,first"),
    ],
)
def test_a_described_label_needs_no_row(folder, name, content):
    (folder / name).write_text(content)
    dataset = read_dataset(DataConfig(name=str(folder), label_names=str(folder / name)))
    assert dataset.train.classes == ("a", "b", "z")
    assert dataset.train.sizes.tolist() == [1, 2, 0]
    assert dataset.train.schema.descriptions == ("This is first.", "", "This is last.")
    assert dataset.test.classes == ("a", "b", "z", "y")
    assert [dataset.test.label_names(row) for row in range(3)] == [["a"], ["y"], ["z"]]
