"""Fits a logistic regression to a frozen sentence encoder's vectors of rows and their copies."""

from typing import NamedTuple

import numpy as np

from ... import data
from ...errors import UserError
from ..loop.evaluation import scores
from ..loop.state import Progress
from .embedding import Embedder, Text
from .inputs import TrainingInputs
from .logistic import Regression, regress

C_VALUES = (0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)
"""The inverse penalties that dev chooses among. In a history, they are the steps 1, 2, ..."""


class Fitted(NamedTuple):
    """`copies` are the source row, the text and the label of each copy that was trained on."""

    regression: Regression
    progress: Progress
    copies: list[tuple[int, Text, np.ndarray]]


def fit_frozen(inputs: TrainingInputs, dev: data.Examples, embed: Embedder) -> Fitted:
    """The loss is that of fine-tuning: mean CE(originals) + γ·mean CE(usable copies)."""
    settings, rows = inputs.config.augment, len(inputs.rows)
    if settings.gamma < 0:
        raise UserError("With a frozen encoder, config.augment.gamma must be at least 0.")
    texts, labels, faults = inputs.with_copies()
    usable = [rows + place for place, fault in enumerate(faults) if fault is None]
    chosen = [*range(rows * settings.originals), *usable]
    weights = np.where(np.less(chosen, rows), 1, settings.gamma * rows / max(len(usable), 1))
    trained, held = embed([texts[row] for row in chosen]), embed(dev.texts).vectors

    regressions = [regress(trained.vectors, labels[chosen], weights, c) for c in C_VALUES]
    history = [
        {"step": step, "c": c, **scores(regression(held), dev.probabilities)}
        for step, (c, regression) in enumerate(zip(C_VALUES, regressions, strict=True), 1)
    ]
    counts = {
        "synthetic_rows": len(faults),
        "unchanged_rows": len(faults) - len(usable),
        "tokens": int(trained.tokens.sum()),
    }
    progress = Progress(len(history), history, counts)
    copies = [(row % rows, texts[row], labels[row]) for row in usable]
    return Fitted(regressions[progress.best_step - 1], progress, copies)
