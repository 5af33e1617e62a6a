import pytest

from textgraft.data.examples import HIDDEN
from textgraft.data.files.label_checks import MAX_CLASSES
from textgraft.data.files.labelled import label_splits
from textgraft.data.files.labels import UNKNOWN, clean_labels, find_classes
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.tables import Table
from textgraft.errors import UserError


def labelled(hidden_label=None, **cells):
    tables = {
        split: Table(split, {"text": ["some text"] * len(labels), "label": labels})
        for split, labels in cells.items()
    }
    return label_splits(tables, ReadOptions(hidden_label=hidden_label), renames={})


@pytest.mark.parametrize(
    ("cells", "classes", "indices"),
    [
        ([1.0, "+1", " 0", "1E+00", "0.00e+00"], ("0", "1"), [1, 1, 0, 1, 0]),
        (["10", "9", "2.5"], ("2.5", "9", "10"), [2, 1, 0]),
        ([" Positive", "positive", "positive", "NA"], ("NA", "positive"), [1, 1, 1, 0]),
        (["1", "１", "1", "0"], ("0", "1"), [1, 1, 1, 0]),
        ([True, "True", False], ("False", "True"), [1, 1, 0]),
        ([["a"], ["b"], [], None, " ", float("nan")], ("a", "b"), [0, 1, *[HIDDEN] * 4]),
        (["Arts", "Arts, crafts"], ("Arts", "Arts, crafts"), [0, 1]),
        ([-1, 0, 1], ("-1", "0", "1"), [0, 1, 2]),
        (["-1.0", "1", "NA"], ("-1", "1"), [0, 1, HIDDEN]),
        (["1", "0", "NaN", "None", "N/A", "?"], ("0", "1"), [1, 0, *[HIDDEN] * 4]),
        (["a", "None", "nan", "NULL", "#N/A"], ("a", "None"), [0, 1, *[HIDDEN] * 3]),
        (["X", "x.", "X ", "y"], ("X", "y"), [0, 0, 0, 1]),
        (["a\u200b", "\ufeffa", "a\u200d", "b\xad", "\u200e"], ("a", "b"), [0, 0, 0, 1, HIDDEN]),
        (["❤️", "❤️", "❤", "👩‍🔬"], ("❤️", "👩‍🔬"), [0, 0, 0, 1]),
        (["__label__a", "a", "['b']", '["b"]', "[]"], ("a", "b"), [0, 0, 1, 1, HIDDEN]),
        ([{"a": 1.0, "b": 0.0}, {"a": 0.2, "b": 0.8}, {"a": 0}], ("a", "b"), [0, 1, HIDDEN]),
        ([{"name": "a", "confidence": 0.9}, {"choices": ["b"]}], ("a", "b"), [0, 1]),
        (["C", "C#", "F#"], ("C", "C#", "F#"), [0, 1, 2]),
        (["yes", "no", "-1"], ("no", "yes"), [1, 0, HIDDEN]),
    ],
)
def test_spellings(cells, classes, indices):
    train = labelled(train=cells)["train"]
    assert (train.classes, train.labels.tolist()) == (classes, indices)
    listed = clean_labels(cells, ReadOptions())
    assert (listed.classes, listed.indices.tolist()) == (classes, indices)


def test_minus_one_is_a_class_only_if_training_has_it(caplog):
    assert labelled(train=[0, 1], test=[-1, 1])["test"].labels.tolist() == [HIDDEN, 1]
    assert labelled(train=[-1, 1], test=[-1, 1])["test"].labels.tolist() == [0, 1]
    assert "--config.data.hidden_label=-1" in caplog.text
    assert labelled(train=[-1, 0, 1], hidden_label="-1")["train"].classes == ("0", "1")


def test_merged_and_lone_labels_are_reported(caplog):
    labelled(train=["good", "good", "Good", "bad", "bad", "bda"])
    assert "'Good' is read as 'good'" in caplog.text
    assert "'bda' (train, row 6)" in caplog.text


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": ["a", "b"], "dev": ["a", "c"]}, "dev, row 2: no training row has the label 'c'"),
        ({"train": ["a", "b"], "dev": [["a", "b"]]}, "dev, row 1 has several labels"),
        ({"train": ["a", "a"]}, "only 'a'"),
        ({"train": [None, ""]}, "no labels"),
        ({"train": ["1", "2", "3", "1,2"]}, "row 4: '1,2' could be one label or several"),
        ({"train": [row / 7 for row in range(50)]}, "regression target"),
        ({"train": [*range(50)]}, "ids, scores or text"),
        ({"train": [*range(MAX_CLASSES + 1)]}, "the limit is 10,000"),
    ],
)
def test_refusals(splits, message):
    with pytest.raises(UserError, match=message):
        labelled(**splits)


def test_a_line_of_totals_does_not_become_a_class():
    table = Table("a.csv", {"text": ["yes", "no", ""], "label": [1, 0, 7]})
    with pytest.raises(UserError, match="row 3: no row with the label '7' has any text"):
        label_splits({"train": table}, ReadOptions(), renames={})


def test_a_decimal_comma_is_never_read_in_silence(caplog):
    assert labelled(train=["1,0", "2,0", "2,5"])["train"].classes == ("1", "2", "2,5")
    assert "'1,0' is read as the number 1" in caplog.text
    assert labelled(train=["1", "2", "2,0"])["train"].classes == ("1", "2", "2,0")
    assert "'2,0' is read as a label of its own" in caplog.text
    with pytest.raises(UserError, match="'2,0' could be one label or several"):
        labelled(train=["0", "2", "2,0"])


FIFTHS = [f"{step / 5:g}" for step in range(26)]


@pytest.mark.parametrize(
    "values",
    [
        FIFTHS,
        [name.replace(".", ",") for name in FIFTHS],
        [step / 10 for step in range(10, 51)],
        [step / 10 for step in range(1, 10)],
        [step / 2 for step in range(1, 11)],
        [step / 4 - 1 for step in range(9)],
        [f"{step}%" for step in range(0, 101, 5)],
    ],
)
def test_scores_are_refused_unless_they_are_said_to_be_classes(values):
    with pytest.raises(UserError, match=r"regression target.*--config.data.numeric_classes=true"):
        labelled(train=values * 5)
    with pytest.raises(UserError, match=r"list of labels.*settings={'data.numeric_classes': True}"):
        clean_labels(values * 5, ReadOptions())
    assert len(clean_labels(values * 5, ReadOptions(numeric_classes=True)).classes) == len(values)


@pytest.mark.parametrize(
    "values",
    [
        [1.0, 2.0, 3.0, 4.0, 5.0],
        [0, 0.5, 1],
        [*range(77)],
        ["1.1", "1.2", "1.3", "2.1", "2.2", "3.1", "4"],
        [*(f"1.{n}" for n in range(1, 12)), "2.1"],
    ],
)
def test_stars_class_numbers_and_codes_are_classes(values):
    assert len(labelled(train=values * 5)["train"].classes) == len(values)


def test_whole_numbers_are_scores_if_their_column_says_so():
    table = Table("a.csv", {"text": ["some text"] * 200, "Review score": [*range(60, 100)] * 5})
    with pytest.raises(UserError, match=r"from 60 to 99.*regression target.*--numeric-classes"):
        label_splits({"train": table}, ReadOptions(training=False), renames={})


def test_naming_one_mark_of_a_missing_label_makes_the_others_classes():
    assert labelled(train=["eng", "nan", "NULL"], hidden_label="null")["train"].classes == (
        "eng",
        "nan",
    )
    assert labelled(train=[0, 1, -1, "NaN"], hidden_label="-1")["train"].classes == ("0", "1")


def test_a_missing_label_is_told_from_an_unknown_one():
    cells = ["B ", "", None, "NaN", -1, "skip", "c"]
    table, options = Table("a.csv", {"label": cells}), ReadOptions(hidden_label="skip")
    found = find_classes(cells, ["a", "b"], table, unknown=UNKNOWN)
    assert found == [1, *[HIDDEN] * 4, UNKNOWN, UNKNOWN]
    assert find_classes(cells[5:], ["a", "b"], table, options, unknown=UNKNOWN) == [HIDDEN, UNKNOWN]
    assert find_classes(["x", "X"], ["X", "x"], table) == [1, 0]


def test_joined_labels_from_python_do_not_become_classes():
    with pytest.raises(UserError, match=r"several a row.*'data.multi_label': False"):
        clean_labels(["a", "b", "a;b"], ReadOptions())
    assert len(clean_labels(["a", "b", "a;b"], ReadOptions(multi_label=False)).classes) == 3
