"""`launch.py augment`: a table of labelled rows, with their copies after them."""

import functools
import itertools
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...data.examples import HIDDEN
from ...data.files.labels import label_table
from ...data.files.options import ReadOptions
from ...data.files.provenance import COLUMNS, ORIGINAL
from ...data.files.tables import Table, read_table
from ...data.files.writing import Output
from ...errors import UserError
from .diff import difference, printable, shown
from .oversampling import ExportOptions, Oversampler

log = logging.getLogger(__name__)

_PREVIEW_ROWS = 5


class OutputRow(NamedTuple):
    """A row of the result. Its label is that of the input row `labelled_like`."""

    texts: tuple[str, ...]
    labelled_like: int
    method: str
    source_row: int
    donor_row: int | None
    label_probs: dict[str, float] | None


class Export:
    """The job on one table, whatever it came from and whatever it will be written to."""

    def __init__(
        self,
        table: Table,
        read_options: ReadOptions,
        request: ExportOptions,
        only: int | None = None,
    ) -> None:
        if taken := [name for name in COLUMNS if name in table.columns]:
            raise UserError(
                f"{table.source} has a column {taken[0]!r}, and the result needs that name. Rename "
                "it; or if this is augmented data, start from the original."
            )
        self.table = table
        self.examples, self.text_columns, self.label_column = label_table(table, read_options)
        self.oversampler = Oversampler(self.examples, request, only)

    def rows(self, originals: bool) -> Iterator[OutputRow]:
        examples, labels = self.examples, self.examples.labels.tolist()
        for row, label in enumerate(labels if originals else ()):
            shares = (
                None if label == HIDDEN or not self.label_column else {examples.classes[label]: 1.0}
            )
            yield OutputRow(examples.texts[row], row, ORIGINAL, row, None, shares)
        first_with = functools.cache(labels.index)
        for copy in self.oversampler:
            own = copy.agrees(labels[copy.row])  # On a tie, the source's label.
            like = copy.row if own else first_with(int(copy.labels.argmax()))
            shares = {
                examples.classes[i]: round(float(copy.labels[i]), 6)
                for i in np.flatnonzero(copy.labels)
            }
            method = self.oversampler.request.method
            yield OutputRow(
                copy.texts,
                like,
                method,
                copy.row,
                copy.donor,
                shares if self.label_column else None,
            )

    def cells(self, made: OutputRow) -> list[Any]:
        """The input's columns, as in the source row but for text and label, and then `COLUMNS`."""
        columns = self.table.columns
        cells = {name: column[made.source_row] for name, column in columns.items()}
        if made.method != ORIGINAL:
            cells.update(zip(self.text_columns, made.texts, strict=True))
        if self.label_column:
            cells[self.label_column] = columns[self.label_column][made.labelled_like]
        return [*cells.values(), *made[2:]]

    def dense(self, shares: dict[str, float] | None) -> dict[str, float] | None:
        """`shares` with every class, for formats whose columns have one type."""
        return shares and dict.fromkeys(self.examples.classes, 0.0) | shares


def augment_file(
    source: Path, out: Output, read_options: ReadOptions, request: ExportOptions, originals: bool
) -> str:
    """Writes the result, and returns its summary."""
    export = Export(read_table(source, read_options), read_options, request)
    made = export.rows(originals)
    like = dict(export.table.columns)
    if out.path.suffix.lower() == ".parquet":
        made = (row._replace(label_probs=export.dense(row.label_probs)) for row in made)
        like |= {name: [*like[name], ""] for name in export.text_columns}
    like = dict(zip(_named(export), like.values(), strict=True))
    like |= zip(
        COLUMNS, ([""], [0], [0], [dict.fromkeys(export.examples.classes, 0.0)]), strict=True
    )
    out.write(like, map(export.cells, made))
    total = export.oversampler.summary.made + originals * len(export.table)
    return f"{export.oversampler.summary}\nWrote {total} rows to {out.path}."


def _named(export: Export) -> list[str]:
    """The columns' names. A file with no header gets one, so that the result reads back."""
    names = dict(zip(export.text_columns, ("text", "text_pair"), strict=False))
    names[export.label_column or ""] = "label"
    columns = export.table.columns
    return [
        names[n] if n.isdigit() and n in names and names[n] not in columns else n for n in columns
    ]


def preview_file(source: Path, read_options: ReadOptions, request: ExportOptions) -> str:
    """The copies of a few rows, each as its difference from the row."""
    export = Export(read_table(source, read_options), read_options, request, only=_PREVIEW_ROWS)
    colour = bool(os.environ.get("FORCE_COLOR")) or (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    )
    lines = []
    for row, copies in itertools.groupby(
        export.rows(originals=False), lambda made: made.source_row
    ):
        before = export.examples.texts[row]
        lines.append(f"row {row}: {shown(before)}")
        for made in copies:
            shares = ", ".join(f"{name} {p:.2f}" for name, p in (made.label_probs or {}).items())
            label = printable(shares and f"  ({shares})")
            lines.append(f"  {difference(before, made.texts, colour)}{label}")
    return "\n".join([*lines, str(export.oversampler.summary)])
