"""`launch.py augment`: a table of labelled rows, with their copies after them."""

import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...data.files.candidates import is_id
from ...data.files.label_names import describe_classes
from ...data.files.labelled import label_table
from ...data.files.nested import grafted, replaced
from ...data.files.provenance import COLUMNS, ORIGINAL
from ...data.files.tables import Table, read_table
from ...data.files.writing import Output
from ...errors import UserError, printable
from ..offline.diff import difference, shown
from .oversampling import ExportOptions, Oversampler

_PREVIEW_ROWS = 5
_DENSE_SHARES = 10_000_000


class OutputRow(NamedTuple):
    """A row of the result. Its label is that of the input row `labelled_like`."""

    texts: tuple[str, ...]
    labelled_like: int
    method: str
    source_row: int
    donor_row: int | None
    label_probs: dict[str, float] | None


class Export:
    """The job on one table, whatever it came from and whatever it will be written to.

    Attributes:
        is_dense: Whether there is room to give every row a probability for every class.
    """

    def __init__(self, table: Table, request: ExportOptions, only: int | None = None) -> None:
        if taken := [name for name in COLUMNS if name in table.columns]:
            raise UserError(
                f"{table.source} has a column {taken[0]!r}, and the result needs that name. Rename "
                "it; or if this is augmented data, start from the original."
            )
        self.table = table
        examples = label_table(table, request.read)
        self.examples = examples.described(describe_classes(examples, table, None))
        assert examples.schema.columns is not None
        self.text_columns, self.label_column = examples.schema.columns
        self.oversampler = Oversampler(self.examples, request, only)
        rows = len(self.examples) + self.oversampler.quotas.sum()
        self.is_dense = rows * len(self.examples.classes) <= _DENSE_SHARES

    def rows(self) -> Iterator[OutputRow]:
        examples, request = self.examples, self.oversampler.request
        labels = dict(zip(examples.positions.tolist(), examples.labels.tolist(), strict=True))

        def named(shares: np.ndarray) -> dict[str, float] | None:
            found = {
                examples.classes[i]: round(float(shares[i]), 6) for i in np.flatnonzero(shares)
            }
            return found if found and self.label_column else None

        if request.originals:
            for (row, label), texts in zip(labels.items(), examples.texts, strict=True):
                has_label = self.label_column and label >= 0
                shares = {examples.classes[label]: 1.0} if has_label else None
                yield OutputRow(texts, row, ORIGINAL, row, None, shares)
        first_with = {label: row for row, label in reversed(labels.items())}
        method = _method_cell(request)
        for copy in self.oversampler:
            own = copy.agrees(labels[copy.row])  # On a tie, the source's label.
            like = copy.row if own else first_with[int(copy.labels.argmax())]
            shares = named(copy.labels)
            yield OutputRow(copy.texts, like, method, copy.row, copy.donor, shares)

    def record(self, made: OutputRow) -> dict[str, Any]:
        """The input's columns, as in the source row but for text and label, and then `COLUMNS`."""
        cells = self.table.record(made.source_row)
        if self.label_column and made.labelled_like != made.source_row:
            column, path = self.table.locate(self.label_column)
            other = self.table.columns[column][made.labelled_like]
            cells[column] = grafted(cells.get(column), other, path)
        if made.method != ORIGINAL:
            for name, text in zip(self.text_columns, made.texts, strict=True):
                column, path = self.table.locate(name)
                cells[column] = replaced(cells.get(column), path, text)
        return cells | dict(zip(COLUMNS, made[2:], strict=True))

    def dense(self, row: OutputRow) -> OutputRow:
        """With a probability for every class if there is room, so that a column has one type."""
        zeros = dict.fromkeys(self.examples.classes if self.is_dense else (), 0.0)
        return row._replace(label_probs=row.label_probs and zeros | row.label_probs)


def _method_cell(request: ExportOptions) -> str:
    """The method, and whatever else lets the whole file's labels shape a copy."""
    steps = [request.method]
    if request.protect_keywords:
        steps.append("keywords")
    if request.generator.judge:
        steps.append("judge")
    return "+".join(steps)


def augment_file(source: Path, out: Output, request: ExportOptions) -> str:
    """Writes the result, and returns its summary."""
    export = Export(read_table(source, request.read), request)
    made, like, names = export.rows(), dict(export.table.columns), _new_names(export)
    shares = [dict.fromkeys(export.examples.classes, 0.0)]
    if out.path.suffix.lower() == ".parquet":
        made = map(export.dense, made)
        like |= {name: [*like[name], ""] for name in export.text_columns if name in like}
    # Cells of no one type are written as text, which for these is JSON.
    like |= zip(COLUMNS, ([""], [0], [0], shares if export.is_dense else [{}]), strict=True)

    def renamed(record: dict[str, Any]) -> dict[str, Any]:
        return {names.get(name, name): cell for name, cell in record.items()} if names else record

    out.write(renamed(like), map(renamed, map(export.record, made)))
    total = export.oversampler.summary.copies["made"]
    if request.originals:
        total += len(export.examples)
    return f"{export.oversampler.summary}\nWrote {total} rows to {out.path}."


def _new_names(export: Export) -> dict[str, str]:
    """A file with no header gets one, and pandas' index a name, so that the result reads back."""
    table = export.table
    names = dict(zip(export.text_columns, ("text", "text_pair"), strict=False))
    names[export.label_column or ""] = "label"
    names |= {"1": "id"} if "1" in table.columns and "1" not in names and is_id(table, "1") else {}
    return {old: new for old, new in names.items() if old.isdigit() and new not in table.columns}


def preview_file(source: Path, request: ExportOptions) -> str:
    """The copies of a few rows, each as its difference from the row."""
    export = Export(read_table(source, request.read), request, only=_PREVIEW_ROWS)
    terminal = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    colour = terminal or bool(os.environ.get("FORCE_COLOR"))
    lines, texts = [], dict(zip(export.examples.positions, export.examples.texts, strict=True))
    for row, copies in itertools.groupby(export.rows(), lambda made: made.source_row):
        before = texts[row]
        lines.append(f"row {row}: {shown(before)}")
        for made in copies:
            shares = ", ".join(f"{name} {p:.2f}" for name, p in (made.label_probs or {}).items())
            label = printable(shares and f"  ({shares})")
            lines.append(f"  {difference(before, made.texts, colour)}{label}")
    return "\n".join([*lines, str(export.oversampler.summary)])
