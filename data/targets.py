"""Turns labels that were given in Python into a probability for each row and class."""

import itertools
from collections.abc import Iterable, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import UserError, unknown
from .examples import HIDDEN, one_hot
from .files.labels import UNKNOWN, Labels, clean_labels, find_classes
from .files.options import ReadOptions
from .files.tables import Table


def read_labels(
    labels: Any, classes: int | Sequence[str] | None, rows: int, multi_label: bool = False
) -> tuple[np.ndarray, tuple[str, ...]]:
    """A probability for each row and class, and the classes' names if there are any."""
    count = classes if isinstance(classes, int | np.integer) else None
    names = () if classes is None or isinstance(classes, int | np.integer) else tuple(classes)
    if are_name_lists(labels):
        if not multi_label:
            raise UserError("Each row needs one label here, but these are lists of names.")
        labels, names = _named_lists(labels, names)
    elif not multi_label:
        values = _as_array(labels, rows)
        if values.ndim == 1 and values.dtype.kind not in "iuf":
            names, labels = _named_labels(np.asarray(labels, object).tolist(), names, range(rows))
    if names and count not in (None, len(names)):
        raise UserError(f"The labels name {len(names)} of {count} classes. Give all their names.")
    read = _as_indicators if multi_label else _as_probabilities
    return read(labels, len(names) or count, rows), names


def _named_labels(cells: list[Any], classes: tuple[str, ...], rows: Sequence[int]) -> Labels:
    """Names, each of one of the `rows`, are cleaned as a file's are. Here none may be missing."""
    if not cells:
        return Labels(classes, np.zeros(0, int))
    if classes:
        table = Table("The labels", {"label": cells}, first_row=0)
        places = find_classes(cells, classes, table, unknown=UNKNOWN)
        if UNKNOWN in places:
            raise unknown("class", str(cells[places.index(UNKNOWN)]), classes)
        found = Labels(classes, np.array(places, int))
    else:
        found = clean_labels(cells, ReadOptions(training=False), checked=False)
    if len(blank := np.flatnonzero(found.indices == HIDDEN)):
        raise UserError(
            f"Row {rows[blank[0]]} has no label: {cells[blank[0]]!r}. Leave out such rows, or if "
            "that is the name of a class, list it in `classes`."
        )
    return found


def _as_probabilities(labels: Any, classes: int | None, rows: int) -> np.ndarray:
    values = _as_array(labels, rows)
    if values.ndim == 1 and values.dtype.kind in "iu":
        classes = classes or int(values.max()) + 1
        if len(bad := np.flatnonzero((values < 0) | (values >= classes))):
            raise UserError(f"Row {bad[0]} has the label {values[bad[0]]}, not 0 to {classes - 1}.")
        return one_hot(values, classes)
    if values.ndim != 2 or values.dtype.kind not in "iuf" or classes not in (None, values.shape[1]):
        raise UserError("Labels are class numbers from 0, or rows with a probability a class.")
    if len(bad := np.flatnonzero((values < 0).any(1) | ~np.isclose(values.sum(1), 1, atol=1e-4))):
        raise UserError(
            f"The label of row {bad[0]}, {values[bad[0]]}, is not a distribution. For several "
            "labels a row, pass multi_label=True."
        )
    return values.astype(np.float32)


def are_name_lists(labels: Any) -> bool:
    """Whether the rows have lists of names, which means that a row may have several labels."""
    if hasattr(labels, "toarray") or getattr(labels, "ndim", 1) == 0:
        return False
    cells = np.asarray(labels) if getattr(labels, "ndim", 1) == 2 else labels
    if not isinstance(cells, Iterable):
        return False
    lists = [cell for cell in cells if _is_list(cell)]
    # An empty list tells nothing, unless all are.
    return bool(lists) and isinstance(next(itertools.chain.from_iterable(lists), ""), str)


def are_indicators(labels: Any) -> bool:
    """Whether they are rows of 0 and 1 that cannot be one-hot, since some have more 1s or none."""
    try:
        values = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels)
    except ValueError:
        return False
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        return False
    return bool(np.all((values == 0) | (values == 1)) and np.any(values.sum(axis=1) != 1))


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | Set) or getattr(cell, "ndim", 0) == 1


def _named_lists(labels: Any, classes: tuple[str, ...]) -> tuple[np.ndarray, tuple[str, ...]]:
    cells = list(np.asarray(labels) if getattr(labels, "ndim", 1) == 2 else labels)
    for row, cell in enumerate(cells):
        if not _is_list(cell) or not all(isinstance(name, str) for name in cell):
            raise UserError(
                f"Other rows have lists of names as labels, but row {row} has {cell!r}. A row to "
                "which no label applies has an empty list."
            )
    owners = [row for row, cell in enumerate(cells) for _ in cell]
    if not (owners or classes):
        raise UserError("No row has a label, so the names of the `classes` must be given.")
    found = _named_labels([str(name) for cell in cells for name in cell], classes, owners)
    indicators = np.zeros((len(cells), len(found.classes)), np.float32)
    indicators[owners, found.indices] = 1
    return indicators, found.classes


def _as_indicators(labels: Any, classes: int | None, rows: int) -> np.ndarray:
    values = _as_array(labels.toarray() if hasattr(labels, "toarray") else labels, rows)
    numbers = values.ndim == 2 and values.dtype.kind in "biuf"
    if not numbers or classes not in (None, values.shape[1]):
        raise UserError(
            "With several labels a row, each row needs a list of names, or a 0 or 1 for each of "
            f"the {classes or 'possible'} classes. The labels are {values.dtype}{values.shape}."
        )
    if len(bad := np.argwhere(~((values >= 0) & (values <= 1)))):
        row, place = bad[0]
        raise UserError(
            f"Row {row} has {values[row, place]} for class {place}, which is not from 0 to 1."
        )
    return values.astype(np.float32)


def _as_array(labels: ArrayLike, rows: int) -> np.ndarray:
    try:
        values = np.asarray(labels)
        if values.dtype == object and values.ndim == 1 and any(map(_is_list, values)):
            values = np.array(values.tolist())  # As a DataFrame's column of lists is.
    except ValueError as error:
        raise UserError(
            "The rows' labels differ in length. For several labels a row, give lists of names, or "
            "a 0 or 1 for every class with multi_label=True."
        ) from error
    if values.shape[:1] != (rows,):
        raise UserError(f"There are {rows} texts, but the labels have the shape {values.shape}.")
    return values
