import csv
import json

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textgraft import UserError
from textgraft.data.files import xlsx
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.tables import Table, read_table
from textgraft.data.files.writing import TABLES, Output

TEXTS = ['say "hi", ok', "a\r\nb\rc\n", " tab\there ", "=1+2", "-3", '"open', "x\u2028y 🦑", "NA"]


def write(path, rows=None, **options):
    columns = {"text": TEXTS, "label": ["a", "b"] * 4}
    Output(path, path.with_name("in"), **options).write(columns, rows or records(columns))


def records(columns):
    return map(Table("", columns).record, range(len(Table("", columns))))


def write_augmented(path, texts, **options):
    """A file with the columns that tell textgraft that it is its own."""
    columns = {"text": texts, "method": ["original"] * len(texts), "source_row": range(len(texts))}
    Output(path, path.with_name("in"), overwrite=True, **options).write(columns, records(columns))


def csv_column(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [row[0] for row in csv.reader(file)]


@pytest.mark.parametrize("suffix", TABLES)
def test_text_reads_back_exactly(tmp_path, suffix):
    texts = [*TEXTS, "'=1+2", "''@a", "'-3", "\x07 _x0007_ _x005F_x0041_ \uffff", "#N/A", "007"]
    write_augmented(path := tmp_path / f"out{suffix}", texts)
    assert read_table(path, ReadOptions()).columns["text"] == texts


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text(" ,;|\t\n\r\"'=-1a", max_size=6), min_size=1, max_size=4),
    st.sampled_from([".csv", ".tsv"]),
)
def test_any_text_reads_back_exactly(tmp_path_factory, texts, suffix):
    write_augmented(path := tmp_path_factory.getbasetemp() / f"any{suffix}", texts)
    assert read_table(path, ReadOptions()).columns["text"] == texts


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    formulas = ["=1+2", "=5", "+cmd", "-1+1", "@SUM(A1)", "\t1", "\r=1", " =1", "＝1", "'=1"]
    others = ["-3", "+1.5", "-1e-05", "-.5", "-2,5", "-5%", "a=b", "'tis"]
    columns = {"=name": [*formulas, *others]}
    Output(path := tmp_path / "out.csv", tmp_path / "in").write(columns, records(columns))
    assert csv_column(path) == ["'=name", *(f"'{cell}" for cell in formulas), *others]


def test_a_file_that_was_not_escaped_keeps_its_apostrophes(tmp_path):
    write_augmented(path := tmp_path / "out.csv", ["=1", "'=2"], escape_formulas=False)
    assert csv_column(path)[1:] == read_table(path, ReadOptions()).columns["text"] == ["=1", "'=2"]
    path.write_text("text,label\n'@you said so,a\nplain,b\n")
    assert read_table(path, ReadOptions()).columns["text"] == ["'@you said so", "plain"]


def test_xlsx_has_text_as_text_and_numbers_as_numbers(tmp_path):
    columns = {"=a": ["=1+2", "#N/A", "007"], "b": [1, 2.5, None], "c": [2**60, float("inf"), [1]]}
    Output(path := tmp_path / "out.xlsx", tmp_path / "in").write(columns, records(columns))
    a, b, c = openpyxl.load_workbook(path).active.columns
    assert [(cell.value, cell.data_type) for cell in a] == [
        (v, "s") for v in ("=a", *columns["=a"])
    ]
    assert [cell.value for cell in b[1:]] == [1, 2.5, None]
    assert [cell.value for cell in c[1:]] == [str(2**60), "inf", "[1]"]


@pytest.mark.parametrize(
    ("name", "texts", "message"),
    [
        ("out.xlsx", ["a", "x" * 32_768], "'text' in row 2 is longer than the 32,767"),
        ("out.xlsx", ["🦑" * 16_384], "longer than the 32,767"),
        ("out.xlsx", ["a", "b", "c"], "a sheet holds 3 rows"),
        ("out.csv", ["a\0b"], "row 1 holds a NUL"),
    ],
    ids=["long", "wide characters", "rows", "NUL"],
)
def test_what_a_format_would_lose_is_refused(tmp_path, monkeypatch, name, texts, message):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 3)
    with pytest.raises(UserError, match=message):
        write_augmented(tmp_path / name, texts)
    assert not (tmp_path / name).exists()


def test_a_failure_or_a_missing_flag_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(UserError, match="--overwrite"):
        write(path)
    with pytest.raises(ZeroDivisionError):
        write(path, ({"text": 1 / n} for n in (1, 0)), overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_cells_that_a_format_lacks(tmp_path):
    like = {"a": [1, "x"], "b": [float("nan"), 2.0], "c": [{}, {}]}
    for name in ("out.jsonl", "out.parquet"):
        Output(tmp_path / name, tmp_path / "in").write(like, records(like))
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0]) == {
        "a": 1,
        "b": None,
        "c": {},
    }
    assert read_table(tmp_path / "out.parquet", ReadOptions()).columns["a"] == ["1", "x"]


def test_what_a_killed_run_left_is_cleared_away(tmp_path):
    for name in (f".out[1].csv.{'0' * 32}.tmp", ".out[1].csv.lock", f".other.csv.{'0' * 32}.tmp"):
        (tmp_path / name).touch()
    write(tmp_path / "out[1].csv")
    assert sorted(file.name[:10] for file in tmp_path.iterdir()) == [".other.csv", "out[1].csv"]
