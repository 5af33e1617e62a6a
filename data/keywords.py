"""The words that mark a class, found from labelled rows."""

import collections
import itertools
import logging
from typing import Any

import numpy as np
import regex
import scipy  # Loads `stats`, which is slow to import, only when it is used.

from ..errors import UserError
from ..words import WORD_EDGE, split_words
from .english import STOP_WORDS
from .examples import Examples
from .files.label_names import as_sentence

log = logging.getLogger(__name__)

_CHANCE = 0.01  # Lowered by the root of the number of classes, each of which is tried.
_LIFT = 2  # A class's rows must have the word so many times as often as the others.
_STOP_WORD_SHARE = 0.5
_SHOWN = 12


def find_keywords(rows: Examples) -> list[str]:
    """The words that mark a class, in lower case, with the most significant first.

    A word marks a class if Fisher's exact test finds it in more of that class's rows than chance
    would. A stop word does only if most of its rows are of that class. The words of the labels'
    own names count too. With several labels a row, a class's rows are all those that have it.
    """
    if len(sizes := rows.sizes) < 2:
        raise UserError("To find the words that mark a class, there must be two or more labels.")
    pairs, totals = collections.Counter[tuple[str, int]](), collections.Counter[str]()
    for texts, labels in zip(rows.texts, rows.labels, strict=True):
        classes = np.flatnonzero(labels == 1) if rows.schema.multi_label else [labels]
        totals.update(found := _words(" ".join(texts)))
        pairs.update(itertools.product(found, map(int, classes)))
    words = np.array([word for word, _ in pairs], object)
    own, total = np.array([*pairs.values()], int), np.array([totals[word] for word in words], int)
    size = sizes[[label for _, label in pairs]]
    likely = (own > 1) & (own * (len(rows) - size) >= _LIFT * (total - own) * size)
    likely &= np.array([word not in STOP_WORDS for word in words], bool) | (
        own > _STOP_WORD_SHARE * total
    )
    chances = scipy.stats.hypergeom.sf(own[likely] - 1, len(rows), total[likely], size[likely])
    sure = words[likely][np.argsort(chances)][: np.sum(chances < _CHANCE / np.sqrt(len(sizes)))]
    named = {word for name in rows.classes for word in _words(as_sentence(name))} - STOP_WORDS
    return list(dict.fromkeys([*sure, *sorted(named & totals.keys())]))


def keyword_patterns(rows: Examples) -> list[Any]:
    """For `protect`: one pattern that matches every keyword, or no pattern if there are none."""
    if not (words := find_keywords(rows)):
        log.warning("No word clearly marks a class in these rows, so no keyword is protected.")
        return []
    more = f", and {len(words) - _SHOWN} more" if len(words) > _SHOWN else ""
    log.info(f"These words mark a class, and are protected: {', '.join(words[:_SHOWN])}{more}.")
    return [regex.compile(rf"{WORD_EDGE}\L<words>{WORD_EDGE}", regex.I | regex.V1, words=words)]


def _words(text: str) -> set[str]:
    return {text[start:end].lower() for start, end in split_words(text) if text[start].isalnum()}
