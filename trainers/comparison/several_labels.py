"""How a comparison scores several labels a row."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.special

from ...data.examples import Examples
from ...models.tasks import MULTI_LABEL_METRICS, Logits, Metric, f1, widened
from . import jackknife
from .jackknife import Indicators, RowScores

MICRO_F1, MACRO_F1, MAP = "micro_f1", "macro_f1", "mean_average_precision"


class SeveralLabels:
    """A `Scoring`. A cell keeps its answers as compressed bits.

    Logits for many labels would be too large, so it also keeps each row's score for the mean
    average precision. That is taken within a fold, since two models' logits cannot be ranked
    together.
    """

    reported: tuple[str, ...] = (MICRO_F1, MACRO_F1, MAP)
    testable: tuple[str, ...] = MULTI_LABEL_METRICS
    curve = MAP  # There are no thresholds until training has ended.
    guessing = "giving every row the commonest labels"

    def default_metric(self, rows: Examples) -> str:
        return MICRO_F1

    def truth(self, rows: Examples) -> np.ndarray:
        return rows.labels

    def record(
        self, prefix: str, rows: Examples, logits: Logits, answers: Indicators
    ) -> dict[str, str]:
        precisions = jackknife.mean_average_precision(rows.labels == 1, logits)
        return {
            f"{prefix}guesses": _packed(np.packbits(widened(answers, len(rows.classes)), axis=1)),
            f"{prefix}precisions": _packed(precisions.astype("<f8")),
        }

    def recorded(
        self, prefix: str, rows: Examples, cell: Mapping[str, Any], metric: str | Metric
    ) -> Indicators | RowScores:
        if metric == MAP:
            return _unpacked(cell[f"{prefix}precisions"], "<f8")
        bits = _unpacked(cell[f"{prefix}guesses"], "u1").reshape(len(rows), -1)
        return np.unpackbits(bits, axis=1, count=len(rows.classes)).astype(bool)

    def by_row(self, metric: str | Metric, truth: np.ndarray, recorded: np.ndarray) -> RowScores:
        truth = truth == 1
        if callable(metric):
            return jackknife.any_metric(metric, truth, recorded)
        if metric == MAP:
            return recorded
        if metric == MACRO_F1:
            return jackknife.macro_f1(truth, recorded)
        if metric == MICRO_F1:
            hits = np.sum(truth & recorded, axis=1)
            return jackknife.micro_f1(hits, truth.sum(axis=1) + recorded.sum(axis=1))
        return np.all(truth == recorded, axis=1) * 1.0

    def unit(self, metric: str | Metric, truth: np.ndarray) -> float | None:
        sizes = np.count_nonzero(truth, axis=0)
        if not sizes.any():
            return None
        if metric in (MACRO_F1, MAP):
            return jackknife.unit_of_class_mean(sizes[sizes > 0])
        if metric == MICRO_F1:  # Rows with no label add nothing to it.
            return 1 / np.count_nonzero(truth.any(axis=1))
        return None

    def dev_score(self, cell: Mapping[str, Any], metric: str) -> float:
        """That of the chosen model, since only it has thresholds."""
        return cell["dev"][metric]

    def majority_score(self, train: Examples, test: Examples) -> float:
        """It gives as many of the commonest labels as is best on the training rows."""
        order = np.argsort(-train.sizes, stable=True)
        given = np.arange(1, len(order) + 1)

        def scores(rows: Examples) -> np.ndarray:
            return f1(np.cumsum(rows.sizes[order]), rows.sizes.sum() + given * len(rows))

        return float(scores(test)[scores(train).argmax()])

    def entropy(self, shares: Sequence[float]) -> float:
        return float(scipy.special.entr([shares, np.subtract(1, shares)]).sum())


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array.tobytes())).decode()


def _unpacked(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)
