"""One reader for CSV, TSV, JSONL, Parquet and xlsx files."""

import contextlib
import dataclasses
import json
import logging
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import UserError, unknown
from .delimited import Row, decode, is_plain_text, lines_of, split_rows
from .headers import name_columns
from .options import ReadOptions

log = logging.getLogger(__name__)

SUFFIXES = (".tsv", ".csv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".tab", ".txt")


@dataclasses.dataclass(frozen=True)
class Table:
    """Named columns of equal length, with cells as their source stores them.

    Attributes:
        source: What to call it in messages.
        columns: The cells of each column.
        lines: The line of the file on which each row starts, where the file has lines.
        path: The source, where it is a local file.
    """

    source: str
    columns: Mapping[str, Sequence[Any]]
    lines: Sequence[int] | None = None
    path: Path | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def where(self, row: int) -> str:
        place = f"line {self.lines[row]}" if self.lines else f"row {row + 1}"
        return f"{self.source}, {place}"


def read_table(path: Path, options: ReadOptions) -> Table:
    """Reads a file that has at least one row."""
    try:
        table = _read(path, options)
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror or error}. Give the path of a data file."
        ) from error
    if not len(table):
        raise UserError(f"{path} has no rows of data. Give a file with a text in each row.")
    return table


def class_names(indices: Sequence[int | None], names: Sequence[str]) -> list[str | None]:
    """Spells out a column of class indices, in which the hub and TFDS write -1 for 'withheld'."""
    return [None if index is None or index < 0 else names[index] for index in indices]


def _read(path: Path, options: ReadOptions) -> Table:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        magic = file.read(4)
    if suffix == ".parquet" or magic == b"PAR1":
        return Table(str(path), _parquet_columns(path), path=path)
    if suffix in (".xls", ".ods", ".numbers", ".gz", ".zip") or magic == b"\xd0\xcf\x11\xe0":
        raise UserError(
            f"{path} is compressed, protected or in another spreadsheet format. "
            "Unpack it, or save it as CSV or xlsx."
        )
    if suffix == ".xlsx" or magic == b"PK\x03\x04":
        columns, lines = name_columns(_sheet_rows(path, options), path, options, aligned=True)
        return Table(str(path), columns, lines, path)
    text = decode(path, options)
    if suffix in (".jsonl", ".ndjson", ".json") or (suffix not in SUFFIXES and text[:2] == '{"'):
        return _json_table(text, path)
    if suffix in (".txt", "") and not options.training and is_plain_text(text, options):
        log.info("%s is read as one text a line.", path)
        return Table(str(path), {"text": list(lines_of(text))}, path=path)
    columns, lines = name_columns(split_rows(text, path, options), path, options, aligned=False)
    return Table(str(path), columns, lines, path)


def _json_table(text: str, path: Path) -> Table:
    """Reads an object a line, objects spread over several lines, or one array of objects."""
    decoder = json.JSONDecoder()
    records, lines = [], []
    line, counted, end = 1, 0, 0
    while (start := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path}, line {line}: not valid JSON ({error}). Write one object a line, "
                'such as {"text": "...", "label": "..."}.'
            ) from None
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise UserError(
                    f"{path}, line {line}: {str(record)[:60]!r} is not a JSON object. Write one "
                    'object a line, such as {"text": "...", "label": "..."}.'
                )
            records.append(record)
            lines.append(line)
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [record.get(name) for record in records] for name in names}
    return Table(str(path), columns, lines if len(set(lines)) == len(lines) else None, path)


def _parquet_columns(path: Path) -> dict[str, Sequence[Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(path).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(
            f"{path} is not a readable Parquet file ({error}). Save it again."
        ) from None
    columns = table.to_pydict()
    # Hugging Face datasets store class indices, and keep the names in the file's metadata.
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for name, feature in metadata.get("info", {}).get("features", {}).items():
        if name in columns and isinstance(feature, dict) and feature.get("names"):
            with contextlib.suppress(IndexError, TypeError):  # Edits can leave the metadata stale.
                columns[name] = class_names(columns[name], feature["names"])
    return columns


def _sheet_rows(path: Path, options: ReadOptions) -> list[Row]:
    values, formulas = (_workbook(path, computed=computed) for computed in (True, False))
    if options.sheet is not None and options.sheet not in values:
        raise unknown("sheet", options.sheet, values)
    used = [name for name, rows in formulas.items() if any(map(any, rows))]
    if not used:
        return []
    headed = [
        name
        for name in used
        if any(options.is_column_name(cell) for row in values[name][:20] for cell in row)
    ]
    sheet = options.sheet or (headed or used)[0]
    if len(used) > 1 and options.sheet is None:
        log.warning(
            "%s has the sheets %s, and only %r is read. For another, save it by itself%s",
            *(path, used, sheet, options.or_set("sheet", "NAME")),
        )
    # A text that starts with "=" may be stored as a formula that has no value.
    return [
        Row(line, [_unescaped(b if a is None else a) for a, b in zip(*pair, strict=True)])
        for line, pair in enumerate(zip(values[sheet], formulas[sheet], strict=True), 1)
    ]


def _unescaped(cell: Any) -> Any:
    return cell.replace("_x000D_", "\r") if isinstance(cell, str) else cell


def _workbook(path: Path, *, computed: bool) -> dict[str, list[tuple[Any, ...]]]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which do not matter here
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs record a wrong size, which hides rows.
            return {s.title: list(s.values) for s in sheets if s.sheet_state == "visible"}
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UserError(
            f"{path} is not a readable xlsx workbook ({error}). Save it again, or as CSV."
        ) from None
