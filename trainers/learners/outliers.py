"""Synthetic texts that belong to no class: training rows with random words for their own."""

import functools
import zlib
from collections.abc import Sequence

import numpy as np

from ...data import Tokenizer
from ...data.english import STOP_WORDS
from ...data.examples import Text
from ...words import split_words

_MOST_ROWS = 128
_MOST_WORDS = 24
_VOCABULARY = 10_000  # Most tokenizers list their commonest words first.


def synthetic_outliers(rows: Sequence[Text], tokenizer: Tokenizer) -> list[Text]:
    """They keep the rows' stop words, so that a way of asking is no sign of a class.

    A row's hash decides all that is random, so that folds share the outliers and their vectors.
    """
    words = _common_words(tokenizer)
    return [(_with_random_words(row, words),) for row in sorted(rows, key=_hash)[:_MOST_ROWS]]


def _with_random_words(row: Text, words: Sequence[str]) -> str:
    (text,), rng, pieces, done = row, np.random.default_rng(_hash(row)), [], 0
    for start, end in split_words(text)[:_MOST_WORDS]:
        word = text[start:end]
        if word[0].isalnum() and word.lower() not in STOP_WORDS:
            word = words[int(rng.integers(len(words)))]
        pieces += [text[done:start], word]
        done = end
    return "".join(pieces)


@functools.lru_cache(1)
def _common_words(tokenizer: Tokenizer) -> list[str]:
    first = range(min(len(tokenizer), _VOCABULARY))
    pieces = [piece.strip() for piece in tokenizer.backend.decode_batch([[i] for i in first])]
    words = [piece for piece in pieces if piece.isalpha() and piece.lower() not in STOP_WORDS]
    return [word for word in words if len(word) > 2] or pieces


def _hash(row: Text) -> int:
    return zlib.crc32(row[0].encode(errors="replace"))
