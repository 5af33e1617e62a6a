"""Training rows whose classes no one table has to show: of several files, or with label names.

A file of them may have few labels or none, as at the start of labelling.
"""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..examples import HIDDEN, MULTI_LABEL, SINGLE_LABEL, Examples, Schema
from .candidates import label_candidates, named_labels
from .columns import find_text_columns
from .label_checks import check_classes, report_lone_rows
from .label_names import names_cells, other_labels
from .label_sets import with_classes
from .labelled import text_columns_like, training_rows
from .labels import find_classes, rows_by_class
from .marked import Marked, read_entities
from .options import ReadOptions
from .provenance import is_augmented, without_provenance
from .tables import Table

log = logging.getLogger(__name__)


def joined_rows(
    tables: Sequence[Table], options: ReadOptions, names: Path | None, renames: Mapping[str, str]
) -> Examples | None:
    """Each table's labels may be in a form of its own. The rows' positions count through them all.

    None for one table that marks entities, to which names add nothing.
    """
    parts: list[Examples] = []
    known = names_cells(names) if names else []
    for table in tables if len(tables) > 1 else ():
        known += [str(cell) for name in named_labels(table, ()) for cell in table.sample(name)]
    for table in tables:
        marked = read_entities(without_provenance(table), options)
        if len(tables) == 1 and marked.form:
            return None
        if len(tables) > 1 and (marked.form or is_augmented(table)):
            raise UserError(
                f"{table.source} {'marks entities' if marked.form else 'is augmented'}, and cannot "
                "be joined to other files here. Put all rows in one file."
            )
        parts.append(training_rows(_like(marked, parts, known), renames, whole=False).examples)

    labelled = [part for part in parts if part.labelled.any()] or parts
    schema = max(labelled, key=lambda part: part.schema.multi_label).schema
    found = [name for part in parts for name in part.classes]
    unseen = other_labels(names, found) if names else []
    classes = (*rows_by_class(found, tables[0], options), *unseen)
    rows = _concatenated(parts, dataclasses.replace(schema, classes=classes))
    _check(rows, tables, options, names, unseen)
    return rows


def _like(marked: Marked, before: Sequence[Examples], known: Sequence[str]) -> Marked:
    """To be read as the tables `before` it were. If it has no labels, it gains empty ones.

    `known` are the labels that the names or any table's column of labels show.
    """
    table, options = marked.plain, marked.options
    if before:
        assert before[0].schema.columns
        texts = text_columns_like(table, before[0].schema.columns.texts, options)
    else:
        texts = find_text_columns(table, options)
    options = dataclasses.replace(options, text_column=texts[0], pair_column=[*texts, None][1])
    for schema in (part.schema for part in before if part.labelled.any()):
        assert schema.columns and schema.columns.label
        if schema.multi_label:
            options = dataclasses.replace(options, multi_label=True)
        column = table.find(schema.columns.label)
        if column and not (options.label_column or schema.label_form or column.isdigit()):
            options = dataclasses.replace(options, label_column=column)
    known = [*known, *(name for part in before for name in part.classes)]
    if not _has_labels(table, texts, options, known):
        table = dataclasses.replace(table, columns={**table.columns, "label": [None] * len(table)})
        options = dataclasses.replace(options, label_column="label")
    return marked._replace(plain=table, options=options)


def _has_labels(
    table: Table, texts: Sequence[str], options: ReadOptions, known: Sequence[str]
) -> bool:
    """Beside texts that are to be labelled, a column such as a date is not taken for the labels."""
    if len(table.columns) == len(texts) and not table.nested:
        return False
    if options.label_column or named_labels(table, texts):
        return True
    others = [name for name in label_candidates(table, texts) if name != "prediction"]
    if not (known and others):
        return bool(others)
    cells = [*others, *(str(cell) for name in others for cell in table.sample(name))]
    if max(find_classes(cells, known, table)) != HIDDEN:
        return True
    log.warning(
        f"{table.source} is read as unlabelled, since {others[0]!r} has none of the known labels. "
        "If that column holds labels, call it 'label'."
    )
    return False


def _concatenated(parts: Sequence[Examples], schema: Schema) -> Examples:
    starts = np.cumsum([0, *(part.source_rows for part in parts)])
    alike = [with_classes(_for_task(part, schema), schema.classes) for part in parts]
    return Examples(
        [text for part in parts for text in part.texts],
        np.concatenate([part.labels for part in alike]),
        schema,
        np.concatenate([part.positions + at for part, at in zip(parts, starts, strict=False)]),
        int(starts[-1]),
        parts[0].path if len(parts) == 1 else None,
    )


def _for_task(rows: Examples, schema: Schema) -> Examples:
    """Rows that have one label each, or none, may be among rows that have several."""
    if rows.schema.multi_label == schema.multi_label:
        return rows
    if schema.multi_label:
        labels = np.where(rows.labelled[:, None], rows.strata, HIDDEN).astype(np.int8)
    else:
        labels = np.full(len(rows), HIDDEN, np.int32)
    task = MULTI_LABEL if schema.multi_label else SINGLE_LABEL
    own = dataclasses.replace(rows.schema, task_name=task)
    return dataclasses.replace(rows, labels=labels, schema=own)


def _check(
    rows: Examples,
    tables: Sequence[Table],
    options: ReadOptions,
    names: Path | None,
    unseen: Sequence[str],
) -> None:
    """Labels that the names vouch for are classes, however few rows each has."""
    assert rows.schema.columns
    places = [table.where(row) for table in tables for row in range(len(table))]
    sources = " and ".join(table.source for table in tables)
    whole = Table(sources, {}, places=places)
    members = zip(rows.classes, rows.strata.T, strict=True)
    by_class = {name: rows.positions[own].tolist() for name, own in members if own.any()}
    if not unseen:
        check_classes(by_class, whole, rows.schema.columns.label, options)
    elif len(rows.classes) < 2:
        raise UserError(
            f"{names} names only {unseen[0]!r}, and training needs two classes or more."
        )
    elif by_class:
        listed = ", ".join(map(repr, unseen[:5])) + (", ..." if unseen[5:] else "")
        log.warning(f"{len(unseen)} labels of {names} have no training row: {listed}.")
    if not rows.schema.multi_label:
        vouched = find_classes(list(by_class), names_cells(names) if names else [], whole)
        pairs = zip(by_class.items(), vouched, strict=True)
        report_lone_rows(dict(item for item, place in pairs if place == HIDDEN), whole)
