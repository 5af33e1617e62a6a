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
from .label_cells import label_key, spelling
from .labels import UNKNOWN, find_classes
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
        # Hub datasets name their numbered labels in such a column.
        if folded(column) in _NAME_COLUMNS and not rows.schema.multi_label:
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


def other_labels(path: Path, classes: Sequence[str]) -> list[str]:
    """The labels that a file describes, and that are none of `classes`."""
    table = _read_descriptions(path, classes)
    labels = table.columns["label"]
    places = find_classes(labels, classes, table, unknown=UNKNOWN)
    names = (spelling(labels[row]) for row, place in enumerate(places) if place == UNKNOWN)
    return list({label_key(name): name for name in names}.values())


def _read_names(path: Path, classes: Sequence[str]) -> Mapping[int, Any]:
    table = _read_descriptions(path, classes)
    labels, texts = table.columns.values()
    places = find_classes(labels, classes, table)
    if strange := [row for row, place in enumerate(places) if place == HIDDEN]:
        log.warning(
            f"{table.where(strange[0])}: no training row has the label "
            f"{labels[strange[0]]!r}. {len(strange)} such descriptions are not used."
        )
    pairs = zip(places, texts, strict=True)
    return {place: text for place, text in pairs if place != HIDDEN and not is_blank(text)}


def _read_descriptions(path: Path, classes: Sequence[str]) -> Table:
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
    labels = table.columns[label]
    texts = max(others, key=lambda cells: len(" ".join(map(str, cells))))
    table = dataclasses.replace(table, columns={"label": labels, "text": texts})
    # Only columns that go by their numbers can have a header among their rows.
    has_header = label.isdigit() and found[label][0] == HIDDEN and len(str(texts[0]).split()) <= 3
    return table.select(range(1, len(table))) if has_header else table
