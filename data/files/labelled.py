"""From the tables of a dataset's splits to labelled rows."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from ...errors import UserError
from ..examples import MULTI_LABEL, SINGLE_LABEL, Columns, Examples, Schema
from .annotations import read_annotations
from .candidates import may_have_labels
from .columns import find_label_column, find_text_columns, texts_of
from .label_cells import label_names, labels_in
from .label_checks import check_classes, check_texts, report_lone_rows
from .label_sets import indicators, label_set, rows_by_label
from .labels import Labels, class_indices, rows_by_class
from .options import ReadOptions
from .tables import Table

log = logging.getLogger(__name__)


def label_splits(
    tables: Mapping[str, Table], options: ReadOptions, *, renames: Mapping[str, str]
) -> dict[str, Examples]:
    """The rows of every split, with the classes of the training split.

    Rows that an annotator rejected or skipped are left out. `positions` says which are there.

    Args:
        tables: By split; "train" must be among them.
        renames: New names for labels, where a source has its own.
    """
    train = tables["train"]
    text_columns = find_text_columns(train, options)
    label_column = find_label_column(train, options, text_columns)
    used = {train.locate(name)[0] for name in (*text_columns, label_column)}
    if unused := [name for name in train.columns if name not in used]:
        listed = ", ".join([*unused[:30], "..."] if unused[30:] else unused)
        log.info(f"{train.source}: these columns are not used: {listed}.")
    texts, cells, kept = {}, {}, {}
    for split, table in tables.items():
        own_texts, own_label = _columns_like(table, text_columns, label_column, options, split)
        note = ", no labels" if own_label is None else f", label in {own_label!r}"
        texts[split], kept[split] = texts_of(table, own_texts, note), np.arange(len(table))
        cells[split] = [None] * len(table)
        if own_label is not None:
            cells[split], left_out = read_annotations(table, own_label, own_texts)
            kept[split] = np.setdiff1d(kept[split], left_out)

    if any(len(labels_in(cell)) > 1 for cell in cells["train"]):
        task, sets = MULTI_LABEL, {split: list(map(label_set, own)) for split, own in cells.items()}
        rows = rows_by_label(sets["train"], train, options)
        check_classes(rows, train, label_column, options)
        labels = {
            split: indicators(sets[split], tuple(rows), tables[split], options) for split in tables
        }
    else:
        task, names = (
            SINGLE_LABEL,
            {
                split: [renames.get(name, name) for name in label_names(cells[split], table)]
                for split, table in tables.items()
            },
        )
        rows = rows_by_class(names["train"], train, options)
        check_classes(rows, train, label_column, options)
        check_texts(rows, texts["train"], train, options)
        report_lone_rows(rows, train)
        labels = {
            split: Labels(tuple(rows), class_indices(names[split], tuple(rows), table, options))
            for split, table in tables.items()
        }
    columns = Columns(text_columns, label_column)
    schema = Schema((), len(text_columns), task, columns=columns, hidden_label=options.hidden_label)
    return {
        split: Examples(
            texts=texts[split],
            labels=labels[split].indices,
            schema=dataclasses.replace(schema, classes=labels[split].classes),
            positions=np.arange(len(table)),
            source_rows=len(table),
            path=table.path,
        ).select(kept[split])
        for split, table in tables.items()
    }


def label_table(table: Table, options: ReadOptions) -> Examples:
    """The rows of one table. If it has nothing but text and ids, they count as one class."""
    texts = find_text_columns(table, options)
    if options.label_column or may_have_labels(table, texts):
        return label_splits({"train": table}, options, renames={})["train"]
    rows = texts_of(table, texts, ", no labels")
    labels, positions = np.zeros(len(table), np.int32), np.arange(len(table))
    schema = Schema(("text",), len(texts), columns=Columns(texts, None))
    return Examples(rows, labels, schema, positions, len(table), table.path)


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


def _columns_like(
    table: Table, texts: tuple[str, ...], label: str, options: ReadOptions, split: str
) -> tuple[tuple[str, ...], str | None]:
    """The columns of a split that answer to those of the training split."""
    found = text_columns_like(table, texts, options)
    if _own_names(table, texts) and (own := table.find(label)):
        return found, own
    if split == "test" and not may_have_labels(table, found):
        return found, None
    return found, find_label_column(table, options, found)
