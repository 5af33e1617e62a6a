"""The scores of a report: the task's metrics, an interval, and each class's errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # Loads `stats`, which is slow to import, only in a run that uses it.
from jaxtyping import Bool, Shaped

from ...data.duplicates import Groups, repeat_groups
from ...data.entity_task import entity_counts
from ...models.tasks import f1, widened
from .calibration import calibration_error
from .cross_validation import HeldOut

Counts = Shaped[np.ndarray, "3 row class"]
"""For each row, the labels or entities that were found, the true ones, and the predicted ones."""

_RESAMPLES = 500


def scores(held: HeldOut) -> dict[str, Any]:
    return held.rows.schema.task.metrics(held.logits, held.rows.truth, held.answers)


def detailed_scores(held: HeldOut, found: Mapping[str, float] | None = None) -> dict[str, Any]:
    """`scores`, or those that were `found`, with 95% intervals and each class's errors.

    In an interval, duplicates count as one row.
    """
    groups = repeat_groups(held.rows.texts) if held.groups is None else held.groups
    if held.rows.schema.entity_types:
        details = _of_entities
    else:
        details = _of_several_labels if held.rows.schema.multi_label else _of_one_label
    return {
        **(found or scores(held)),
        "distinct_rows": len(np.unique(groups)),
        **details(held, groups),
    }


def scores_without(name: str, held: HeldOut, easy: Bool[np.ndarray, " row"]) -> dict[str, Any]:
    """If any rows are too `easy`, the others' scores under the key "without_NAME"."""
    if not easy.any():
        return {}
    if easy.all():
        return {f"without_{name}": {"rows": 0}}
    others = np.flatnonzero(~easy)
    rest = HeldOut(held.rows.select(others), held.logits[others], answers=held.guesses[others])
    return {f"without_{name}": scores(rest)}


def _of_one_label(held: HeldOut, groups: Groups) -> dict[str, Any]:
    """The interval is Wilson's, for the accuracy."""
    rows, guesses, classes = held.rows, held.guesses, {}
    for label in np.unique(rows.labels):
        counts = np.bincount(guesses[rows.labels == label], minlength=len(rows.classes))
        wrong = [other for other in np.argsort(-counts, stable=True) if other != label]
        classes[rows.classes[label]] = {
            "rows": int(counts.sum()),
            "recall": float(counts[label] / counts.sum()),
            "taken_for": {rows.classes[i]: int(counts[i]) for i in wrong if counts[i]},
        }
    return {
        "interval": _wilson(float(np.mean(guesses == rows.labels)), len(np.unique(groups))),
        "calibration_error": calibration_error(held.logits, rows.labels),
        "classes": classes,
    }


def _of_several_labels(held: HeldOut, groups: Groups) -> dict[str, Any]:
    truth = held.rows.labels == 1
    guesses = widened(held.guesses, truth.shape[1])
    counts = np.stack([truth & guesses, truth, guesses])
    micro, macro = _f1_intervals(counts, groups)
    classes = _errors(counts, held.rows.classes, "rows")
    return {"interval": micro, "macro_f1_interval": macro, "classes": classes}


def _of_entities(held: HeldOut, groups: Groups) -> dict[str, Any]:
    types = held.rows.schema.entity_types
    counts = entity_counts(held.rows.truth, held.guesses, types)
    return {
        "interval": _f1_intervals(counts, groups)[0],
        "types": _errors(counts, types, "entities"),
    }


def _errors(counts: Counts, names: Sequence[str], unit: str) -> dict[str, dict[str, float]]:
    hits, true, predicted = counts.sum(axis=1)
    return {
        names[own]: {
            unit: int(true[own]),
            "f1": float(f1(hits[own], true[own] + predicted[own])),
            "missed": int(true[own] - hits[own]),
            "wrongly_given": int(predicted[own] - hits[own]),
        }
        for own in np.flatnonzero(true + predicted).tolist()
    }


def _f1_intervals(counts: Counts, groups: Groups) -> list[list[float]]:
    """For micro and macro F1, by the bootstrap over rows.

    If a few rows are all right, so is every resample of them. So no interval is narrower than
    Wilson's for as many trials as there are true labels.
    """
    firsts, places = np.unique(groups, return_index=True, return_inverse=True)[1:]
    chances = np.full(len(firsts), 1 / len(firsts))
    drawn = np.random.default_rng(0).multinomial(len(firsts), chances, _RESAMPLES)
    times = np.vstack([np.ones(len(firsts)), drawn]).astype(np.float32)[:, places]
    hits, true, predicted = (times @ cells.astype(np.float32) for cells in counts)
    micro = f1(hits.sum(axis=1), np.sum(true + predicted, axis=1))
    macro = f1(hits, true + predicted).sum(axis=1) / np.count_nonzero(true, axis=1).clip(min=1)
    intervals = []
    for score, *resampled in (micro.tolist(), macro.tolist()):
        ends = [*np.quantile(resampled, [0.025, 0.975]).tolist()]
        ends += _wilson(score, max(int(counts[1, firsts].sum()), 1))
        intervals.append([min(ends), max(ends)])
    return intervals


def _wilson(share: float, rows: int) -> list[float]:
    """SciPy's takes only a whole number of successes."""
    spread = scipy.stats.norm.ppf(0.975) ** 2 / rows
    centre, margin = share + spread / 2, np.sqrt(spread * (share * (1 - share) + spread / 4))
    return np.clip(np.array([centre - margin, centre + margin]) / (1 + spread), 0, 1).tolist()
