"""The probability from which each of several labels is predicted, chosen on held-out rows."""

import numpy as np
import scipy.special
from jaxtyping import Float

from ...models.tasks import Labels, Logits, f1

_COMMON = np.linspace(0.05, 0.5, 19)
_SPREAD = 0.4  # Of the prior on how far a label's threshold lies from the common one, in logits.
_NEWTON_STEPS = 10


def choose_thresholds(
    logits: Logits, truth: Labels, weights: Float[np.ndarray, " row"]
) -> Float[np.ndarray, " class"]:
    """Those that give the best micro F1, for `logits` that are calibrated over all labels together.

    With calibrated probabilities, the best threshold is half of the best F1 (Lipton et al. 2014).
    That varies less from sample to sample than the threshold that happens to score best. A label
    that is predicted too seldom gets a lower one, and a label with few rows stays near it.
    """
    probabilities, scores = scipy.special.expit(logits), []
    for threshold in _COMMON:
        guesses = probabilities >= threshold
        hits, marked = (weights @ cells.sum(axis=1) for cells in (guesses * truth, guesses + truth))
        scores.append(f1(hits, marked))
    common = max(max(scores) / 2, _COMMON[0])
    return scipy.special.expit(scipy.special.logit(common) - _offsets(logits, truth, weights))


def _offsets(
    logits: Logits, truth: Labels, weights: Float[np.ndarray, " row"]
) -> Float[np.ndarray, " class"]:
    """What to add to each label's logits to make its rows likeliest, with a prior around 0."""
    offsets = np.zeros(logits.shape[1], logits.dtype)
    for _ in range(_NEWTON_STEPS):
        predicted = scipy.special.expit(logits + offsets)
        slope = weights @ (truth - predicted) - offsets / _SPREAD**2
        curvature = weights @ (predicted * (1 - predicted)) + 1 / _SPREAD**2
        offsets += np.clip(slope / curvature, -1, 1)
    return offsets.astype(float)
