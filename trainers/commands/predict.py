"""`launch.py predict`: labels the rows of a file with a finished run's classifier."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from ...data import Examples
from ...data.examples import HIDDEN, Schema, Text
from ...data.files.columns import find_text_columns, texts_of
from ...data.files.labels import find_classes
from ...data.files.marked import plain_rows
from ...data.files.options import ReadOptions
from ...data.files.provenance import synthetic_rows, without_provenance
from ...data.files.tables import Table, read_table
from ...data.files.true_labels import true_labels
from ...data.files.writing import Output
from ...errors import UserError
from ...models.tasks import Logits, widened
from ..evaluation.cross_validation import HeldOut
from ..evaluation.label_errors import find_unknown
from ..evaluation.metrics import detailed_scores, scores_without
from ..learners.saved_model import SavedModel, load_model
from ..workdir import gcs
from .predictions import AddedColumns, confidence

log = logging.getLogger(__name__)

_IMPOSSIBLE = -1e4  # The logit of a class that the model does not know.


class Predicted(NamedTuple):
    """What was written.

    Attributes:
        unsure: The rows that got no prediction because their confidence was too low.
        blank: Those that got none because they have no text.
        unreadable: Those of which the model's vocabulary has no word.
        no_label: Those whose prediction is that none of several labels applies.
        scores: Over the new labelled rows, if the file has any.
        sure_accuracy: Over those of them that got a prediction. All of a row's labels must match.
    """

    rows: int
    unsure: int
    blank: int
    unreadable: int
    no_label: int = 0
    scores: dict[str, Any] | None = None
    sure_accuracy: float | None = None


def predict_file(
    workdir: Path,
    source: Path,
    out: Output,
    read_options: ReadOptions,
    min_confidence: float = 0.0,
    top_k: int | None = None,
) -> Predicted:
    """Writes the file's columns, and each row's predicted labels and probabilities."""
    with gcs.model_copy(workdir) as local:
        saved = load_model(local)
    schema = saved.model.schema
    if read_options.multi_label not in (None, schema.multi_label):
        raise UserError(
            f"This model gives {'several labels' if schema.multi_label else 'one label'} a row, "
            "and only training can change that. Leave out the flags that say otherwise."
        )
    table = read_table(source, read_options)
    marked = plain_rows(without_provenance(table), read_options)
    names = _text_columns(marked.plain, schema, marked.options)
    texts, added = texts_of(marked.plain, names), AddedColumns(table, schema, top_k)
    truth = true_labels(marked.plain, names, schema, marked.options)
    known = dataclasses.replace(schema, classes=truth.classes)
    examples = Examples(texts, truth.indices, known, np.arange(len(texts)), len(texts))
    blank = np.array([not "".join(row).strip() for row in texts])
    scored = _scorable(examples, table, saved) & ~blank
    logits = np.empty((len(texts), len(schema.classes)), np.float32)
    answered = np.zeros(len(texts), bool)

    def rows() -> Iterator[dict[str, Any]]:  # Lazy, so that an unwritable file fails at once.
        logits[:] = saved.model.logits(texts)
        shares, answers = schema.task.probabilities(logits), schema.task.decide(logits)
        for row in range(len(texts)):
            cells = dict.fromkeys(added.types)
            if not blank[row]:
                answered[row] = confidence(shares[row], answers[row]) >= min_confidence
                cells |= added.cells(shares[row], answers[row], sure=answered[row])
            yield table.record(row) | cells

    out.write({**table.columns, **added.types}, rows())
    answers, unsure = schema.task.decide(logits), int(np.sum(~answered & ~blank))
    done = Predicted(len(texts), unsure, int(blank.sum()), _count_unreadable(saved, texts))
    if schema.multi_label:
        done = done._replace(no_label=int(np.sum(answered & ~answers.any(axis=1))))
        right = np.all(widened(answers, len(truth.classes)) == truth.indices, axis=1)
    else:
        right = answers == truth.indices
    if not scored.any():
        return done
    right = right[answered & scored]
    return done._replace(
        scores=_scores(saved, examples.select(np.flatnonzero(scored)), logits[scored]),
        sure_accuracy=float(right.mean()) if len(right) else None,
    )


def _text_columns(table: Table, schema: Schema, options: ReadOptions) -> tuple[str, ...]:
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


def _scorable(rows: Examples, table: Table, saved: SavedModel) -> Bool[np.ndarray, " row"]:
    """The labelled rows, but for those on which a score would flatter the model."""
    labelled, texts = rows.labelled, rows.texts
    seen = labelled & synthetic_rows(table)
    if saved.training_rows:
        seen[labelled] |= saved.training_rows.repeated_by(list(itertools.compress(texts, labelled)))
    elif labelled.any():
        log.warning(
            "Which rows this model was trained on is not on record here, so the scores take all "
            "rows to be new. With its workdir in the place of its folder, that is checked."
        )
    if seen.any():
        log.warning(
            f"{seen.sum()} labelled rows are not scored: they are training rows, or synthetic."
        )
    return labelled & ~seen


def _scores(saved: SavedModel, rows: Examples, logits: Logits) -> dict[str, Any]:
    """A class that the model does not know is never its answer."""
    if rows.schema.multi_label:
        held = HeldOut(rows, logits, answers=saved.model.schema.task.decide(logits))
    else:
        unknown = len(rows.classes) - logits.shape[1]
        held = HeldOut(rows, np.pad(logits, ((0, 0), (0, unknown)), constant_values=_IMPOSSIBLE))
    if not saved.training_rows:
        return detailed_scores(held)
    copied = saved.training_rows.copied_by(held.rows.texts)
    return detailed_scores(held) | scores_without("near_duplicates", held, copied)


def _count_unreadable(saved: SavedModel, texts: Sequence[Text]) -> int:
    if (tokenizer := saved.model.tokenizer) is None:
        return 0
    shares, _ = find_unknown(tokenizer, texts)
    return shares.count(1)
