"""From the tables of a dataset's splits to labelled rows."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import UserError
from ..entities import types_of
from ..examples import (
    HIDDEN,
    MULTI_LABEL,
    NO_CLASSES,
    SINGLE_LABEL,
    Columns,
    Examples,
    LabelForm,
    Schema,
    Text,
)
from .annotations import VERDICT
from .candidates import label_candidates, may_have_labels, named_labels
from .columns import find_text_columns, texts_of
from .forms import Annotations
from .label_cells import label_names, labels_in
from .label_checks import check_classes, check_texts, report_lone_rows
from .label_columns import LabelColumns, find_label_columns, label_columns_like
from .label_reading import read_labels
from .label_sets import indicators, rows_by_label
from .labels import UNKNOWN, class_indices, class_places, rows_by_class
from .marked import Marked, plain_rows, read_entities
from .options import ReadOptions
from .tables import Table
from .yes_no import yes_no_columns

log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """A table's rows, and how it holds their labels and their entities, if it has any."""

    examples: Examples
    annotations: Annotations | None
    marked: Marked


def label_splits(
    tables: Mapping[str, Table],
    options: ReadOptions,
    *,
    renames: Mapping[str, str],
    train: Examples | None = None,
) -> dict[str, Examples]:
    """The rows of every split, with the task and the classes of the training split.

    Rows that an annotator rejected or skipped are left out. `positions` says which are there.

    Args:
        tables: By split; "train" must be among them.
        renames: New names for labels, where a source has its own.
        train: The training rows, if they have been read.
    """
    if train is None:
        marked = read_entities(tables["train"], options)
        train = (_entity_rows if marked.form else training_rows)(marked, renames).examples

    def like_train(split: str) -> Examples:
        if train.entities is not None:
            own = read_entities(tables[split], options, expected=True)
            return _entity_rows_like(own, train.schema, renames)
        own = plain_rows(tables[split], options)
        return _rows_like(own.plain, train.schema, split, own.options, renames)

    return {split: train if split == "train" else like_train(split) for split in tables}


def label_table(table: Table, options: ReadOptions) -> Labelled:
    """The rows of one table. If it has nothing but text and ids, they count as one class."""
    marked = read_entities(table, options)
    if marked.form:
        return _entity_rows(marked, {})
    texts = find_text_columns(marked.plain, marked.options)
    if marked.options.label_column or may_have_labels(marked.plain, texts):
        return training_rows(marked, {})
    return Labelled(_one_class(marked), None, marked)


def _one_class(marked: Marked) -> Examples:
    table, names = marked.plain, find_text_columns(marked.plain, marked.options)
    rows = texts_of(table, names, ", no labels")
    labels, positions = np.zeros(len(table), np.int32), np.arange(len(table))
    schema = Schema(NO_CLASSES, len(names), columns=Columns(names, None))
    return Examples(rows, labels, schema, positions, len(table), table.path)


def _entity_rows(marked: Marked, renames: Mapping[str, str]) -> Labelled:
    """A row has one intent unless a cell lists several, whatever signs its name may have."""
    table, options = marked.plain, marked.options
    if not (columns := _intent_columns(marked)):
        return Labelled(_with_entities(_one_class(marked), marked), None, marked)
    if options.multi_label is None:
        cells = table.cells(columns.names[0])
        several = bool(columns.names[1:]) or any(labels_in(cell)[1:] for cell in cells)
        if not columns.yes_no and columns.names[0] in table.columns:
            options = dataclasses.replace(options, multi_label=several)
    rows, annotations, _ = training_rows(marked._replace(options=options), renames)
    if rows.schema.multi_label and options.training:
        raise UserError(
            f"{table.source} has entities and several labels a row, but a tagger learns one intent "
            f"a row. To learn the labels alone, set {options.label_setting('entities', False)}."
        )
    return Labelled(_with_entities(rows, marked), annotations, marked)


def _intent_columns(marked: Marked) -> LabelColumns | None:
    """Beside entities, only a column that is named as labels are is taken for the intents."""
    table, options = marked.plain, marked.options
    texts = find_text_columns(table, options)
    named = [name for name in named_labels(table, texts) if name != VERDICT and table.sample(name)]
    if not (named or options.label_column or options.multi_label):
        return None
    return find_label_columns(table, texts, options)


def _entity_rows_like(marked: Marked, schema: Schema, renames: Mapping[str, str]) -> Examples:
    """The rows of a dev or test split, whose new intents and types follow those of `schema`."""
    table, options = marked.plain, dataclasses.replace(marked.options, multi_label=False)
    has_intents = schema.classes != NO_CLASSES
    if not (has_intents and (columns := _intent_columns(marked._replace(options=options)))):
        if has_intents and marked.form:
            log.warning(f"{table.source} has no intents, so only its entities are scored.")
        return _with_entities(_one_class(marked), marked, schema.entity_types)
    names = find_text_columns(table, options)
    texts = texts_of(table, names, _note(columns))
    read = _read(table, columns, names, options, renames, schema)
    schema = dataclasses.replace(schema, classes=_with_unknown(read.cells, schema, table, options))
    rows = _examples(table, texts, read, schema, options)
    return _with_entities(rows, marked, schema.entity_types)


def _with_unknown(
    names: Sequence[str], schema: Schema, table: Table, options: ReadOptions
) -> tuple[str, ...]:
    """The classes of `schema`, and then those of the `names` that are none of them."""
    places = class_places(names, schema.classes, options, UNKNOWN)
    unknown = [name for name, place in zip(names, places, strict=True) if place == UNKNOWN]
    return (*schema.classes, *rows_by_class(unknown, table, options))


def _with_entities(rows: Examples, marked: Marked, known: Sequence[str] = ()) -> Examples:
    """A row that nobody has annotated is unlabelled."""
    rows = rows.select(np.flatnonzero(~np.isin(rows.positions, marked.left_out)))
    everyones = marked.entities
    entities = [everyones[row] for row in rows.positions]
    rows.labels[[own is None for own in entities]] = HIDDEN
    types = tuple(dict.fromkeys([*known, *types_of(entities)]))
    schema = dataclasses.replace(rows.schema, entity_types=types, tokenised=marked.tokenised)
    return dataclasses.replace(rows, schema=schema, entities=[own or () for own in entities])


def training_rows(marked: Marked, renames: Mapping[str, str], whole: bool = True) -> Labelled:
    """Unless these rows are the `whole` source of the classes, the caller checks those."""
    table, options = marked.plain, marked.options
    if marked.form:  # A tagger has something to learn even from a single intent.
        options = dataclasses.replace(options, training=False)
    text_columns = find_text_columns(table, options)
    columns = find_label_columns(table, text_columns, options)
    used = {table.locate(name)[0] for name in (*text_columns, *columns.names)}
    if unused := [name for name in table.columns if name not in used]:
        log.info(f"{table.source}: these columns are not used: {_listing(unused)}.")
    is_empty = not (whole or any(map(table.sample, columns.names)))
    texts = texts_of(table, text_columns, _note(None if is_empty else columns))
    read = _read(table, columns, text_columns, options, renames)
    if read.multi_label:
        rows = rows_by_label(read.cells, table, options)
    else:
        rows = rows_by_class(read.cells, table, options)
    if whole:
        check_classes(rows, table, columns.names[0], options)
    if read.multi_label:
        log.info(f"{table.source}: a row can have several of the {len(rows)} labels.")
        if rows and not any(own[1:] for own in read.cells if own):
            remedy = options.label_setting("label_separator", "TEXT")
            log.warning(f"No row has several labels. If cells join them, set {remedy}.")
    else:
        check_texts(rows, texts, table, options)
        if whole:
            report_lone_rows(rows, table)
    schema = Schema(
        classes=tuple(rows),
        texts=len(text_columns),
        task_name=MULTI_LABEL if read.multi_label else SINGLE_LABEL,
        columns=Columns(text_columns, columns.names[0]),
        hidden_label=options.hidden_label,
        label_form=read.form.layout if read.multi_label or columns.yes_no else None,
    )
    return Labelled(_examples(table, texts, read, schema, options), read, marked)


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
