"""Chooses, by leaving out one row at a time, how often each entity type's words are replaced.

New words teach a tagger to tell a mention by its context. That pays where new rows bring new words
and the context does tell the type, as in "play ... by". Where only the word tells it, as with the
names in tweets, they teach the tagger to guess.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ..words import split_words
from .entities import Entities
from .examples import Text

_NO_HINT, _CLEAR_HINT = 0.1, 0.3  # How often a word beside a mention must foretell its type.
_PRIOR_MENTIONS = 10  # A rare type is taken to be like all types together.


class _Unit(NamedTuple):
    """A mention, or a word outside one, which has no type. `beside` names its two neighbours."""

    type: str | None
    words: list[str]
    beside: list[tuple[str, str]]


def fill_rates(
    texts: Sequence[Text], entities: Sequence[Entities], types: Sequence[str]
) -> Float[np.ndarray, " type"]:
    """For each type, the share of its words that no other row has, or less if context is no help.

    >>> from textgraft.data.entities import Entity
    >>> from textgraft.data.fill_rates import fill_rates
    >>> texts = [("Play Help on air",), ("Play Rain on air",)]
    >>> entities = [(Entity(5, 9, "song"), Entity(13, 16, "radio"))] * 2
    >>> fill_rates(texts, entities, ["song", "radio"]).tolist()
    [1.0, 0.0]
    """
    rows = [_units(text, own) for (text,), own in dict(zip(texts, entities, strict=True)).items()]
    counts = [Counter(_facts(row)) for row in rows]
    totals = Counter(fact for row in rows for fact in _facts(row))
    new: dict[str, list[bool]] = {name: [] for name in types}
    hints: dict[str, list[float]] = {name: [] for name in types}
    for row, own in zip(rows, counts, strict=True):
        for name, words, beside in row:
            if name is not None:
                new[name] += [totals[name, word] == own[name, word] for word in words]
                seen = [totals[side] - own[side] for side in beside]
                right = [totals[name, side] - own[name, side] for side in beside]
                hints[name].append(max(np.divide(right, np.maximum(seen, 1))))

    overall = fmean([hint for name in types for hint in hints[name]] or [0])
    hint = [fmean([*hints[name], *[overall] * _PRIOR_MENTIONS]) for name in types]
    novelty = [fmean(new[name] or [0]) for name in types]
    return (np.interp(hint, [_NO_HINT, _CLEAR_HINT], [0, 1]) * novelty).astype(np.float32)


def _units(text: str, entities: Entities) -> list[_Unit]:
    def words(start: int, end: int) -> list[str]:
        part = text[start:end].casefold()
        return [part[first:last] for first, last in split_words(part)]

    found: list[tuple[str | None, list[str]]] = []
    done = 0
    for start, end, name in entities:
        found += [*((None, [word]) for word in words(done, start)), (name, words(start, end))]
        done = end
    found += [(None, [word]) for word in words(done, len(text))]
    names = ["", *(f"[{kind}]" if kind else own[0] for kind, own in found), ""]
    return [
        _Unit(kind, own, [("after", left), ("before", right)])
        for (kind, own), left, right in zip(found, names, names[2:], strict=False)
    ]


def _facts(row: list[_Unit]) -> Iterator[object]:
    """What is counted: each context, and each context and word together with its type."""
    for name, words, beside in row:
        yield from beside
        if name is not None:
            yield from ((name, fact) for fact in [*beside, *words])
