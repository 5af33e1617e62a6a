"""Turns a metric that is no mean over rows into a score for each row.

These are the jackknife's pseudo-values, centred on the metric. Their mean is the metric, and their
spread gives its error under resampling of the rows.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from ...models.tasks import Logits, Metric, f1

RowScores = Float[np.ndarray, " row"]
Indicators = Bool[np.ndarray, "row class"]


def any_metric(metric: Metric, truth: np.ndarray, guess: np.ndarray) -> RowScores:
    """Rows that agree in both their labels and their answers have the same value."""
    pairs = np.column_stack([truth, guess])
    _, firsts, kinds = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    without = [metric(np.delete(truth, row, 0), np.delete(guess, row, 0)) for row in firsts]
    return _pseudo_values(metric(truth, guess), np.array(without)[kinds.ravel()])


def micro_f1(hits: Int[np.ndarray, " row"], marked: Int[np.ndarray, " row"]) -> RowScores:
    """From each row's true positives, and its number of true labels plus predicted ones."""
    score = float(f1(hits.sum(), marked.sum()))
    return _pseudo_values(score, f1(hits.sum() - hits, marked.sum() - marked))


def macro_f1(truth: Indicators, guess: Indicators) -> RowScores:
    """Over the classes that the rows have."""
    total, without = 0.0, np.zeros(len(truth))
    for label in np.flatnonzero(truth.any(axis=0)):
        true, given = truth[:, label].astype(int), guess[:, label].astype(int)
        hits, marked = true * given, true + given
        total += float(f1(hits.sum(), marked.sum()))
        without += f1(hits.sum() - hits, marked.sum() - marked)
    return _mean_over_classes(total, without, truth)


def mean_average_precision(truth: Indicators, logits: Logits) -> RowScores:
    """Over the classes that the rows have. One that has no logits scores 0."""
    total, without = 0.0, np.zeros(len(truth))
    for label in np.flatnonzero(truth[:, : logits.shape[1]].any(axis=0)):
        own, own_without = _average_precision(truth[:, label], logits[:, label])
        total += own
        without += own_without
    return _mean_over_classes(total, without, truth)


def unit_of_class_mean(sizes: Int[np.ndarray, " class"]) -> float:
    """How far one row can move a mean over classes that have so many rows."""
    return float(np.sqrt(np.mean(1.0 / sizes**2))) / len(sizes)


def _average_precision(
    true: Bool[np.ndarray, " row"], logits: Float[np.ndarray, " row"]
) -> tuple[float, RowScores]:
    """The mean of the precisions at the true rows' logits, and the same without each row.

    Leaving a row out changes only the precisions at logits that are no higher than its own.
    """
    cuts = np.sort(logits[true])
    hits = len(cuts) - np.searchsorted(cuts, cuts)
    given = len(logits) - np.searchsorted(np.sort(logits), cuts)
    precisions, fewer = hits / given, np.maximum(given - 1, 1)
    lower = np.searchsorted(cuts, logits, side="right")

    def total(changed: Float[np.ndarray, " cut"]) -> RowScores:
        return precisions.sum() + np.append(0, np.cumsum(changed - precisions))[lower]

    with_a_hit_less = (hits - 1) / fewer
    without_true = total(with_a_hit_less) - with_a_hit_less[lower - 1]  # Its own cut goes too.
    without = np.where(true, without_true, total(hits / fewer))
    return float(precisions.mean()), without / np.maximum(len(cuts) - true, 1)


def _mean_over_classes(total: float, without: RowScores, truth: Indicators) -> RowScores:
    """From sums over the classes. A class leaves the mean together with its only row."""
    sizes = truth.sum(axis=0)
    classes = int(np.count_nonzero(sizes))
    left = classes - truth[:, sizes == 1].sum(axis=1)
    return _pseudo_values(total / max(classes, 1), without / np.maximum(left, 1))


def _pseudo_values(score: float, without: RowScores) -> RowScores:
    return score + (len(without) - 1) * (without.mean() - without)
