"""The likeliest sequence of IOB2 tags that is valid: each I follows a B or an I of its type."""

import numpy as np
from jaxtyping import Float, Int


def best_tags(
    scores: Float[np.ndarray, "word tag"], adjacency_penalty: float = 0.0
) -> Int[np.ndarray, " word"]:
    """Viterbi's algorithm. The tags are O, and then B and I of each type in turn.

    An entity that begins directly after another costs `adjacency_penalty`.

    >>> best_tags(np.log([[0.5, 0.4, 0.1], [0.1, 0.1, 0.8]])).tolist()  # O and then I is invalid.
    [1, 2]
    """
    words, tags = scores.shape
    begins, inside = np.arange(1, tags, 2), np.arange(2, tags, 2)
    penalties = np.where(np.arange(tags) == 0, 0, adjacency_penalty)
    totals = np.full(tags, -np.inf)
    totals[0] = 0  # As if an O stood before the text.
    before = np.empty((words, tags), int)
    for word in range(words):
        before[word, 0] = totals.argmax()
        before[word, begins] = np.argmax(totals - penalties)
        before[word, inside] = np.where(totals[inside] > totals[inside - 1], inside, inside - 1)
        totals = totals[before[word]] + scores[word]
        totals[begins] -= penalties[before[word, begins]]
    path, tag = np.empty(words, int), totals.argmax()
    for word in reversed(range(words)):
        path[word], tag = tag, before[word, tag]
    return path
