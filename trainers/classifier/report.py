"""What a user needs to improve a classifier: where it errs, and which labels look wrong."""

import dataclasses
from typing import Any

import numpy as np
import scipy  # Loads `stats`, which is slow to import, only in a run that uses it.

from ...configs.learners import FROZEN
from ...configs.schema import AugmentConfig, GeneratorConfig
from ...data.files.provenance import originals
from ..loop.evaluation import calibration_error, scores
from .inputs import TrainingInputs
from .validation import HeldOut, cross_validate

_FOLDS = 5
# A row's label is in doubt if another class is so likely, and its own so unlikely.
_SURE, _UNLIKELY = 0.7, 0.05


def detailed_scores(held: HeldOut) -> dict[str, Any]:
    """`scores`, with Wilson's 95% interval for the accuracy, and each class's errors."""
    rows, guesses = held.rows, held.logits.argmax(axis=1)
    right = int(np.sum(guesses == rows.labels))
    classes = {}
    for label in np.unique(rows.labels):
        counts = np.bincount(guesses[rows.labels == label], minlength=len(rows.classes))
        wrong = [other for other in np.argsort(-counts, stable=True) if other != label]
        classes[rows.classes[label]] = {
            "rows": int(counts.sum()),
            "recall": float(counts[label] / counts.sum()),
            "taken_for": {rows.classes[i]: int(counts[i]) for i in wrong if counts[i]},
        }
    return {
        **scores(held.logits, rows.probabilities),
        "interval": list(scipy.stats.binomtest(right, len(rows)).proportion_ci(method="wilson")),
        "calibration_error": calibration_error(held.logits, rows.labels),
        "classes": classes,
    }


def suspect_labels(inputs: TrainingInputs, held: HeldOut | None) -> list[dict[str, Any]] | None:
    """The training rows that a classifier which never saw them surely puts in another class.

    `held` are the run's own folds. Unless those cover all rows, the encoder is asked, frozen.
    None means that the rows could not be checked.
    """
    config = inputs.config
    if config.validation.folds < 2:
        if not inputs.pretrained:
            return None
        judge = dataclasses.replace(
            config, learner=FROZEN, augment=AugmentConfig(), generator=GeneratorConfig()
        )
        rows = dataclasses.replace(originals(inputs.rows), unlabelled=(), origins=None)
        held = cross_validate(inputs.on(rows, judge), _FOLDS) if rows else None
    if held is None:
        return None
    rows, shares = held.rows, scipy.special.softmax(held.logits / held.temperature(), axis=1)
    guesses, own = shares.argmax(axis=1), shares[np.arange(len(rows)), rows.labels]
    doubted = np.flatnonzero((own <= _UNLIKELY) & (shares.max(axis=1) >= _SURE))
    return [
        {
            "row": int(rows.positions[row]) + 1,
            "text": rows.texts[row],
            "label": rows.classes[rows.labels[row]],
            "prediction": rows.classes[guesses[row]],
            "confidence": float(shares[row].max()),
        }
        for row in doubted[np.argsort(own[doubted], stable=True)]
    ]
