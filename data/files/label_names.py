"""A text that describes each class: from its name, a `label_text` column, or a file."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import regex

from ...errors import UserError
from ..examples import HIDDEN, Examples
from .headers import is_blank
from .labels import find_classes
from .options import ReadOptions, folded
from .provenance import originals
from .tables import Table, read_table

log = logging.getLogger(__name__)

_LONGEST_NAME = 5  # Words. A longer description is a sentence already.
_NAME_COLUMNS = ("label_text", "label_name")
_CODE = re.compile(
    r"(label|class|category|cat|group|cluster|topic|type)(\W*\d+| [a-z])|[a-z]?[\d\W]*"
)


def describe_classes(rows: Examples, table: Table, file: str | None) -> tuple[str, ...]:
    """A sentence for each class, or "" where its name says nothing. `rows` are all of `table`'s."""
    names = dict(enumerate(rows.classes))
    real = originals(rows)  # A synthetic row can have one row's label and another's other cells.
    for column, cells in table.columns.items():
        if folded(column) in _NAME_COLUMNS:  # Hub datasets name their numbered labels there.
            pairs = zip(real.labels.tolist(), (cells[row] for row in real.positions), strict=True)
            names |= {
                label: cell for label, cell in pairs if label != HIDDEN and not is_blank(cell)
            }
    if file:
        names |= _read_names(Path(file).expanduser(), rows.classes)
    return tuple(as_sentence(str(name)) for name in names.values())


def as_sentence(name: str) -> str:
    """Makes "This is book restaurant." of `BookRestaurant`, and "" of `3` or `LABEL_3`."""
    if len(name.split()) > _LONGEST_NAME:
        return name.strip()
    spaced = regex.sub(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})|[_.:/]", " ", name)
    words = " ".join(spaced.lower().split())
    return "" if _CODE.fullmatch(words) else f"This is {words}."


def _read_names(path: Path, classes: Sequence[str]) -> Mapping[int, Any]:
    """Reads two columns, with or without a header, or one JSON object from label to text."""
    table = read_table(path, ReadOptions(header=False))
    keyed = find_classes(list(table.columns), classes, table)
    if len(table) == 1 and path.suffix.lower() == ".json" and max(keyed) != HIDDEN:
        columns = {"label": list(table.columns), "text": [c[0] for c in table.columns.values()]}
        table = dataclasses.replace(table, columns=columns, lines=None)
    found = {name: find_classes(cells, classes, table) for name, cells in table.columns.items()}
    label = max(found, key=lambda name: len(set(found[name]) - {HIDDEN}))
    others = [cells for name, cells in table.columns.items() if name != label]
    if not others or max(found[label]) == HIDDEN:
        raise UserError(
            f"{path} must have a column of labels, such as {classes[0]!r}, and a column with a "
            "name or description for each."
        )
    texts = max(others, key=lambda cells: len(" ".join(map(str, cells))))
    # An unknown first row is the header.
    if strange := [row for row, number in enumerate(found[label]) if row and number == HIDDEN]:
        log.warning(
            f"{table.where(strange[0])}: no training row has the label "
            f"{table.columns[label][strange[0]]!r}. {len(strange)} such descriptions are not used."
        )
    pairs = zip(found[label], texts, strict=True)
    return {number: text for number, text in pairs if number != HIDDEN and not is_blank(text)}
