"""Self-training: a classifier labels the unlabelled rows, and is fitted again on the surest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Bool, Float

Logits = Float[np.ndarray, "row class"]
Probabilities = Float[np.ndarray, "row class"]

_KEPT = (0.5, 0.7, 0.9)  # The share of each class's rows that is kept, round by round.
_TEMPERATURE = 0.5
_WEIGHT = 0.3  # Of an unlabelled row, against 1 for a labelled one.
_MOST_WEIGHT = 20  # Of all unlabelled rows together, in multiples of the labelled ones.
_SINKHORN_STEPS = 30


class PseudoLabels(NamedTuple):
    """Soft labels for the unlabelled rows. A row that is not kept has the weight 0."""

    labels: Probabilities
    weights: Float[np.ndarray, " row"]


def self_train(
    predict: Callable[[PseudoLabels], Logits], rows: int, classes: int, labelled: float
) -> PseudoLabels:
    """Labels so many unlabelled `rows`.

    Args:
        predict: Fits a classifier to the labelled rows and these, and returns its logits for these.
        labelled: The weight of all labelled rows together.
    """
    weight = min(_WEIGHT, _MOST_WEIGHT * labelled / rows)
    pseudo = PseudoLabels(np.full((rows, classes), 1 / classes), np.zeros(rows))
    for share in _KEPT:
        labels, kept = pseudo_label(predict(pseudo), share)
        pseudo = PseudoLabels(labels, weight * kept)
    return pseudo


def pseudo_label(logits: Logits, share: float) -> tuple[Probabilities, Bool[np.ndarray, " row"]]:
    """Soft labels, and which rows are among the surest `share` of their class.

    The classes get the shares that the predictions have. Even shares, or those of the labelled
    rows, would push a large class's rows into the small classes.
    """
    predicted = np.bincount(logits.argmax(axis=1), minlength=logits.shape[1]) / len(logits)
    labels = _aligned(logits / _TEMPERATURE, predicted)
    guesses, kept = labels.argmax(axis=1), np.zeros(len(labels), bool)
    for label in np.unique(guesses):
        sureness = labels[guesses == label, label]
        kept[guesses == label] = sureness >= np.quantile(sureness, 1 - share)
    return labels, kept


def _aligned(logits: Logits, shares: Float[np.ndarray, " class"]) -> Probabilities:
    """The probabilities, with each class's rescaled until their mean is its share (Sinkhorn)."""
    labels = scipy.special.softmax(logits.astype(float), axis=1) + 1e-30
    for _ in range(_SINKHORN_STEPS):
        labels *= shares / np.maximum(labels.mean(axis=0), 1e-30)
        labels /= labels.sum(axis=1, keepdims=True)
    return labels
