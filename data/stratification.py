"""Stratified choices among rows that have several labels each."""

import numpy as np
from jaxtyping import Bool, Int

Indicators = Bool[np.ndarray, "row class"]
Chosen = Bool[np.ndarray, " row"]


def stratify(
    labels: Indicators, sizes: Int[np.ndarray, " fold"], rng: np.random.Generator
) -> Int[np.ndarray, " row"]:
    """Each row's fold, by iterative stratification (Sechidis, Tsoumakas and Vlahavas 2011).

    The label with the fewest rows left is dealt first, and each of its rows goes to the fold that
    lacks the most of it. Unlike in the paper, a full fold takes no more, so `sizes` are exact.
    """
    left, room = labels.sum(axis=0), np.array(sizes)
    lacking = np.outer(left, room / room.sum())
    rows_with = np.ascontiguousarray(labels.T)
    dealt = np.full(len(labels), -1)
    while left.any():
        rarest = np.where(left > 0, left, len(labels) + 1).argmin()
        for row in rng.permutation(np.flatnonzero(rows_with[rarest] & (dealt < 0))):
            own = np.flatnonzero(labels[row])
            # The last key counts most. The row's other labels break a tie, and then chance.
            keys = rng.random(len(room)), room, lacking[own].sum(axis=0), lacking[rarest], room > 0
            dealt[row] = fold = np.lexsort(keys)[-1]
            lacking[own, fold] -= 1
            left[own] -= 1
            room[fold] -= 1
    dealt[dealt < 0] = rng.permutation(np.repeat(np.arange(len(room)), room))  # With no label.
    return dealt


def share(labels: Indicators, fraction: float, rng: np.random.Generator) -> Chosen:
    """That share of the rows, and about that share of each label's."""
    count = max(round(fraction * len(labels)), 1)
    return stratify(labels, np.array([count, len(labels) - count]), rng) == 0


def spare_share(labels: Indicators, fraction: float, rng: np.random.Generator) -> Chosen:
    """A `share`, without the rows that must stay for every label to keep one."""
    chosen = np.zeros(len(labels), bool)
    spare = ~labels[:, labels.sum(axis=0) == 1].any(axis=1)
    if spare.any():
        chosen[spare] = share(labels[spare], min(fraction / spare.mean(), 1), rng)
    lost = ~labels[~chosen].any(axis=0)
    for row in np.flatnonzero(chosen):
        if np.any(labels[row] & lost):
            chosen[row] = False
            lost &= ~labels[row]
    return chosen


def cover(labels: Indicators, shots: int, rng: np.random.Generator) -> Chosen:
    """Few rows among which every label has `shots`, or all that it has.

    Each round gives every label one more row, so a larger sample contains a smaller one. The
    rarest label chooses first, and takes the row that serves the most labels that are short.
    """
    order = rng.permutation(len(labels))
    labels = labels[order]
    rows_with, sizes = np.ascontiguousarray(labels.T), labels.sum(axis=0)
    chosen, counts = np.zeros(len(labels), bool), np.zeros_like(sizes)
    for wanted in range(1, shots + 1):
        quotas = np.minimum(sizes, wanted)
        for label in np.argsort(sizes, kind="stable"):
            if counts[label] < quotas[label]:
                rows = np.flatnonzero(rows_with[label] & ~chosen)
                best = rows[np.count_nonzero(labels[rows] & (counts < quotas), axis=1).argmax()]
                chosen[best] = True
                counts += labels[best]
    return chosen[np.argsort(order)]


def top_up(labels: Indicators, target: int, rng: np.random.Generator) -> Int[np.ndarray, " row"]:
    """The copies of each row with which every label that has rows gets at least `target`.

    The rarest label goes first, and its rows take turns. A copy counts for all its labels.
    """
    sizes = labels.sum(axis=0)
    copies, counts = np.zeros(len(labels), int), sizes.copy()
    for label in np.argsort(sizes, kind="stable"):
        if 0 < counts[label] < target:
            rows = rng.permutation(np.flatnonzero(labels[:, label]))
            each, extra = divmod(target - counts[label], len(rows))
            more = each + (np.arange(len(rows)) < extra)
            copies[rows] += more
            counts += more @ labels[rows]
    return copies
