"""Several labels a row, in each form that people save them in: read, and written back."""

import json

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from textgraft.data.files.labelled import label_splits, label_table
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.tables import Table, read_table
from textgraft.errors import UserError

CLASSES = ("billing", "refund", "shipping")
ROWS = {
    "I was charged twice": ["billing"],
    "It is late so pay me back": ["refund", "shipping"],
    "Where is my parcel": ["shipping"],
    "Refund the second charge": ["billing", "refund"],
    "I want to return these shoes": ["refund"],
    "A fee for a parcel that never came": ["billing", "shipping"],
}


def columns_of(no, yes):
    return lambda labels: [{name: yes if name in labels else no for name in CLASSES}]


def in_cell(spell, column="label"):
    return lambda labels: [{column: spell(labels)}]


def studio(labels):
    result = {"from_name": "topic", "type": "choices", "value": {"choices": labels}}
    return [{"annotations": [{"result": [result], "was_cancelled": False}]}]


def scores(labels):
    return {name: float(name in labels) for name in CLASSES}


def numbered(*names):
    return lambda labels: [dict(zip(names, [*labels, None], strict=False))]


FORMS = {
    "list": in_cell(list, "labels"),
    "json": in_cell(json.dumps),
    "repr": in_cell(repr),
    "semicolon": in_cell(";".join),
    "bar": in_cell(" | ".join),
    "comma": in_cell(", ".join, "tags"),
    "lines": in_cell("\n".join),
    "doccano_csv": in_cell("#".join),
    "spark": in_cell(lambda labels: f"[{', '.join(labels)}]"),
    "fasttext_cell": in_cell(lambda labels: " ".join(f"__label__{name}" for name in labels)),
    "objects": in_cell(lambda labels: [{"name": name} for name in labels], "labels"),
    "ones": columns_of(0, 1),
    "booleans": columns_of(False, True),
    "words": columns_of("No", "Yes"),
    "crosses": columns_of(None, "x"),
    "label_2": numbered("label", "label_2"),
    "tag1": numbered("tag1", "tag2"),
    "primary": numbered("primary_category", "secondary_category"),
    "spacy": in_cell(scores, "cats"),
    "spacy_2": in_cell(
        lambda own: [{"label": n, "value": v} for n, v in scores(own).items()], "cats"
    ),
    "label_studio": studio,
    "label_studio_csv": in_cell(lambda own: json.dumps({"choices": own}) if own[1:] else own[0]),
    "prodigy": lambda labels: [{"accept": labels, "answer": "accept"}],
    "doccano_old": in_cell(lambda own: [{"label": name, "user": 1} for name in own], "annotations"),
}
AMBIGUOUS = {
    "slash": in_cell("/".join),
    "space": in_cell(" ".join),
    "rows": lambda labels: [{"label": name} for name in labels],
}


def table_of(records, source="a.csv"):
    names = dict.fromkeys(name for record in records for name in record)
    return Table(source, {name: [record.get(name) for record in records] for name in names})


def table_in(form, rows=ROWS):
    return table_of(
        [{"text": text, **own} for text, labels in rows.items() for own in form(labels)]
    )


def one_column(*cells):
    return table_of([{"text": f"text number {n}", "label": cell} for n, cell in enumerate(cells)])


def read(table, **options):
    return label_table(table, ReadOptions(training=False, **options)).examples


def sets_of(rows):
    assert rows.schema.multi_label
    return [rows.label_names(row) if rows.labelled[row] else None for row in range(len(rows))]


@pytest.mark.parametrize("name", [*FORMS, *AMBIGUOUS])
def test_each_form_is_read_and_written(name):
    form = (FORMS | AMBIGUOUS)[name]
    table, options = table_in(form), ReadOptions(multi_label=name in AMBIGUOUS or None)
    rows, annotations, _ = label_table(table, options)
    assert (rows.classes, rows.texts) == (CLASSES, [(text,) for text in ROWS])
    assert sets_of(rows) == [*ROWS.values()]
    written = annotations.form.write(table.record(0), ["refund", "shipping"])
    assert written == [{"text": "I was charged twice", **own} for own in form([*CLASSES[1:]])]


@pytest.mark.parametrize("labels", [[], [*CLASSES]])
@pytest.mark.parametrize("name", sorted({*FORMS, *AMBIGUOUS} - {"doccano_old"}))
def test_no_label_and_more_labels_than_any_row_had_read_back(name, labels):
    table = table_in((FORMS | AMBIGUOUS)[name])
    form = label_table(table, ReadOptions(multi_label=True)).annotations.form
    more = form.write(table.record(0) | {"text": "Another text"}, labels)
    longer = table_of([*map(table.record, range(len(table))), *more])
    assert sets_of(read(longer, multi_label=True)) == [*ROWS.values(), labels]


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_a_file_that_could_be_either_task_asks(name):
    table = table_in(AMBIGUOUS[name])
    with pytest.raises(UserError, match=r"a.csv, row 2: .* --multi-label; .* --no-multi-label"):
        read(table)
    assert not read(table, multi_label=False).schema.multi_label


@pytest.mark.parametrize(
    "cells",
    [
        ["a", "a;b", "a;c"],
        ["good|food", "bad|food", "good|service"],
        ["Billing|Refund", "Billing|Invoice", "Tech|Login", "Other|Other"],
        ["Hardware;Printer", "Software;Other", "Other;Misc"],
        ["Yes", "No", "Yes, but late", "No, but sorry", "Maybe, yes"],
        ["0", "2", "2,0"],
        ["Home, garden", "Toys", "Home, garden, Toys"],
    ],
)
def test_combinations_do_not_become_classes_unasked(cells):
    with pytest.raises(UserError, match="could be one label or several"):
        read(one_column(*cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["Sci/Tech", "N/A", "World", "Home, garden", "Food & Drink", "C++", "C#", "C"],
        ["very good", "very bad", "good", "bad"],
        ["Hardware/Other", "Software/Other", "Hardware/Mouse", "Other"],
        ["Tech|Phones", "Tech|Laptops", "Home|Garden"],
    ],
)
def test_ordinary_names_stay_whole(cells):
    rows = read(one_column(*cells))
    assert not rows.schema.multi_label and set(rows.classes) == set(cells)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["['a' 'b']", "{'b'}", "('a',)", "set()"], {}, [["a", "b"], ["b"], ["a"], []]),
        (["a;b", "b", "b|a", "a;"], {}, [["a", "b"], ["b"], ["a", "b"], ["a"]]),
        (["a, b;c", "c", "d;c", "d"], {}, [["a, b", "c"], ["c"], ["c", "d"], ["d"]]),
        (
            ["8,20", "1,8,20", "8", "20", "1"],
            {},
            [["8", "20"], ["1", "8", "20"], ["8"], ["20"], ["1"]],
        ),
        (["a>b", "c"], {"label_separator": ">"}, [["a", "b"], ["c"]]),
        (["a b", "c"], {"label_separator": "space"}, [["a", "b"], ["c"]]),
        (["a,b", "c"], {"multi_label": True}, [["a", "b"], ["c"]]),
        ([[0, 1, 1], "[1. 0. 0.]", [0, 0, 0]], {}, [["1", "2"], ["0"], []]),
        (["a;b", "b", "a", "", "[]"], {}, [["a", "b"], ["b"], ["a"], None, []]),
        (["a;b", "b;a", "", "[]"], {"empty_labels": "no_label"}, [["a", "b"], ["a", "b"], [], []]),
        ([["a", "b"], None, []], {"empty_labels": "unlabelled"}, [["a", "b"], None, None]),
    ],
)
def test_cells(cells, options, expected):
    assert sets_of(read(one_column(*cells), **options)) == expected


def test_empty_cells_are_counted_and_the_flag_is_named(caplog):
    read(one_column("a;b", "b;a", "", None))
    assert "2 rows have an empty label, and count as unlabelled" in caplog.text
    assert "a.csv, row 3. If no label applies to them, set --empty-labels=no_label" in caplog.text


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([["a"], ["a", "b"]], {"multi_label": False}, "row 2 has several labels"),
        ([[{"start": 0, "end": 4}]], {}, "row 1: .* is no entity"),
        ([["a", "a", "b"], ["b", "b", "b"]], {}, "may be votes"),
    ],
)
def test_refusals(cells, options, message):
    with pytest.raises(UserError, match=message):
        read(one_column(*cells), **options)


def with_texts(**columns):
    return Table("a.csv", {"text": [*ROWS][:4], **columns})


def test_yes_no_columns(caplog):
    marks = {"a": [1, 0, -1, ""], "b": [1, 0, -1, 1]}
    expected = [["a", "b"], [], None, ["b"]]
    assert sets_of(read(with_texts(id=[0, 1, 2, 3], **marks))) == expected
    assert "1 rows leave some of their yes/no cells blank" in caplog.text
    beside = with_texts(kind=[*"ppqq"], seen=[0, 1, 0, 1], **marks)
    with pytest.raises(UserError, match=r"holds the label.*--multi-label"):
        read(beside)
    assert sets_of(read(beside, label_column="a, b")) == expected
    assert read(beside, multi_label=True).classes == ("a", "b", "seen")
    typo = table_in(FORMS["ones"])
    typo.columns["refund"][2] = "maybe"
    with pytest.raises(UserError, match="row 3: 'maybe' in the column 'refund' is neither"):
        read(typo)


def test_one_yes_a_row_is_one_label_a_row():
    rows = read(with_texts(a=[1, 0, 0, 1], b=[0, 1, 1, 0]))
    assert (rows.classes, rows.labels.tolist()) == (("a", "b"), [0, 1, 1, 0])


def test_a_second_column_of_labels_may_be_something_else():
    for second in ([*"abbb"], [*"wxyz"]):  # Another annotator, and a finer class.
        assert read(with_texts(label=[*"aabb"], label_2=second)).labels.tolist() == [0, 0, 1, 1]
    unclear = with_texts(label=[*"aabb"], label_2=["x", "", "", ""])
    with pytest.raises(UserError, match=r"'label_2' could hold more labels.*--multi-label"):
        read(unclear)
    assert sets_of(read(unclear, multi_label=True))[:2] == [["a", "x"], ["a"]]
    assert read(unclear, label_column="label").classes == ("a", "b")


def test_a_few_texts_under_two_labels_are_mistakes():
    table = Table("a.csv", {"text": [*ROWS, *[*ROWS][:2]], "label": [*"aaabbbbb"]})
    assert read(table).labels.tolist() == [0, 0, 0, 1, 1, 1, 1, 1]


def test_an_annotation_with_no_choice_is_a_row_with_no_label():
    tasks = [studio(["a", "b"])[0], {"annotations": [{"result": []}]}, {"annotations": []}]
    table = table_of([{"text": text, **task} for text, task in zip(ROWS, tasks, strict=False)])
    assert sets_of(read(table)) == [["a", "b"], [], None]


@pytest.mark.parametrize("test", ["list", "semicolon", "ones", "label_2"])
@pytest.mark.parametrize("train", ["list", "comma", "words", "label_2"])
def test_a_test_file_is_read_in_the_training_files_task(train, test):
    single = {text: labels[:1] for text, labels in ROWS.items()}
    for rows in (single, ROWS):
        tables = {"train": table_in(FORMS[train]), "test": table_in(FORMS[test], rows)}
        assert sets_of(label_splits(tables, ReadOptions(), renames={})["test"]) == [*rows.values()]


def test_a_test_file_may_mark_a_label_that_no_training_row_has():
    marks = {"a": ["x", "x", "", ""], "b": ["", "x", "x", "x"]}
    tables = {"train": with_texts(**marks, c=[""] * 4), "test": with_texts(**marks, c=[*"x   "])}
    assert sets_of(label_splits(tables, ReadOptions(), renames={})["test"])[0] == ["a", "c"]


def test_numbered_columns_may_come_in_any_order():
    table = table_in(FORMS["label_2"])
    assert sets_of(read(Table("a.csv", dict(reversed(table.columns.items()))))) == [*ROWS.values()]


def test_a_test_file_does_not_split_a_training_label():
    tables = {"train": one_column(["a, b", "c"], ["c"]), "test": one_column("a, b", "c")}
    assert sets_of(label_splits(tables, ReadOptions(), renames={})["test"]) == [["a, b"], ["c"]]


def test_files(tmp_path):
    frame = pd.DataFrame({"text": [*ROWS], "labels": [np.array(own) for own in ROWS.values()]})
    frame.to_parquet(tmp_path / "lists.parquet")
    frame.to_csv(tmp_path / "arrays.csv")
    pd.DataFrame(table_in(FORMS["crosses"]).columns).to_excel(tmp_path / "crosses.xlsx")
    lines = [" ".join([*(f"__label__{n}" for n in own), text]) for text, own in ROWS.items()]
    (tmp_path / "fasttext.txt").write_text("\n".join(lines))
    feature = {"feature": {"names": CLASSES, "_type": "ClassLabel"}, "_type": "Sequence"}
    numbers = [[CLASSES.index(name) for name in own] for own in ROWS.values()]
    hub = pyarrow.table({"text": [*ROWS], "labels": numbers}).replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": {"labels": feature}}})}
    )
    pyarrow.parquet.write_table(hub, tmp_path / "hub.parquet")
    for path in tmp_path.iterdir():
        assert sets_of(read(read_table(path, ReadOptions()))) == [*ROWS.values()], path.name
