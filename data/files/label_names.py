"""A text that describes each class: from its name, a `label_text` column, or a file."""

import dataclasses
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import regex

from ...errors import UserError
from ..examples import HIDDEN, Examples
from .headers import is_blank, is_number
from .label_cells import label_key, spelling
from .labels import UNKNOWN, find_classes
from .options import LABEL_NAMES, ReadOptions, folded
from .provenance import originals
from .tables import Table, read_table

log = logging.getLogger(__name__)

_LONGEST_NAME = 5  # Words. A longer description is a sentence already.
_NAME_COLUMNS = ("label_text", "label_name")
_LONGEST_HEAD = 3  # Words.
_LABEL_HEADS = LABEL_NAMES | {*_NAME_COLUMNS, "name", "names"}
_HEADS = _LABEL_HEADS | {"id", "code", "text", "description"}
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


def names_cells(path: Path) -> list[str]:
    """All that may be a label in such a file, before it is known which column holds those."""
    table = read_table(path, ReadOptions(header=False))
    keys = [name for name in table.columns if not name.isdigit() or len(table) == 1]
    cells = [*keys, *(str(cell) for name in table.columns for cell in table.sample(name))]
    return [cell for cell in cells if folded(cell) not in _HEADS]


def check_named(rows: Examples, classes: Iterable[int]) -> None:
    """Raises if one of `classes` has neither rows nor a name that says anything."""
    sizes = rows.sizes
    for own in classes:
        if not (sizes[own] or rows.schema.descriptions[own]):
            raise UserError(
                f"The class {rows.classes[own]!r} has no rows, and its name does not say what it "
                "is. Describe it in words among the label names, or leave it out."
            )


def _read_names(path: Path, classes: Sequence[str]) -> Mapping[int, Any]:
    table = _read_descriptions(path, classes)
    labels, texts = table.columns.values()
    pairs = zip(find_classes(labels, classes, table), texts, strict=True)
    return {place: text for place, text in pairs if place != HIDDEN and not is_blank(text)}


def _read_descriptions(path: Path, classes: Sequence[str]) -> Table:
    """Reads one or two columns, with or without a header, or a JSON object from label to text.

    The labels are in the column that has most of `classes`, or if there are none, the shortest.
    """
    table = read_table(path, ReadOptions(header=False))
    keyed = not classes or max(find_classes(list(table.columns), classes, table)) != HIDDEN
    if len(table) == 1 and path.suffix.lower() == ".json" and keyed:
        columns = {"label": list(table.columns), "text": [c[0] for c in table.columns.values()]}
        table = dataclasses.replace(table, columns=columns, lines=None)
    found = {name: find_classes(cells, classes, table) for name, cells in table.columns.items()}
    lengths = {name: len(" ".join(map(str, cells))) for name, cells in table.columns.items()}

    def merit(name: str) -> tuple[int, bool, int]:
        head = table.columns[name][0] if name.isdigit() else name
        return len(set(found[name]) - {HIDDEN}), folded(head) in LABEL_NAMES, -lengths[name]

    label = max(found, key=merit)
    if classes and max(found[label]) == HIDDEN:
        raise UserError(
            f"{path} must have a column of labels, such as {classes[0]!r}, and a column with a "
            "name or description for each."
        )
    text = max(lengths.keys() - {label}, key=lambda name: (lengths[name], name), default=label)
    labels, texts = table.columns[label], table.columns[text]
    table = dataclasses.replace(table, columns={"label": labels, "text": texts})
    # Only columns that go by their numbers can have a header among their rows.
    if label.isdigit() and _has_header(labels, texts, classes, table):
        return table.select(range(1, len(table)))
    return table


def _has_header(
    labels: Sequence[Any], texts: Sequence[Any], classes: Sequence[str], table: Table
) -> bool:
    """The first row may as well be a class that has no rows, so it has to stand out."""
    if find_classes(labels[:1], classes, table) != [HIDDEN]:
        return False
    numbers = [is_number(spelling(cell)) for cell in labels]
    words = [len(str(cell).split()) for cell in texts]
    if words[0] > _LONGEST_HEAD or numbers[0]:
        return False
    if folded(labels[0]) in _LABEL_HEADS or (len(labels) >= 3 and all(numbers[1:])):
        return True
    if labels is texts:
        likely = folded(labels[0]) in _HEADS
    else:
        heads = {folded(word) for cell in (labels[0], texts[0]) for word in str(cell).split()}
        others_have_rows = HIDDEN not in find_classes(labels[1:], classes, table)
        stands_out = len(labels) >= 3 and (others_have_rows or words[0] == 1 < min(words[1:]))
        likely = stands_out or bool(heads & _HEADS)
    if likely:
        log.warning(
            f"{table.source}: {labels[0]!r} is taken for a header. If it is a label, put a header "
            "such as 'label' above it."
        )
    return likely
