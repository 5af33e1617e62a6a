"""Coverage against precision: how many rows get a prediction, and how many of those are right."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from jaxtyping import Bool, Float

from ...data.examples import Examples
from ...errors import UserError
from ...models.tasks import Labels, widened
from .cross_validation import HeldOut

SHOWN_LEVELS = (0.0, 0.5, 0.7, 0.9, 0.95, 0.99)
LEVELS = (*(percent / 100 for percent in range(100)), 0.995, 0.999)


class Coverage(TypedDict):
    """What `predict --min-confidence` does to some labelled rows.

    Attributes:
        rows: Those that get a prediction.
        coverage: Their share of all.
        precision: The share of them whose prediction is right. All of a row's labels must match.
    """

    min_confidence: float
    rows: int
    coverage: float
    precision: float


def confidences(shares: Labels, answers: np.ndarray) -> Float[np.ndarray, " row"]:
    """The probability of each answer; among several labels, of its least certain yes or no."""
    if answers.ndim == 1:
        own = shares[np.arange(len(shares)), answers]
    else:
        own = np.where(answers, shares, 1 - shares).min(axis=1)
    return own.astype(float).round(6)


def are_right(answers: np.ndarray, rows: Examples) -> Bool[np.ndarray, " row"]:
    if rows.schema.multi_label:
        return np.all(widened(answers, len(rows.classes)) == rows.labels, axis=1)
    return answers == rows.labels


def coverage_at(
    levels: Sequence[float], held: HeldOut, in_scope: Bool[np.ndarray, " row"] | bool
) -> list[Coverage]:
    """An entry for each of the minimum confidences at which any row gets a prediction."""
    rows, answers = held.rows, held.guesses
    sureness = confidences(rows.schema.task.probabilities(held.logits), answers)
    right = are_right(answers, rows)
    return [
        Coverage(
            min_confidence=level,
            rows=int(answered.sum()),
            coverage=float(answered.mean()),
            precision=float(right[answered].mean()),
        )
        for level in levels
        if (answered := (sureness >= level) & in_scope).any()
    ]


def confidence_for(coverage: Sequence[Coverage], precision: float) -> float:
    """The lowest minimum confidence at which the held-out rows reached `precision`.

    One more row is taken to be wrong, since a few rows that are all right prove little.
    """
    if not 0 < precision < 1:
        raise UserError(f"The precision must lie between 0 and 1, and {precision} does not.")
    if not coverage:
        raise UserError(
            "This model has no record of its precision on held-out rows. Train it again, with rows "
            "to hold out and without --folds 0, or choose a minimum confidence yourself."
        )
    shown = [own["precision"] * own["rows"] / (own["rows"] + 1) for own in coverage]
    for own, reached in zip(coverage, shown, strict=True):
        if reached >= precision:
            return own["min_confidence"]
    raise UserError(
        f"At no confidence do this model's held-out rows show a precision of {precision:g}. The "
        f"most that they show is {np.floor(100 * max(shown)) / 100:g}. Ask for less, label more "
        "rows, or train with --folds 5, which scores every row."
    )
