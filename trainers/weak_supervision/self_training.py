"""Self-training: a classifier labels the unlabelled rows, and is fitted again on the surest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

Logits = Float[np.ndarray, "row class"]

_KEPT = (0.5, 0.7, 0.9)  # The share of each class's rows that is kept, round by round.
_TEMPERATURE = 0.5
_WEIGHT = 0.3  # Of an unlabelled row, against 1 for a labelled one.
_MOST_WEIGHT = 20  # Of all unlabelled rows together, in multiples of the labelled ones.
_SINKHORN_STEPS = 30


class PseudoLabels(NamedTuple):
    """Soft labels for the unlabelled rows. A row that is not kept has the weight 0."""

    labels: Float[np.ndarray, "row class"]
    weights: Float[np.ndarray, " row"]


def self_train(
    predict: Callable[[PseudoLabels], Logits], rows: int, sizes: Float[np.ndarray, " class"]
) -> PseudoLabels:
    """Labels so many unlabelled `rows`.

    Args:
        predict: Fits a classifier to the labelled rows and these, and returns its logits for these.
        sizes: The weight of each class among the labelled rows.
    """
    pseudo = PseudoLabels(np.full((rows, len(sizes)), 1 / len(sizes)), np.zeros(rows))
    for kept in _KEPT:
        pseudo = pseudo_label(predict(pseudo), sizes, kept)
    return pseudo


def pseudo_label(logits: Logits, sizes: Float[np.ndarray, " class"], kept: float) -> PseudoLabels:
    """Keeps the surest share of each class, so that no class grows by being easy or large.

    The classes' shares among the unlabelled rows are unknown. They are taken to lie halfway between
    those of the labelled rows and those of the predictions.
    """
    predicted = np.bincount(logits.argmax(axis=1), minlength=len(sizes)) / len(logits)
    labels = _aligned(logits / _TEMPERATURE, (sizes / sizes.sum() + predicted) / 2)
    guesses, weights = labels.argmax(axis=1), np.zeros(len(labels))
    for label in np.unique(guesses):
        members = np.flatnonzero(guesses == label)
        surest = members[labels[members, label] >= np.quantile(labels[members, label], 1 - kept)]
        weights[surest] = min(_WEIGHT, _MOST_WEIGHT * sizes.sum() / len(labels))
    return PseudoLabels(labels, weights)


def _aligned(logits: Logits, shares: Float[np.ndarray, " class"]) -> Float[np.ndarray, "row class"]:
    """The probabilities, with each class's rescaled until their mean is its share (Sinkhorn)."""
    labels = scipy.special.softmax(logits.astype(float), axis=1) + 1e-30
    for _ in range(_SINKHORN_STEPS):
        labels *= shares / np.maximum(labels.mean(axis=0), 1e-30)
        labels /= labels.sum(axis=1, keepdims=True)
    return labels
