"""`launch.py predict`: labels the rows of a file with a finished run's classifier."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from ...data import Examples
from ...data.examples import HIDDEN, Schema
from ...data.files.columns import find_text_columns, texts_of
from ...data.files.labels import find_classes
from ...data.files.marked import plain_rows
from ...data.files.options import ReadOptions
from ...data.files.provenance import without_provenance
from ...data.files.tables import Table, read_table
from ...data.files.true_labels import true_labels
from ...data.files.writing import Output
from ...errors import UserError
from ...models.tasks import Logits
from ..evaluation.coverage import are_right, confidence_for, confidences
from ..evaluation.cross_validation import HeldOut
from ..learners.saved_model import SavedModel, load_model
from ..workdir import gcs
from .predictions import AddedColumns, Answers, Predicted, count_unreadable, scorable, scores_of
from .tag_file import tag_file

log = logging.getLogger(__name__)

_IMPOSSIBLE = -1e4  # The logit of a class that the model does not know.


def predict_file(
    workdir: Path,
    source: Path,
    out: Output,
    read_options: ReadOptions,
    min_confidence: float | None = None,
    top_k: int | None = None,
    precision: float | None = None,
) -> Predicted:
    """Writes the file's columns, and each row's predicted labels and probabilities.

    Args:
        min_confidence: With any, a row gets no prediction if it is less sure, or out of scope.
        precision: Chooses that confidence, from what the model did on held-out rows.
    """
    with gcs.model_copy(workdir) as local:
        saved = load_model(local)
    schema = saved.model.schema
    if read_options.multi_label not in (None, schema.multi_label):
        raise UserError(
            f"This model gives {'several labels' if schema.multi_label else 'one label'} a row, "
            "and only training can change that. Leave out the flags that say otherwise."
        )
    if precision is not None:
        if schema.entity_types:
            raise UserError("--precision is for a classifier. Give a tagger --min-confidence.")
        min_confidence = confidence_for(saved.coverage, precision)
        log.info(f"For a precision of {precision:g}, the minimum confidence is {min_confidence:g}.")
    table = read_table(source, read_options)
    if schema.entity_types:
        done = tag_file(saved, table, out, read_options, min_confidence or 0, top_k)
        return done._replace(min_confidence=min_confidence)
    return _label_file(saved, table, out, read_options, min_confidence, top_k)


def _label_file(
    saved: SavedModel,
    table: Table,
    out: Output,
    read_options: ReadOptions,
    min_confidence: float | None,
    top_k: int | None,
) -> Predicted:
    schema = saved.model.schema
    marked = plain_rows(without_provenance(table), read_options)
    names = text_columns(marked.plain, schema, marked.options)
    texts = texts_of(marked.plain, names)
    added = AddedColumns(table, schema, top_k, scoped=saved.scope is not None)
    truth = true_labels(marked.plain, names, schema, marked.options)
    known = dataclasses.replace(schema, classes=truth.classes)
    examples = Examples(texts, truth.indices, known, np.arange(len(texts)), len(texts))
    blank = np.array([not "".join(row).strip() for row in texts])
    scored = scorable(examples.labelled, texts, table, saved) & ~blank

    @functools.cache  # Lazy, so that an unwritable file fails at once.
    def predicted() -> tuple[Answers, Bool[np.ndarray, " row"]]:
        found = Answers.of(saved, texts)
        if min_confidence is None:
            return found, ~blank
        sure = confidences(found.shares, found.guesses) >= min_confidence
        return found, sure & found.in_scope & ~blank

    def rows() -> Iterator[dict[str, Any]]:
        found, answered = predicted()
        for row, (shares, guess) in enumerate(zip(found.shares, found.guesses, strict=True)):
            cells = dict.fromkeys(added.types)
            if not blank[row]:
                cells |= added.cells(shares, guess, sure=answered[row], scope=found.scope_of(row))
            yield table.record(row) | cells

    out.write({**table.columns, **added.types}, rows())
    found, answered = predicted()
    done = Predicted(
        len(texts),
        int(np.sum(~answered & ~blank & found.in_scope)),
        int(blank.sum()),
        count_unreadable(saved, texts),
        out_of_scope=int(np.sum(~found.in_scope & ~blank)) if saved.scope else None,
        min_confidence=min_confidence,
    )
    if schema.multi_label:
        done = done._replace(no_label=int(np.sum(answered & ~found.guesses.any(axis=1))))
    if not scored.any():
        return done
    right = are_right(found.guesses, examples)[answered & scored]
    return done._replace(
        scores=_scores(saved, examples.select(np.flatnonzero(scored)), found.logits[scored]),
        sure_accuracy=float(right.mean()) if len(right) else None,
    )


def text_columns(table: Table, schema: Schema, options: ReadOptions) -> tuple[str, ...]:
    """Those that the user names, or else the model's own, or else those that are detected."""
    if not options.text_column and _has_the_models_columns(table, schema):
        assert schema.columns
        text, pair = [*schema.columns.texts, None][:2]
        options = dataclasses.replace(
            options, text_column=text, pair_column=options.pair_column or pair
        )
    names = find_text_columns(table, options)
    if len(names) != schema.texts:
        raise UserError(
            f"This model reads {schema.texts} text(s) a row, but {table.source} has {len(names)}. "
            "Name the columns with --text-column, and for pairs --pair-column."
        )
    return names


def _has_the_models_columns(table: Table, schema: Schema) -> bool:
    """A column's number means the same only in a file that has the training file's labels too."""
    if not schema.columns:
        return False
    texts, label = schema.columns
    if not all(map(table.find, texts)):
        return False
    if not any(map(str.isdigit, texts)):
        return True
    if label is None or label not in table.columns:
        return False
    if schema.multi_label:
        cells = " ".join(map(str, table.sample(label)))
        return any(name in cells for name in schema.classes)
    with contextlib.suppress(UserError):
        return max(find_classes(table.columns[label], schema.classes, table)) != HIDDEN
    return False


def _scores(saved: SavedModel, rows: Examples, logits: Logits) -> dict[str, Any]:
    """A class that the model does not know is never its answer."""
    if rows.schema.multi_label:
        held = HeldOut(rows, logits, answers=saved.model.schema.task.decide(logits))
    else:
        unknown = len(rows.classes) - logits.shape[1]
        held = HeldOut(rows, np.pad(logits, ((0, 0), (0, unknown)), constant_values=_IMPOSSIBLE))
    return scores_of(saved, held)
