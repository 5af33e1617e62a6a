import bz2
import csv
import gzip
import io
import json
import lzma

import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textgraft.data.files import limits
from textgraft.data.files.labelled import label_table
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.tables import read_table
from textgraft.errors import UserError

TEXTS = [
    "The café was lovely, really",
    'He said "no" twice',
    "Slow; cold | rude",
    "It’s fine by me",
]
LABELS = ["good", "bad", "bad", "good"]
ROWS = list(zip(TEXTS, LABELS, strict=True))
COLUMNS = {"text": TEXTS, "label": LABELS}


def written(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


CSV = written([("text", "label"), *ROWS])


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, ReadOptions(**options))

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(table):
    pyarrow.parquet.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_dialects(read, separator, quoting, line_end):
    dialect = {"delimiter": separator, "quoting": quoting, "lineterminator": line_end}
    assert read(written([("text", "label"), *ROWS], **dialect)).columns == COLUMNS
    assert read(written(ROWS, **dialect)).columns == {"1": TEXTS, "2": LABELS}


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings(read, encoding):
    assert read(CSV.encode(encoding)).columns == COLUMNS


@pytest.mark.parametrize(
    "content",
    [
        "Survey of May\n\n" + CSV,
        "Survey of May,\nExported,2024-05-01\n,\n" + CSV,
        "Review\n" + CSV,
        "sep=,\r\n" + CSV,
        CSV.replace("\r\n", "\r\n\r\n,\r\n"),
        CSV.replace("\r\n", ",,\r\n"),
        CSV + "text,label\r\n\x1a",
        "text, label\n" + "".join(f"{written([[t]]).strip()}, {label}\n" for t, label in ROWS),
    ],
)
def test_what_surrounds_the_rows_is_not_data(read, content):
    assert read(content).columns == COLUMNS


def test_rows_know_their_line(read):
    table = read('text,label\n"one\r\ntwo",a\n\nthree\u2028four\x85five,b\n')
    assert table.columns["text"] == ["one\r\ntwo", "three\u2028four\x85five"]
    assert table.where(1).endswith("data.csv, line 5")


@pytest.mark.parametrize(
    "texts",
    [
        ['" opens and never closes', "plain", "plain too"],
        ['"opens here', "would be swallowed", 'closes here"'],
        ['"Quoted" at the start', "plain", "plain too"],
        ['"Quoted, wholly"', 'a "bare" quote', "plain"],
        ['"Needless quotes"', "plain", "plain too"],
    ],
)
def test_quotes_in_an_unquoted_tsv_are_text(read, texts):
    table = read("text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts), "data.tsv")
    assert table.columns["text"] == texts


def test_a_csv_that_reads_two_ways_warns_and_obeys_the_flag(read, caplog):
    content = 'text,label\n"opens here,a\ncloses here",b\n'
    assert len(read(content)) == 1
    assert "--config.data.quoted=false" in caplog.text
    assert read(content, quoted=False).columns["text"] == ['"opens here', 'closes here"']


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text(' ,;|\t\n\r"aé', max_size=8), min_size=1, max_size=5), st.sampled_from(",;")
)
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    rows = [("text", "label"), *((text, "x") for text in texts)]
    path.write_bytes(written(rows, delimiter=separator).encode())
    assert read_table(path, ReadOptions()).columns["text"] == texts


def test_unfamiliar_headers_and_familiar_labels(read):
    assert list(read(written([("Kommentar", "Urteil"), *ROWS])).columns) == ["Kommentar", "Urteil"]
    headerless = "why,question\nit is,answer\nhow so,question\nlike this,answer\n"
    assert len(read(headerless)) == 4
    assert len(read(headerless, header=True)) == 3
    assert len(read(CSV, header=False)) == 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CSV + "stray, comma,good\n", "line 6: expected 2 cells but found 3"),
        ("a.csv", "text,label,\na,x,\nb,y,\nc, d,x,\n", "line 4: expected 2 cells but found 3"),
        ("a.tsv", "text\tlabel\nbroken\nline\ta\n", "line 2: expected 2 cells but found 1"),
        ("a.csv", CSV + '"never closed,good\n', "line 6: a quote opens"),
        ("a.csv", CSV + "\0", "NUL"),
        ("a.csv", "", "no rows"),
        ("a.csv", "sep=,\n", "no rows"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n{"text": }\n]', "line 3: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n"b"\n', "line 2.*not a JSON object"),
        ("a.parquet", "text", "not a readable Parquet"),
        ("a.xlsx", "text", "not a readable xlsx"),
        ("a.xls", "text", "save it as CSV or xlsx"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_refusals_name_the_cause(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(content, name)


def test_json_lines_and_arrays(read):
    records = [{"text": text, "label": label} for text, label in ROWS]
    lines = "\ufeff" + "\r\n\r\n".join(json.dumps(record) for record in records)
    assert read(lines, "a.jsonl").columns == COLUMNS
    assert read(json.dumps(records, indent=2), "a.json").columns == COLUMNS


def test_parquet_takes_class_names_from_hub_metadata(read):
    assert read(parquet(pyarrow.table(COLUMNS)), "a.parquet").columns == COLUMNS
    features = {"label": {"names": ["bad", "good"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.table({"text": TEXTS, "label": [1, 0, 0, -1]}, metadata=metadata)
    assert read(parquet(table), "a.parquet").columns["label"] == ["good", "bad", "bad", None]


def test_xlsx_with_a_title_and_several_sheets(read, caplog):
    content = workbook(
        Notes=[["About this file"]],
        Data=[["Survey"], [], [None, "text", "label"], *([None, *row] for row in ROWS)],
        More=[["Left", "Right"], ["Group one", "Group two"]],
    )
    assert read(content, "a.xlsx").columns == COLUMNS
    assert "only 'Data' is read" in caplog.text
    assert read(content, "a.xlsx", sheet="More").columns["Left"] == ["Group one"]


def test_xlsx_keeps_a_text_that_looks_like_a_formula_under_a_double_header(read):
    rows = [["Input", "Output"], ["Review", "Liked"], ["=SUM(A1) is shown", 0], ["Fine by me", 1]]
    table = read(workbook(Data=rows), "a.xlsx")
    assert table.columns == {"Review": ["=SUM(A1) is shown", "Fine by me"], "Liked": [0, 1]}


def test_windows_1252_is_read_though_some_of_its_bytes_are_valid_utf_8(read, caplog):
    lines = [b"v1,v2", b"ok,See you at the station at six", b'junk,"Claim \xe5\xa3500, reply now"']
    table = read(b"\r\n".join([*lines, b"junk,Only \xcc\xbc1 a week for new ringtones"]))
    assert table.columns["v2"][1] == "Claim å£500, reply now" and "Windows-1252" in caplog.text


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(read, suffix, library):
    packed = library.compress(CSV.encode())
    assert read(packed, f"a.csv.{suffix}").columns == COLUMNS
    assert read(library.compress(b'{"text": "a"}'), f"a.jsonl.{suffix}").columns == {"text": ["a"]}
    for broken in (packed[:-20], b"plain text"):
        with pytest.raises(UserError, match="damaged, or cut short"):
            read(broken, f"a.csv.{suffix}")


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", ";,")
def test_cells_in_single_quotes(read, quoting, separator):
    texts = [*TEXTS, '"We won", she said', "The book 'Winter'; then, questions"]
    rows = [("text", "label"), *zip(texts, [*LABELS, "a", "b"], strict=True)]
    content = written(rows, quotechar="'", quoting=quoting, delimiter=separator)
    assert read(content).columns["text"] == texts


def test_a_text_that_begins_with_an_apostrophe_keeps_it(read):
    texts = ["'Tis fine", "'Great'", "Dull as the Smiths'"]
    assert (
        read(written([("text", "label"), *zip(texts, "abc", strict=True)])).columns["text"] == texts
    )


def test_fasttext_lines(read):
    table = read("__label__pos A fine, warm film\n\n__label__neg Dull\nNo label\n", "a.train")
    assert table.columns == {
        "text": ["A fine, warm film", "Dull", "No label"],
        "label": ["pos", "neg", None],
    }
    assert table.where(1).endswith("line 3")
    assert read("__label__a __label__b Both\n", "a.txt").columns["label"] == [["a", "b"]]


def test_a_header_may_hold_a_word_that_is_a_label_too(read, caplog):
    rows = [(text, "spam" if label == "bad" else "ok") for text, label in ROWS]
    assert len(read(written([("comments", "spam"), *rows]))) == 4
    assert len(read(written([("said", "spam"), *rows]), label_column="spam")) == 4
    assert not caplog.text and len(read(written([("said", "spam"), *rows]))) == 5
    assert "line 1 is read as data: ['said', 'spam']" in caplog.text


def test_what_pandas_adds_is_not_data(read):
    frame = pd.DataFrame(ROWS)
    for index in (False, True):
        assert read(frame.to_csv(index=index)).columns == {"1": TEXTS, "2": LABELS}
    table = read(pd.DataFrame({"text": TEXTS}).to_csv(), training=False)
    rows = label_table(table, ReadOptions(training=False)).examples
    assert ([text for (text,) in rows.texts], rows.schema.columns.label) == (TEXTS, None)


def test_a_file_that_expands_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    texts = ["word " * 400] * 100
    files = {
        "a.parquet": parquet(pyarrow.table({"text": texts})),
        "b.parquet": parquet(pyarrow.table({"text": pyarrow.array(texts).dictionary_encode()})),
        "a.xlsx": workbook(rows=[["text"], *([text] for text in texts)]),
        "a.txt.gz": gzip.compress("\n".join(texts).encode()),
    }
    for name, content in files.items():
        assert len(content) < 10_000
        with pytest.raises(UserError, match="the limit for one table"):
            read(content, name)


def test_styled_cells_far_from_the_rows_are_not_rows(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(rows=[("text", "label"), *ROWS])))
    book.active["XFD3"].style = book.active["A1000000"].style = "Good"
    book.save(buffer := io.BytesIO())
    assert read(buffer.getvalue(), "a.xlsx").columns == COLUMNS


def test_rows_with_keys_of_their_own_take_no_room_in_the_others(read):
    records = [{"text": "a", f"key{row}": row} for row in range(2000)]
    table = read("\n".join(map(json.dumps, records)), "a.jsonl")
    assert [table.record(row) for row in range(2000)] == records
    assert table.columns["key7"][6:9] == [None, 7, None] and len(table.columns["key7"].cells) == 1


@pytest.mark.parametrize(
    "line",
    [
        "__label__{label} , {text}",
        "__label__{label}, {text}",
        "__label__{label}\t{text}",
        "{text} __label__{label}",
        "{text}\t__label__{label} ",
        "{text} , __label__{label}",
        '__label__{label},"{text}"',
        '"{text}",__label__{label}',
        "__label__{label} | {text}",
    ],
)
@pytest.mark.parametrize("training", [True, False])
def test_fasttexts_other_forms(read, line, training):
    texts = ["Warm, and tasty", "A kind waiter", "Stale bread", "We waited, and left"]
    content = "".join(
        line.format(text=text, label=label) + "\n"
        for text, label in zip(texts, LABELS, strict=True)
    )
    options = ReadOptions(training=training)
    rows = label_table(read(content, "a.txt", training=training), options).examples
    assert [text for (text,) in rows.texts] == texts
    assert [rows.classes[label] for label in rows.labels] == LABELS


def test_a_fasttext_file_may_begin_with_an_unlabelled_line(read):
    table = read("No label\nFine __label__a\n__label__a Both __label__b\n", "a.txt")
    assert table.columns == {
        "text": ["No label", "Fine", "Both"],
        "label": [None, ["a"], ["a", "b"]],
    }


def test_a_table_of_fasttext_labels_is_a_table(read):
    assert list(read("label\ttext\n__label__a\tFine film\n", "a.tsv").columns) == ["label", "text"]
    assert len(read("__label__a\t7\tFine film\n__label__b\t8\tDull film\n", "a.tsv").columns) == 3


def test_cells_in_unnamed_columns_are_kept_and_counted(read, caplog):
    table = read(
        "v1,v2,,,\nham,See you at six,,,\nspam,Win now, reply YES, terms apply,\n"
        "ham,Bring the keys,,,\nspam,Pay the fee, today,,\nham,Dinner is ready,,,\n"
    )
    rows = label_table(table, ReadOptions()).examples
    assert (len(rows), *rows.schema.columns) == (5, ("v2",), "v1")
    assert table.columns["3"][1] == " reply YES"
    assert "2 rows have cells in columns with no name; the first is on line 3" in caplog.text


def test_a_label_that_a_stray_separator_moved_is_refused(read):
    rows = "text,label,\n" + "fine,good,\ndull,bad,\n" * 2
    with pytest.raises(UserError, match="line 6: expected 2 cells but found 3"):
        read(rows + "well, maybe,unsure\n")
    assert read(rows + "so so,good,bad\n").columns["label"][-1] == "good"


def test_rows_that_go_on_in_another_sheet_are_not_dropped(read):
    content = workbook(May=[("text", "label"), *ROWS], June=[("text", "label"), ROWS[0]])
    with pytest.raises(UserError, match=r"sheets May, June.*--config.data.sheet"):
        read(content, "a.xlsx")
    assert len(read(content, "a.xlsx", sheet="June")) == 1


def test_json_of_columns(read):
    assert read(pd.DataFrame(COLUMNS).to_json(), "a.json").columns == COLUMNS
    assert read(json.dumps(COLUMNS), "a.json").columns == COLUMNS


def test_one_of_several_lists_of_rows_must_be_chosen(read):
    content = json.dumps({"a": {"train": [{"text": "x"}]}, "test": [{"text": "y"}]})
    with pytest.raises(UserError, match=r"a\.train, test.*--config.data.sheet"):
        read(content, "a.json")
    assert read(content, "a.json", sheet="a.train").columns == {"text": ["x"]}
    one_row = {"text": "a b", "tokens": [{"text": "a"}, {"text": "b"}]}
    assert read(json.dumps(one_row), "a.json").columns["text"] == ["a b"]
