import csv
import json

import pytest

from textgraft.data.files.columns import find_label_column, find_text_columns
from textgraft.data.files.marked import read_texts
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.tables import Table
from textgraft.errors import UserError

PROSE = [
    "the first of the texts",
    "and here is another one",
    "this is a third",
    "then the last one",
]
TAGS = ["a", "b", "a", "b"]
IDS = [1, 2, 3, 4]


def found(columns, **options):
    table, reading = Table("t", columns), ReadOptions(**options)
    texts = find_text_columns(table, reading)
    return (*texts, find_label_column(table, reading, texts))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"id": IDS, "Label": TAGS, "Review Text": PROSE}, ("Review Text", "Label")),
        ({"n": IDS, "Urteil": TAGS, "Satz": PROSE}, ("Satz", "Urteil")),
        ({"1": TAGS, "2": ["很好吃的菜", "送得太慢了", "味道一般般", "下次还会来"]}, ("2", "1")),
        (
            {"hypothesis": PROSE, "premise": PROSE, "label": TAGS},
            ("premise", "hypothesis", "label"),
        ),
        ({"sentence": PROSE, "question": PROSE, "y": TAGS}, ("question", "sentence", "y")),
        ({"text": PROSE, "label": TAGS, "category": TAGS}, ("text", "label")),
    ],
)
def test_obvious_columns_are_found(columns, expected):
    assert found(columns) == expected


def test_columns_are_chosen_by_name_or_number():
    columns = {"x": PROSE, "Y": PROSE, "p": TAGS, "q": TAGS}
    assert found(columns, text_column="y", pair_column="1", label_column="q") == ("Y", "x", "q")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": PROSE, "y": PROSE, "label": TAGS}, {}, r"'x'.*'y'.*--config.data.text_column"),
        ({"text": PROSE, "p": TAGS, "q": TAGS}, {}, r"'p'.*'q'.*--config.data.label_column"),
        ({"text": PROSE}, {}, "holds the label"),
        ({"day": ["2024-01-02 10:00"] * 4, "label": TAGS}, {}, "holds the text"),
        ({"text": PROSE, "p": [0, 1, 1, 0], "q": [1, 1, 0, 0]}, {}, "--multi-label"),
        ({"text": PROSE}, {"text_column": "txet"}, "no column 'txet'.*'text'"),
        ({"text": PROSE}, {"text_column": "text", "pair_column": "1"}, "different columns"),
    ],
)
def test_unclear_columns_are_refused(columns, options, message):
    with pytest.raises(UserError, match=message):
        found(columns, **options)


def test_read_texts_names_its_own_flags(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("left,right\none two three,four five six\n")
    with pytest.raises(UserError, match=r"--text-column=NAME.*--pair-column=NAME"):
        read_texts(path, ReadOptions(training=False))
    pairs = read_texts(path, ReadOptions(text_column="right", pair_column="left", training=False))
    assert pairs == [("four five six", "one two three")]


@pytest.mark.parametrize(
    "lines",
    [
        ["Well, yes", "", '"No, never', "   ", "a\tb\u2028c", "text", ""],
        ["One, two", "Three, four", "Five, six"],
        ["Pros:\tcheap"],
        ["text", "is the first text"],
    ],
)
def test_plain_text_keeps_every_line(tmp_path, lines):
    (tmp_path / "a.txt").write_bytes("".join(f"{line}\r\n" for line in lines).encode())
    assert read_texts(tmp_path / "a.txt", ReadOptions(training=False)) == [
        (line,) for line in lines
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Good, I think\t1\nBad all over\t0\n"),
        ("a.txt", "text;label\nGood, I think;1\nBad all over;0\n"),
        ("a.csv", "text\nGood, I think\nBad all over\n"),
        ("a.csv", '"Good, I think"\nBad all over\n'),
        ("a.jsonl", '{"text": "Good, I think"}\n{"text": "Bad all over"}\n'),
    ],
)
def test_texts_need_no_labels(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_texts(tmp_path / name, ReadOptions(training=False)) == [
        ("Good, I think",),
        ("Bad all over",),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [("x" * 1_000_001, "limit of 1,000,000"), (["a"], "holds a list"), ("\ud83d", "valid Unicode")],
    ids=["long", "list", "surrogate"],
)
def test_unusable_texts_are_refused(tmp_path, text, message):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": text}))
    with pytest.raises(UserError, match=f"line 1.*{message}"):
        read_texts(tmp_path / "a.jsonl", ReadOptions(training=False))


@pytest.mark.parametrize("fields", [["id", "text", "label"], ["label", "text"], ["text"]])
@pytest.mark.parametrize("separator", ",;\t")
def test_awkward_texts_come_back_exact(real_data, tmp_path, fields, separator):
    source = real_data.parent / "awkward.jsonl"
    records = [json.loads(line) for line in source.read_bytes().splitlines()]
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, fields, extrasaction="ignore", delimiter=separator)
        writer.writeheader()
        writer.writerows(records)
    expected = [(record["text"],) for record in records]
    assert (
        read_texts(source, ReadOptions(training=False))
        == read_texts(tmp_path / "a.csv", ReadOptions(training=False))
        == expected
    )


def test_commas_in_a_lone_column_of_prose_are_not_separators(tmp_path):
    lines = ["If you ask me, the soup was cold", "Well, we waited an hour", "No bread, no thanks"]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    assert read_texts(tmp_path / "a.csv", ReadOptions(training=False)) == [(s,) for s in lines]
