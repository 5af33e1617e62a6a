"""Typos. They edit letters and not tokens, so they are made on strings, on the host."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import regex

from ...errors import UserError, unknown
from ...words import UNSPACED, Offsets, split_words

_LATIN = {
    "qwerty": "qwertyuiop asdfghjkl zxcvbnm",
    "qwertz": "qwertzuiopü asdfghjklöä yxcvbnm",
    "azerty": "azertyuiop qsdfghjklmù wxcvbn",
}
_OTHER_SCRIPTS = (
    "йцукенгшщзхъ фывапролджэ ячсмитьбю",
    "_ςερτυθιοπ ασδφγηξκλ ζχψωβνμ",
    "__קראטוןםפ שדגכעיחלךף זסבהנמצתץ",
    "ضصثقفغعهخحجد شسيبلاتنمكط ئءؤر_ىةوزظ",
)
"""The three rows of letters on each script's usual keyboard. `_` is a key with no letter."""

_WORD = regex.compile(rf"(?:[[\p{{L}}\p{{M}}]--{UNSPACED}]++[\-'’\u200c]?)++", regex.VERSION1)
_ACCENTED = regex.compile(r"(?![йЙ])[\p{Latin}\p{Greek}\p{Cyrillic}]\p{M}*")

Letters = list[str]
"""A word's characters, each with the marks that combine with it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Typo:
    """Gives each word one slip of the keyboard with probability `rate`, and each text at least one.

    A slip hits a neighbouring key, or drops, doubles or swaps letters. A text also loses its
    accents, and its capitals, each with probability `rate`. `layout` is the Latin keyboard.
    """

    rate: float = 0.3
    layout: Literal["qwerty", "qwertz", "azerty"] = "qwerty"

    def __post_init__(self) -> None:
        if not 0 <= self.rate <= 1:
            raise UserError(f"typo needs a rate from 0 to 1, not {self.rate}.")
        if self.layout not in _LATIN:
            raise unknown("layout", self.layout, _LATIN)

    def __call__(
        self, text: str, rng: np.random.Generator, protect: Sequence[re.Pattern[str]] = ()
    ) -> str:
        """Only words of letters change, and none that touches a match of `protect`."""
        for start, end, word in reversed(self.edits(text, rng, protect)):
            text = text[:start] + word + text[end:]
        return text

    def edits(
        self,
        text: str,
        rng: np.random.Generator,
        protect: Sequence[re.Pattern[str]] = (),
        mentions: Sequence[Offsets] = (),
    ) -> list[tuple[int, int, str]]:
        """The start, the end and the new form of each word that changes. None is in a mention."""
        kept = np.zeros(len(text), bool)
        matches = (match.span() for pattern in protect for match in pattern.finditer(text))
        for start, end in (*matches, *mentions):
            kept[start:end] = True
        free = [
            (start, end)
            for start, end in split_words(text)
            if _WORD.fullmatch(text, start, end) and not kept[start:end].any()
        ]
        words = [text[start:end] for start, end in free]
        losses: list[Callable[[str], str]] = [_without_accents, str.lower]
        for lose in losses:
            words = list(map(lose, words)) if rng.random() < self.rate else words

        letters = [regex.findall(r"\X", word) for word in words]
        draws = np.where([len(word) > 1 for word in letters], rng.random(len(words)), np.inf)
        slips = (draws < self.rate) | ((draws == draws.min(initial=1)) & (self.rate > 0))
        written = (
            (start, end, "".join(self._slipped(word, rng) if slip else word))
            for (start, end), word, slip in zip(free, letters, slips, strict=True)
        )
        return [(start, end, word) for start, end, word in written if word != text[start:end]]

    def _slipped(self, word: Letters, rng: np.random.Generator) -> Letters:
        at = rng.choice([place for place, letter in enumerate(word) if letter != "-"])
        before, letter, after = word[:at], word[at], word[at + 1 :]
        slips = [[*before, *after], [*before, letter, letter, *after]]
        if after and after[0] not in (letter, "-"):
            slips.append([*before, after[0], letter, *after[1:]])
        keys = _neighbours(self.layout)
        if near := keys.get(letter.lower()) or keys.get(_without_accents(letter).lower()):
            hit = near[rng.integers(len(near))]
            slips.append([*before, hit.upper() if letter.isupper() else hit, *after])
        return slips[rng.integers(len(slips))]


@functools.cache
def _neighbours(layout: str) -> dict[str, list[str]]:
    """The keys next to each key. Each row of keys lies half a key right of the one above it."""
    found = {}
    for keyboard in (_LATIN[layout], *_OTHER_SCRIPTS):
        places = {
            key: complex(column + row / 2, row)
            for row, keys in enumerate(keyboard.split())
            for column, key in enumerate(keys)
            if key != "_"
        }
        for key, place in places.items():
            found[key] = [other for other in places if 0 < abs(places[other] - place) < 1.2]
    return found


def _without_accents(word: str) -> str:
    """Drops Latin, Greek and Cyrillic accents. In other scripts a combining mark may be a vowel."""
    return _ACCENTED.sub(lambda letter: unicodedata.normalize("NFD", letter[0])[0], word)
