"""From the tables of a dataset's splits to labelled rows."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import UserError
from ..examples import HIDDEN, MULTI_LABEL, SINGLE_LABEL, Columns, Examples, LabelForm, Schema, Text
from .candidates import label_candidates, may_have_labels
from .columns import find_text_columns, texts_of
from .forms import Annotations
from .label_cells import label_names
from .label_checks import check_classes, check_texts, report_lone_rows
from .label_columns import LabelColumns, find_label_columns, label_columns_like
from .label_reading import read_labels
from .label_sets import indicators, rows_by_label
from .labels import class_indices, rows_by_class
from .options import ReadOptions
from .tables import Table
from .yes_no import yes_no_columns

log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """A table's rows, and how it holds their labels, if it has any."""

    examples: Examples
    annotations: Annotations | None


def label_splits(
    tables: Mapping[str, Table], options: ReadOptions, *, renames: Mapping[str, str]
) -> dict[str, Examples]:
    """The rows of every split, with the task and the classes of the training split.

    Rows that an annotator rejected or skipped are left out. `positions` says which are there.

    Args:
        tables: By split; "train" must be among them.
        renames: New names for labels, where a source has its own.
    """
    train = _training_rows(tables["train"], options, renames).examples
    return {
        split: train
        if split == "train"
        else _rows_like(table, train.schema, split, options, renames)
        for split, table in tables.items()
    }


def label_table(table: Table, options: ReadOptions) -> Labelled:
    """The rows of one table. If it has nothing but text and ids, they count as one class."""
    texts = find_text_columns(table, options)
    if options.label_column or may_have_labels(table, texts):
        return _training_rows(table, options, {})
    rows = texts_of(table, texts, ", no labels")
    labels, positions = np.zeros(len(table), np.int32), np.arange(len(table))
    schema = Schema(("text",), len(texts), columns=Columns(texts, None))
    return Labelled(Examples(rows, labels, schema, positions, len(table), table.path), None)


def _training_rows(table: Table, options: ReadOptions, renames: Mapping[str, str]) -> Labelled:
    text_columns = find_text_columns(table, options)
    columns = find_label_columns(table, text_columns, options)
    used = {table.locate(name)[0] for name in (*text_columns, *columns.names)}
    if unused := [name for name in table.columns if name not in used]:
        log.info(f"{table.source}: these columns are not used: {_listing(unused)}.")
    texts = texts_of(table, text_columns, _note(columns))
    read = _read(table, columns, text_columns, options, renames)
    if read.multi_label:
        rows = rows_by_label(read.cells, table, options)
        check_classes(rows, table, columns.names[0], options)
        log.info(f"{table.source}: a row can have several of the {len(rows)} labels.")
        if not any(own[1:] for own in read.cells if own):
            remedy = options.label_setting("label_separator", "TEXT")
            log.warning(f"No row has several labels. If cells join them, set {remedy}.")
    else:
        rows = rows_by_class(read.cells, table, options)
        check_classes(rows, table, columns.names[0], options)
        check_texts(rows, texts, table, options)
        report_lone_rows(rows, table)
    schema = Schema(
        classes=tuple(rows),
        texts=len(text_columns),
        task_name=MULTI_LABEL if read.multi_label else SINGLE_LABEL,
        columns=Columns(text_columns, columns.names[0]),
        hidden_label=options.hidden_label,
        label_form=read.form.layout if read.multi_label or columns.yes_no else None,
    )
    return Labelled(_examples(table, texts, read, schema, options), read)


def _rows_like(
    table: Table, schema: Schema, split: str, options: ReadOptions, renames: Mapping[str, str]
) -> Examples:
    """The rows of a dev or test split, where the training rows have `schema`."""
    assert schema.columns and schema.columns.label
    options = dataclasses.replace(options, multi_label=schema.multi_label)
    text_columns, columns = text_columns_like(table, schema.columns.texts, options), None
    if _own_names(table, schema.columns.texts):
        like = schema.label_form or LabelForm((schema.columns.label,))
        columns = label_columns_like(table, text_columns, like)
    if columns and columns.yes_no and not options.label_column:  # It may have more labels.
        more = set(yes_no_columns(table, text_columns)) & {*label_candidates(table, text_columns)}
        columns = columns._replace(names=[*columns.names, *sorted(more - set(columns.names))])
    if columns is None and (split != "test" or may_have_labels(table, text_columns)):
        columns = find_label_columns(table, text_columns, options)
    texts = texts_of(table, text_columns, _note(columns))
    if columns is None:
        shape = (len(table), len(schema.classes)) if schema.multi_label else len(table)
        labels = np.full(shape, HIDDEN, np.int8 if schema.multi_label else np.int32)
        return Examples(texts, labels, schema, np.arange(len(table)), len(table), table.path)
    read = _read(table, columns, text_columns, options, renames, schema)
    return _examples(table, texts, read, schema, options)


def _examples(
    table: Table, texts: Sequence[Text], read: Annotations, schema: Schema, options: ReadOptions
) -> Examples:
    if schema.multi_label:
        classes, labels = indicators(read.cells, schema.classes, table, options)
        schema = dataclasses.replace(schema, classes=classes)
    else:
        labels = class_indices(read.cells, schema.classes, table, options)
    rows = Examples(texts, labels, schema, np.arange(len(table)), len(table), table.path)
    return rows.select(np.setdiff1d(rows.positions, read.left_out))


def _read(
    table: Table,
    columns: LabelColumns,
    texts: Sequence[str],
    options: ReadOptions,
    renames: Mapping[str, str],
    like: Schema | None = None,
) -> Annotations:
    """With one label a row, each cell is that label's name."""
    read = read_labels(table, columns, texts, options, like)
    if read.multi_label:
        return read
    return read._replace(cells=[renames.get(name, name) for name in label_names(read.cells, table)])


def _note(columns: LabelColumns | None) -> str:
    return f", label in {_listing([*map(repr, columns.names)])}" if columns else ", no labels"


def _listing(names: Sequence[str]) -> str:
    return ", ".join([*names[:30], "..."] if names[30:] else names)


def text_columns_like(
    table: Table, texts: tuple[str, ...], options: ReadOptions
) -> tuple[str, ...]:
    """The columns of another table that answer to the training split's `texts`."""
    if own := _own_names(table, texts):
        return own
    found = find_text_columns(table, dataclasses.replace(options, label_column=None))
    if len(found) != len(texts):
        raise UserError(
            f"{table.source} has {len(found)} text columns but the training data has {len(texts)}. "
            "Give all splits the same columns."
        )
    return found


def _own_names(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """The table's spelling of `names`, if it has them all. A column's number is no name."""
    found = [own for name in names if not name.isdigit() and (own := table.find(name))]
    return tuple(found) if len(found) == len(names) else ()
