"""Runs an export's own predict.py beside the model that it came from."""

import contextlib
import dataclasses
import logging
import runpy
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from ... import data
from ...data.entities import Entity
from ...data.entity_task import Tagged, one_a_row
from ...data.examples import NO_CLASSES, Examples, Schema, Text
from ...errors import UserError
from ..learners.saved_model import SavedModel
from ..workdir import records
from .predictions import Answers

Columns = Mapping[str, Any]

_BUILT_IN = (
    "Where is my new card? I ordered it two weeks ago.",
    "The film's second half drags, but the cast is superb.",
    "Book a table for 4 at Café Müller in Zürich on Friday at 7:30pm",
    "WHY was I charged $12.50 twice?!",
    "thanks",
    "Write to help@example.com, or see https://example.com/faq <s> [SEP]",
    "我的订单还没有到 🙁",
    "Tengo un problema  con mi\tcontraseña.",
    "It didn't arrive, and Dr. Lee's well-known shop won't refund 3.5% of it. " * 50,
)


class CheckedRows(NamedTuple):
    """The rows that an export is checked on.

    Attributes:
        kind: What they are, as in "200 test rows".
        labelled: The same rows with their labels, if the model was not trained on them.
    """

    texts: Sequence[Text]
    kind: str
    labelled: Examples | None = None

    def first(self, rows: int, characters: int) -> "CheckedRows":
        """Up to so many rows, or fewer once they have so many characters."""
        sizes = np.cumsum([sum(map(len, row)) for row in self.texts[:rows]])
        count = min(len(sizes), int(np.searchsorted(sizes, characters)) + 1)
        labelled = self.labelled and self.labelled.select(np.arange(count))
        return CheckedRows(self.texts[:count], self.kind, labelled)


class Agreement(NamedTuple):
    """How an export's answers differ from the model's.

    Attributes:
        changed: The rows that got other labels or entities.
        largest_gap: Between the two probabilities of any label or entity.
        changed_scope: The rows that differ in `in_scope`, if the model has a scope.
        scope_gap: The largest between two scope scores.
        scores: The task's main metric for the model and for the export, if the rows are labelled.
    """

    rows: int
    kind: str
    changed: int
    largest_gap: float
    changed_scope: int | None
    scope_gap: float
    scores: tuple[float, float] | None


def find_rows(workdir: Path, saved: SavedModel) -> CheckedRows:
    """The run's held-out rows, or else its other rows, shuffled; or else built-in texts."""
    schema, splits = saved.model.schema, _splits(workdir)
    if splits and splits.train.schema.texts == schema.texts:
        for name, rows in (("test", splits.test), ("dev", splits.dev)):
            if rows and saved.training_rows and _has_the_labels_of(rows.schema, schema):
                new = rows.select(np.flatnonzero(~saved.training_rows.repeated_by(rows.texts)))
                if new := new.select(_shuffled(new.texts)):
                    return CheckedRows(new.texts, f"{name} rows", new)
        texts = [*splits.train.texts, *splits.train.unlabelled]
        if len(order := _shuffled(texts)):
            return CheckedRows([texts[row] for row in order], "training rows")
    pairs = zip(_BUILT_IN, reversed(_BUILT_IN), strict=True)
    return CheckedRows([pair[: schema.texts] for pair in pairs], "built-in texts")


def compare(folder: Path, saved: SavedModel, rows: CheckedRows) -> Agreement:
    """Runs the model and the export in `folder` on the same rows."""
    given = rows.labelled.schema if rows.labelled else saved.model.schema
    tokenised = given.tokenised and bool(given.entity_types)
    schema = dataclasses.replace(saved.model.schema, tokenised=tokenised)
    # A GPU would otherwise round the factors of a float32 product.
    with jax.default_matmul_precision("highest"), _without_warnings():
        own = Answers.of(saved, rows.texts)
    exported = runpy.run_path(str(folder / "predict.py"))["Model"]()
    found = exported.predict(rows.texts, tokenised=tokenised)
    expected, answers = schema.task.decide(own.logits), _answers(found, schema)

    same, gaps = _compared(expected, answers)
    if "prediction_probs" in found[0]:
        shares = [list(row["prediction_probs"].values()) for row in found]
        gaps += np.abs(shares - own.shares).max(axis=1).tolist()
    changed_scope, scope_gap, scores = None, 0.0, None
    if own.scope_scores is not None:
        scope_gap = float(np.abs([row["scope_score"] for row in found] - own.scope_scores).max())
        changed_scope = int(np.sum([row["in_scope"] for row in found] != own.in_scope))
    if rows.labelled:
        task, truth = given.task, rows.labelled.truth
        before, after = (task.metrics(own.logits, truth, each) for each in (expected, answers))
        scores = before[task.main_metric], after[task.main_metric]
    changed, gap = same.count(False), float(np.max(gaps, initial=0))
    return Agreement(len(found), rows.kind, changed, gap, changed_scope, scope_gap, scores)


def _compared(expected: np.ndarray, answers: np.ndarray) -> tuple[list[bool], list[float]]:
    """Which rows have the same answer, and the gaps between the confidences of their entities."""
    if not isinstance(answers[0], Tagged):
        return (expected == answers).reshape(len(answers), -1).all(axis=1).tolist(), []
    same, gaps = [], []
    for ours, theirs in zip(expected, answers, strict=True):
        same.append((ours.entities, ours.intent) == (theirs.entities, theirs.intent))
        if same[-1]:
            gaps += np.abs(np.subtract(ours.confidences, theirs.confidences)).tolist()
    return same, gaps


def _answers(found: Sequence[Columns], schema: Schema) -> np.ndarray:
    """From predict.py's columns, in the form that the task's `decide` gives."""
    if schema.entity_types:
        return one_a_row(_tagged(row, schema.classes) for row in found)
    given, classes = [row["prediction"] for row in found], schema.classes
    if not schema.multi_label:
        return np.array(list(map(classes.index, given)))
    if mark := schema.label_form and schema.label_form.separator:  # A name may hold it too.
        given = [mark + cell + mark for cell in given]
        classes = tuple(mark + name + mark for name in classes)
    return np.array([[name in cell for name in classes] for cell in given])


def _shuffled(texts: Sequence[Text]) -> Int[np.ndarray, " row"]:
    """The numbers of the rows that are not blank."""
    filled = np.flatnonzero([bool("".join(row).strip()) for row in texts])
    return np.random.default_rng(0).permutation(filled)


def _tagged(row: Columns, classes: tuple[str, ...]) -> Tagged:
    entities = row["predicted_entities"]
    return Tagged(
        tuple(Entity(own["start"], own["end"], own["type"]) for own in entities),
        0 if classes == NO_CLASSES else classes.index(row["prediction"]),
        tuple(own["confidence"] for own in entities),
    )


def _has_the_labels_of(rows: Schema, model: Schema) -> bool:
    """A file may have changed since training. Held-out rows may have more labels or types."""
    if model.entity_types:
        return rows.entity_types[: len(model.entity_types)] == model.entity_types
    classes = rows.classes[: len(model.classes)] if model.multi_label else rows.classes
    return (rows.task_name, classes, rows.entity_types) == (model.task_name, model.classes, ())


def _splits(workdir: Path) -> data.Splits | None:
    """None for a model that has left its workdir, and for files that are gone."""
    try:
        config = (records.read_json(workdir / "run.json") or {})["config"]
        with _without_warnings():
            return data.load_splits(data.DataConfig(**config["data"]), config["seed"])
    except (UserError, OSError, KeyError):
        return None


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """Training has said what there is to say about the rows."""
    log = logging.getLogger("textgraft")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
