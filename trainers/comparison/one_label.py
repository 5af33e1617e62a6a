"""How a comparison scores one label a row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.stats
from jaxtyping import Float, Int

from ...data.examples import Examples
from ...models.tasks import NAMED_METRICS, Logits, Metric
from . import jackknife
from .jackknife import RowScores

ACCURACY, MACRO_F1 = "accuracy", "macro_f1"

Labels = Int[np.ndarray, " row"]

_C = 100.0
_IMBALANCED = 3  # The largest class, as a multiple of the smallest.


class OneLabel:
    """A `Scoring`. A cell keeps the number of each row's predicted class."""

    reported: tuple[str, ...] = (ACCURACY, MACRO_F1)
    testable: tuple[str, ...] = (*reported, *NAMED_METRICS)
    curve = ACCURACY
    guessing = "always guessing the commonest label"

    def default_metric(self, rows: Examples) -> str:
        sizes = rows.sizes[rows.sizes > 0]
        return MACRO_F1 if sizes.max() > _IMBALANCED * sizes.min() else ACCURACY

    def truth(self, rows: Examples) -> Labels:
        return rows.labels

    def record(
        self, prefix: str, rows: Examples, logits: Logits, answers: Labels
    ) -> dict[str, str]:
        return {
            f"{prefix}right": "".join(map(str, (answers == rows.labels).astype(int))),
            f"{prefix}guesses": " ".join(map(str, answers)),
        }

    def recorded(
        self, prefix: str, rows: Examples, cell: Mapping[str, Any], metric: str | Metric
    ) -> Labels:
        """Some stored cells have only which rows were right."""
        if guesses := cell[f"{prefix}guesses"]:
            return np.array(guesses.split(), int)
        return np.where(np.array([*cell[f"{prefix}right"]]) == "1", rows.labels, -1)

    def by_row(self, metric: str | Metric, truth: Labels, recorded: Labels) -> RowScores:
        if callable(metric):
            return jackknife.any_metric(metric, truth, recorded)
        return f1_by_row(truth, recorded) if metric == MACRO_F1 else (recorded == truth) * 1.0

    def unit(self, metric: str | Metric, truth: Labels) -> float | None:
        if metric == MACRO_F1:
            return jackknife.unit_of_class_mean(np.unique_counts(truth).counts)
        return None

    def dev_score(self, cell: Mapping[str, Any], metric: str) -> float:
        return unselected(cell["history"], metric)

    def majority_score(self, train: Examples, test: Examples) -> float:
        return float(np.mean(test.labels == train.sizes.argmax()))

    def entropy(self, shares: Sequence[float]) -> float:
        return float(scipy.stats.entropy(shares))


def unselected(history: Sequence[Mapping[str, float]], metric: str = ACCURACY) -> float:
    """A run's dev score at its last update, or at a fixed C.

    Its best would favour the arms whose scores jump about.
    """
    return next((dev for dev in history if dev.get("c") == _C), history[-1])[metric]


def f1_by_row(truth: Labels, guess: Labels) -> Float[np.ndarray, " row"]:
    """Jackknife pseudo-values, whose mean is the macro-F1, and whose spread gives its error."""
    size, right = max(truth.max(), guess.max()) + 1, truth == guess
    hits = 2 * np.bincount(truth, right, size)
    counts = np.bincount(truth, minlength=size) + np.bincount(guess, minlength=size)
    f1 = hits / np.maximum(counts, 1)

    def lost(classes: Labels, own_hits: int, own_counts: int) -> np.ndarray:
        left = counts[classes] - own_counts
        return (left > 0) * (f1[classes] - (hits[classes] - own_hits) / np.maximum(left, 1))

    falls = np.where(right, lost(truth, 2, 2), lost(truth, 0, 1) + lost(guess, 0, 1))
    return (f1.sum() + (len(truth) - 1) * (falls - falls.mean())) / len(np.unique(truth))
