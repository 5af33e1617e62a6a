"""Reads scikit-learn's arguments: texts, labels and weights, as lists, arrays or Series."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from ...errors import UserError
from ..corpus import as_rows
from ..entities import types_of
from ..examples import HIDDEN, MULTI_LABEL, NO_CLASSES, Columns, Examples, LabelForm, Schema, Text
from .frames import label_list
from .label_cells import spelling
from .label_names import as_sentence, check_named
from .label_sets import clean_label_sets, find_label_sets
from .labels import UNKNOWN, clean_labels, find_classes
from .options import ReadOptions
from .tables import Table
from .to_tag import read_listed

log = logging.getLogger(__name__)

_LISTS = list | tuple | set | frozenset
_ONE_KIND = "Give labels that are all strings, or all numbers."


def labelled_rows(
    texts: Any,
    labels: Any,
    unlabelled: Any,
    sample_weight: Any,
    options: ReadOptions,
    named: Collection[Any] = (),
) -> Examples:
    """The classes are in the order of the labels that they stand for, as scikit-learn has them.

    Args:
        named: Labels that are classes even if no row has them.
    """
    if labels is None and not named:
        raise UserError("A classifier requires y to be passed, but the target y is None.")
    rows = text_rows(texts)
    if not rows and named:
        raise UserError("There are no texts. Give some, with labels or without.")
    labels = [None] * len(rows) if labels is None else labels
    numbers, schema = _read_labels(labels, len(rows), options, label_list(list(named)))
    schema = dataclasses.replace(
        schema,
        texts=len(rows[0]),
        columns=_columns(texts, labels),
        hidden_label=options.hidden_label,
    )
    examples = Examples(rows, numbers, schema, np.arange(len(rows)), len(rows))
    weights, known = read_weights(sample_weight, len(rows)), examples.labelled
    pool = list(itertools.compress(rows, ~known & (weights > 0)))
    pool += [] if unlabelled is None else text_rows(unlabelled)
    if pool and len(pool[-1]) != len(rows[0]):
        raise UserError("Either the labelled and the unlabelled rows are both pairs, or neither.")
    examples = dataclasses.replace(examples, unlabelled=pool).select(np.flatnonzero(known))
    return _weighted(examples, weights[known], checked=bool(examples.sizes.all()) or not named)


def tagged_rows(texts: Any, entities: Any, intents: Any, options: ReadOptions) -> Examples:
    """From texts with their entities, or from tokens with their tags."""
    if entities is None:
        raise UserError("A tagger requires y to be passed, but the target y is None.")
    rows, marked, tokenised = read_listed(texts, entities, options.tags)
    assert marked is not None
    numbers, schema = np.zeros(len(rows), int), Schema(NO_CLASSES)
    if intents is not None:
        numbers, schema = _read_labels(intents, len(rows), options)
        if np.any(numbers == HIDDEN):
            raise UserError(f"Give an intent for each of the {len(rows)} rows, or for none.")
    schema = dataclasses.replace(schema, entity_types=tuple(types_of(marked)), tokenised=tokenised)
    return Examples(rows, numbers, schema, np.arange(len(rows)), len(rows), entities=marked)


def true_labels(labels: Any, schema: Schema, options: ReadOptions) -> np.ndarray:
    """Labels to score against, as `Examples.labels` has them. Unknown ones are never predicted."""
    if not schema.multi_label:
        return np.array(places_of(label_list(labels), schema.classes, options))
    is_table = len(getattr(labels, "shape", ())) == 2
    fitted_on_a_matrix = bool(schema.label_form and schema.label_form.marks)
    if not (is_table or fitted_on_a_matrix) or (matrix := _indicator_matrix(labels)) is None:
        return find_label_sets(label_list(labels), schema.classes, options).indices
    if hasattr(labels, "columns") and {*schema.classes} == {*map(str, labels.columns)}:
        return matrix[:, [[*map(str, labels.columns)].index(name) for name in schema.classes]]
    if matrix.shape[1] != len(schema.classes):
        raise UserError(f"y has {matrix.shape[1]} columns, and the model {len(schema.classes)}.")
    return matrix


def _read_labels(
    labels: Any, rows: int, options: ReadOptions, named: Sequence[Any] = ()
) -> tuple[np.ndarray, Schema]:
    """From a label for each row, a list of labels for each, or an indicator matrix."""
    matrix = _indicator_matrix(labels)
    cells = label_list(labels) if matrix is None else []
    if (count := len(cells if matrix is None else matrix)) != rows:
        raise UserError(f"There are {rows} texts, but {count} labels.")
    if matrix is not None:
        values = tuple(getattr(labels, "columns", range(matrix.shape[1])))
        classes = tuple(map(str, values))
        form = LabelForm(classes, marks=(0, 1))
        return matrix, Schema(classes, task_name=MULTI_LABEL, labels=values, label_form=form)
    if not any(isinstance(cell, _LISTS) for cell in cells):
        cells += (unseen := _unseen(named, cells, options))
        names, numbers = clean_labels(cells, options, checked=not unseen)
        if len(names) < 2 and unseen:
            raise UserError(f"Training needs two classes or more, and there is only {names[0]!r}.")
        usual, order = np.unique(_usual_values(cells, numbers), return_index=True)
        classes = tuple(names[number] for number in order)
        numbers = np.where(numbers == HIDDEN, HIDDEN, np.argsort(order)[numbers])
        return numbers[:rows], Schema(classes, labels=tuple(usual.tolist()))
    each = label_list(
        label for cell in cells for label in (cell if isinstance(cell, _LISTS) else [cell])
    )
    each += (unseen := _unseen(named, each, options))
    names, matrix = clean_label_sets([*cells, unseen], options)
    places = np.array(places_of(each, names, options))
    usual, order = np.unique(_usual_values(each, places), return_index=True)
    classes = tuple(names[number] for number in order)
    schema = Schema(classes, task_name=MULTI_LABEL, labels=tuple(usual.tolist()))
    return matrix[:rows, order], schema


def _unseen(named: Sequence[Any], labels: Sequence[Any], options: ReadOptions) -> list[Any]:
    """Those of the `named` labels that are none of `labels`."""
    if not named:
        return []
    places = places_of([*named], [*{spelling(label) for label in labels} - {""}], options)
    unseen = [label for label, place in zip(named, places, strict=True) if place == UNKNOWN]
    if unseen and any(map(spelling, labels)):
        log.warning(f"No training row has the labels {unseen}, so only their names are known.")
    return unseen


def _indicator_matrix(labels: Any) -> Int[np.ndarray, "row class"] | None:
    """None if the labels are of another form. A row of NaN or of -1 is unlabelled."""
    cells = labels.toarray() if hasattr(labels, "toarray") else labels
    is_table = len(getattr(cells, "shape", ())) == 2
    if not is_table:
        cells = label_list(labels) if isinstance(labels, Collection) else []
        width = max((len(cell) for cell in cells if isinstance(cell, list | tuple)), default=0)
        cells = [[None] * width if cell is None or cell != cell else cell for cell in cells]
        if not all(isinstance(cell, list | tuple) for cell in cells):
            return None
    matrix = _as_numbers(cells)
    if matrix is not None and matrix.ndim == 2 and matrix.shape[1] > 1:
        unlabelled = np.all(np.isnan(matrix) | (matrix == HIDDEN), axis=1, keepdims=True)
        if np.all((matrix == 0) | (matrix == 1) | unlabelled):
            return np.where(unlabelled, HIDDEN, matrix).astype(np.int8)
    if is_table:
        raise UserError(
            "A y with several columns must hold 0 or 1 for each row and label, or NaN throughout "
            "an unlabelled row. Otherwise give a label, or a list of labels, for each row."
        )
    return None


def _as_numbers(cells: Any) -> np.ndarray | None:
    try:
        array = np.array(cells)
        return None if array.dtype.kind in "US" else array.astype(np.float32)
    except (TypeError, ValueError):  # Its rows differ in length, or hold names.
        return None


def with_class_weights(rows: Examples, weights: Mapping[Any, float]) -> Examples:
    """Multiplies each row's weight by that of its label, which is 1 if it is not given."""
    if rows.schema.multi_label:
        raise UserError("class_weights is for one label a row. With several, use sample_weight.")
    places = places_of(label_list(list(weights)), rows.classes, ReadOptions())
    strange = [label for label, place in zip(weights, places, strict=True) if place < 0]
    # As in scikit-learn, this is no mistake if all classes are named: a fold may lack a rare one.
    if strange and len(places) - len(strange) < len(rows.classes):
        raise UserError(f"class_weights names {strange[0]!r}, which is no training row's label.")
    given = dict(zip(places, read_weights(list(weights.values()), len(places)), strict=True))
    factors = np.array([given.get(place, 1) for place in range(len(rows.classes))], np.float32)
    return _weighted(rows, rows.weights * factors[rows.labels], checked=bool(rows.sizes.all()))


def with_label_names(rows: Examples, names: Mapping[Any, str]) -> Examples:
    places = places_of(label_list(list(names)), rows.classes, ReadOptions())
    if strange := [label for label, place in zip(names, places, strict=True) if place < 0]:
        log.warning(f"No training row has the labels {strange}, so their names are not used.")
    given = dict(zip(places, names.values(), strict=True))
    # A class whose rows all have a weight of 0 is not to be learnt from its label either.
    labels = [own if size else "" for own, size in zip(rows.classes, rows.sizes, strict=True)]
    rows = rows.described([as_sentence(str(given.get(i, own))) for i, own in enumerate(labels)])
    if not rows.schema.multi_label:
        check_named(rows, [place for place in places if place >= 0])
    return rows


def text_rows(texts: Any) -> list[Text]:
    if isinstance(texts, str | Mapping) or not isinstance(texts, Iterable):
        raise UserError(f"Give a list or a Series of texts, not {type(texts).__name__}.")
    cells = np.asarray(texts, object).tolist() if hasattr(texts, "shape") else list(texts)
    return as_rows(cells) if cells else []


def places_of(labels: list[Any], classes: Sequence[str], options: ReadOptions) -> list[int]:
    """Each label's place among `classes`, or else `HIDDEN` or `UNKNOWN`."""
    table = Table("The labels", {"label": labels}, first_row=0)
    return find_classes(labels, classes, table, options, unknown=UNKNOWN)


def read_weights(weights: Any, count: int) -> Float[np.ndarray, " row"]:
    """So many numbers from 0 up. None stands for ones, and a single number for itself."""
    try:
        found = np.array(1 if weights is None else weights, np.float32)
    except (TypeError, ValueError) as error:
        raise UserError(f"Weights must be numbers: {error}.") from error
    if found.shape not in ((), (count,)):
        raise UserError(f"There are {count} rows, but the weights have the shape {found.shape}.")
    if not np.all(np.isfinite(found) & (found >= 0)):
        raise UserError("Weights must be finite, and not negative.")
    return np.full(count, found)


def _weighted(rows: Examples, weights: Float[np.ndarray, " row"], checked: bool) -> Examples:
    kept = np.flatnonzero(weights)
    if checked and np.count_nonzero(rows.select(kept).sizes) < 2:
        raise UserError("Training needs rows of two or more classes whose weights are above zero.")
    counted = None if np.all(weights[kept] == 1) else weights
    return dataclasses.replace(rows, sample_weight=counted).select(kept)


def _usual_values(cells: list[Any], numbers: np.ndarray) -> list[Any]:
    """Each class as it was most often given, so that `predict` returns the caller's own labels."""
    counts = [collections.Counter[Any]() for _ in range(numbers.max() + 1)]
    for cell, number in zip(cells, numbers.tolist(), strict=True):
        if number >= 0:
            if not np.isscalar(cell):
                raise UserError(_ONE_KIND)
            counts[number][cell] += 1
    values = [max(own, key=lambda cell: (own[cell], -len(str(cell)))) for own in counts]
    if len({isinstance(value, str) for value in values}) > 1:
        raise UserError(_ONE_KIND)
    return values


def _columns(texts: Any, labels: Any) -> Columns | None:
    """The names of a Series or of a DataFrame's columns, for `launch.py predict` to look for."""
    names = tuple(getattr(texts, "columns", [getattr(texts, "name", None)]))
    if not all(isinstance(name, str) for name in names):
        return None
    label = getattr(labels, "name", None)
    return Columns(names, label if isinstance(label, str) else None)
