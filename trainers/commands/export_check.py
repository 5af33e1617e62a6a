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

from ... import data
from ...data.entities import Entity
from ...data.entity_task import Tagged, one_a_row
from ...data.examples import NO_CLASSES, Examples, Schema, Text
from ...errors import UserError
from ..learners.saved_model import SavedModel
from ..workdir import records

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


class Agreement(NamedTuple):
    """How an export's answers differ from the model's.

    Attributes:
        changed: The rows that got other labels or entities.
        largest_gap: Between the two probabilities of any label or entity.
        scores: The task's main metric for the model and for the export, if the rows are labelled.
    """

    rows: int
    kind: str
    changed: int
    largest_gap: float
    scores: tuple[float, float] | None


def find_rows(
    workdir: Path, saved: SavedModel, most_rows: int, most_characters: int
) -> CheckedRows:
    """A sample of the run's held-out rows, or else of its other rows, or else built-in texts."""
    schema = saved.model.schema
    splits = _splits(workdir)
    if splits is None or splits.train.schema.texts != schema.texts:
        pairs = zip(_BUILT_IN, reversed(_BUILT_IN), strict=True)
        return CheckedRows([pair[: schema.texts] for pair in pairs], "built-in texts")

    def sample(texts: Sequence[Text], allowed: np.ndarray) -> np.ndarray:
        allowed &= [bool("".join(row).strip()) for row in texts]
        order = np.random.default_rng(0).permutation(np.flatnonzero(allowed))[:most_rows]
        sizes = np.cumsum([sum(map(len, texts[row])) for row in order])
        return order[: np.searchsorted(sizes, most_characters) + 1]

    for name, rows in (("test", splits.test), ("dev", splits.dev)):
        if rows and saved.training_rows and _has_the_labels_of(rows.schema, schema):
            new = rows.select(sample(rows.texts, ~saved.training_rows.repeated_by(rows.texts)))
            if new:
                return CheckedRows(new.texts, f"{name} rows", new)
    texts = [*splits.train.texts, *splits.train.unlabelled]
    chosen = sample(texts, np.ones(len(texts), bool))
    return CheckedRows([texts[row] for row in chosen], "training rows")


def compare(folder: Path, saved: SavedModel, rows: CheckedRows) -> Agreement:
    schema = rows.labelled.schema if rows.labelled else saved.model.schema
    own = dataclasses.replace(saved.model.schema, tokenised=schema.tokenised)
    # A GPU would otherwise round the factors of a float32 product.
    with jax.default_matmul_precision("highest"), _without_warnings():
        logits = saved.model.logits(rows.texts)
    exported = runpy.run_path(str(folder / "predict.py"))["Model"]()
    found = exported.predict(rows.texts, min_confidence=0, tokenised=schema.tokenised)
    expected, answers = own.task.decide(logits), _answers(found, own)

    gaps = [0.0]
    if "prediction_probs" in found[0]:
        shares = [list(row["prediction_probs"].values()) for row in found]
        gaps += np.abs(shares - own.task.probabilities(logits)).max(axis=1).tolist()
    if own.entity_types:
        same = []
        for ours, theirs in zip(expected, answers, strict=True):
            same.append((ours.entities, ours.intent) == (theirs.entities, theirs.intent))
            if same[-1]:
                gaps += np.abs(np.subtract(ours.confidences, theirs.confidences)).tolist()
    else:
        same = (expected == answers).reshape(len(found), -1).all(axis=1).tolist()
    scores = None
    if rows.labelled:
        task, truth = schema.task, rows.labelled.truth
        before, after = (task.metrics(logits, truth, each) for each in (expected, answers))
        scores = before[task.main_metric], after[task.main_metric]
    return Agreement(len(found), rows.kind, same.count(False), float(np.max(gaps)), scores)


def _answers(found: Sequence[Columns], schema: Schema) -> np.ndarray:
    """From predict.py's columns, in the form that the task's `decide` gives."""
    classes, separator = schema.classes, schema.label_form and schema.label_form.separator
    if schema.entity_types:
        return one_a_row(_tagged(row, classes) for row in found)
    if not schema.multi_label:
        return np.array([classes.index(row["prediction"]) for row in found])
    given = [
        row["prediction"].split(separator) if separator else row["prediction"] for row in found
    ]
    return np.array([[name in names for name in classes] for names in given])


def _tagged(row: Columns, classes: tuple[str, ...]) -> Tagged:
    entities = row["predicted_entities"]
    return Tagged(
        tuple(Entity(own["start"], own["end"], own["type"]) for own in entities),
        0 if classes == NO_CLASSES else classes.index(row["prediction"]),
        tuple(own["confidence"] for own in entities),
    )


def _has_the_labels_of(rows: Schema, model: Schema) -> bool:
    """A file may have changed since training. Held-out rows may have more labels or types."""
    classes = rows.classes[: len(model.classes)] if model.multi_label else rows.classes
    types = rows.entity_types[: len(model.entity_types) or None]
    return (rows.task_name, classes, types) == (model.task_name, model.classes, model.entity_types)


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
