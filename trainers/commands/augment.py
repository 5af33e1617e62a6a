"""`launch.py augment`: a table of labelled rows, with their copies after them."""

import functools
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...data.files.candidates import is_id
from ...data.files.forms import Record
from ...data.files.label_names import describe_classes
from ...data.files.labelled import label_table
from ...data.files.nested import grafted, replaced
from ...data.files.provenance import COLUMNS, ORIGINAL
from ...data.files.tables import Table, read_table
from ...data.files.writing import Output
from ...errors import UserError, printable
from ..offline.copy import Copy
from ..offline.diff import difference, shown
from .oversampling import ExportOptions, Oversampler

_PREVIEW_ROWS = 5
_DENSE_SHARES = 10_000_000


class OutputRow(NamedTuple):
    """A row of the result.

    Attributes:
        labelled_like: The input row whose label cells it has.
        labels: With several labels a row, those that it has instead, if they differ.
    """

    texts: tuple[str, ...]
    labelled_like: int
    labels: list[str] | None
    method: str
    source_row: int
    donor_row: int | None
    label_probs: dict[str, float] | None


class Written(NamedTuple):
    """The cells of a row of the result, and the input row that it has most of them from."""

    like: int
    cells: Record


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
        examples, self.annotations, self.marked = label_table(table, request.read)
        if self.marked.plain is not table:
            raise UserError(f"{table.source} marks entities, which augment does not write yet.")
        self.examples = examples.described(describe_classes(examples, table, None))
        assert examples.schema.columns is not None
        self.text_columns = examples.schema.columns.texts
        self.label_columns = self.annotations.form.layout.columns if self.annotations else ()
        self.oversampler = Oversampler(self.examples, request, only)
        rows = len(self.examples) + self.oversampler.quotas.sum()
        self.is_dense = rows * len(self.examples.classes) <= _DENSE_SHARES

    def rows(self) -> Iterator[OutputRow]:
        examples, request = self.examples, self.oversampler.request
        if request.originals:
            labelled = examples.labelled
            for place, row in enumerate(examples.positions.tolist()):
                known = self.annotations and labelled[place]
                shares = dict.fromkeys(examples.label_names(place), 1.0) if known else None
                yield OutputRow(examples.texts[place], row, None, ORIGINAL, row, None, shares)
        method = _method_cell(request)
        for copy in self.oversampler:
            like, labels = self._labels_of(copy)
            yield OutputRow(
                copy.texts, like, labels, method, copy.row, copy.donor, self._named(copy)
            )

    def _labels_of(self, copy: Copy) -> tuple[int, list[str] | None]:
        """Its likeliest label, which on a tie is its source's; or all that have a half or more."""
        examples = self.examples
        own = examples.labels[np.searchsorted(examples.positions, copy.row)]
        if not examples.schema.multi_label:
            likeliest = int(copy.labels.argmax())
            return copy.row if copy.agrees(own) else self._first_with[likeliest], None
        applies = copy.labels >= 0.5
        if np.array_equal(applies, own):
            return copy.row, None
        return copy.row, [examples.classes[label] for label in np.flatnonzero(applies)]

    @functools.cached_property
    def _first_with(self) -> dict[int, int]:
        pairs = zip(self.examples.labels.tolist(), self.examples.positions.tolist(), strict=True)
        return dict(reversed(list(pairs)))

    def _named(self, copy: Copy) -> dict[str, float] | None:
        if not self.annotations:
            return None
        shares, classes = copy.labels, self.examples.classes
        return {classes[i]: round(float(shares[i]), 6) for i in np.flatnonzero(shares)}

    def written(self, made: OutputRow) -> list[Written]:
        """The input's columns, as in the source row but for text and labels, and then `COLUMNS`.

        There are several such rows only where the input has a row for each label of a text.
        """
        source, table = made.source_row, self.table
        if self.annotations and made.labels is not None:
            records = self.annotations.form.write(table.record(source), made.labels)
            rows = [Written(source, cells) for cells in records]
        else:
            merged = self.annotations.merged if self.annotations else {}
            rows = [Written(row, table.record(row)) for row in merged.get(source, [source])]
        for _, cells in rows:
            if made.labelled_like != source:
                for column, path in map(table.locate, self.label_columns):
                    other = table.columns[column][made.labelled_like]
                    cells[column] = grafted(cells.get(column), other, path)
            if made.method != ORIGINAL:
                for name, text in zip(self.text_columns, made.texts, strict=True):
                    column, path = table.locate(name)
                    cells[column] = replaced(cells.get(column), path, text)
            cells |= {name: getattr(made, name) for name in COLUMNS}
        return rows

    def label_cells(self, records: Sequence[Record]) -> dict[str, list[Any]]:
        """The columns of the result that hold labels, among which some may be new."""
        names = dict.fromkeys(self.table.locate(name)[0] for name in self.label_columns)
        known = {*self.table.columns, *COLUMNS}
        names |= {name: None for record in records for name in record if name not in known}
        return {name: [record.get(name) for record in records] for name in names}

    def dense(self, row: OutputRow) -> OutputRow:
        """With a probability for every class if there is room, so that a column has one type."""
        zeros = dict.fromkeys(self.examples.classes if self.is_dense else (), 0.0)
        return row if row.label_probs is None else row._replace(label_probs=zeros | row.label_probs)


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
    records: Iterable[Record] = (row.cells for own in made for row in export.written(own))
    if export.examples.schema.multi_label:  # Its labels settle the columns and their types.
        records = list(records)
        like |= {name: cells or like[name] for name, cells in export.label_cells(records).items()}
    # Cells of no one type are written as text, which for these is JSON.
    like |= zip(COLUMNS, ([""], [0], [0], shares if export.is_dense else [{}]), strict=True)

    def renamed(record: Record) -> Record:
        return {names.get(name, name): cell for name, cell in record.items()} if names else record

    out.write(renamed(like), map(renamed, records))
    if isinstance(records, list):
        total = len(records)
    else:
        total = export.oversampler.summary.copies["made"]
        total += len(export.examples) if request.originals else 0
    return f"{export.oversampler.summary}\nWrote {total} rows to {out.path}."


def _new_names(export: Export) -> dict[str, str]:
    """A file with no header gets one, and pandas' index a name, so that the result reads back."""
    table = export.table
    names = dict(zip(export.text_columns, ("text", "text_pair"), strict=False))
    for number, name in enumerate(export.label_columns, 1):
        names[name] = "label" if number == 1 else f"label_{number}"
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
            shares = _shown_shares(made, export.examples.schema.multi_label)
            label = printable(shares and f"  ({shares})")
            lines.append(f"  {difference(before, made.texts, colour)}{label}")
    return "\n".join([*lines, str(export.oversampler.summary)])


def _shown_shares(made: OutputRow, multi_label: bool) -> str:
    """Among several labels, only those that apply."""
    least = 0.5 if multi_label else 0
    parts = [f"{name} {p:.2f}" for name, p in (made.label_probs or {}).items() if p >= least]
    return ", ".join(parts) or ("no label" if multi_label else "")
