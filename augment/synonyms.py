"""A thesaurus as arrays, in which a row looks up its words by their pieces.

The key is a hash of the pieces, since a word id would go stale as soon as another method replaced
the word. What depends on a word's place, such as whether it is a name, is keyed by the token before
it too.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from ..models.hf.tokenizer import Tokenizer
from ..models.packing import power_of_two
from .batch import Batch, Role
from .kernels import NO_PIECE, word_lengths

PIECES = 6
"""The most pieces in a word that has a synonym, or is one."""

START = -2
"""Stands for the token before a text's first word."""

_ANYWHERE = -3
_LEAST_ROWS = 8192
_WEIGHTS = np.cumprod(np.full(PIECES + 1, 0x9E3779B1, np.uint32), dtype=np.uint32)
_NEUTRAL = np.array([0] * PIECES + [_ANYWHERE], np.int32)
_ARTICLES = ("a", "an", "A", "An")


class Drawn(NamedTuple):
    """At each word's first token, the `pieces` of a synonym, if one was `found`.

    Where the token before is "a" or "an" and does not suit the synonym, `article` is the other.
    """

    pieces: Int[Array, "token piece"]
    found: Bool[Array, " token"]
    article: Int[Array, " token"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Synonyms:
    """Words and their synonyms, from `data.load_synonyms` or `Synonyms.of`.

    A word is found by a hash of its pieces, and so is found too if another method wrote it. After
    certain tokens it has other synonyms or none, as a name has that is also a noun.

    Attributes:
        after: The token that must come before each word, if any.
        vowels: The synonyms that take "an".
        articles: The ids of "a", "an", "A" and "An", if a replacement is to mend them.
    """

    hashes: UInt32[Array | np.ndarray, " word"]
    words: Int[Array | np.ndarray, "word piece"]
    stop: Bool[Array | np.ndarray, " word"]
    starts: Int[Array | np.ndarray, " word+1"]
    entries: Int[Array | np.ndarray, "entry piece"]
    tokenizer: Tokenizer = dataclasses.field(metadata={"static": True})
    after: Int[Array | np.ndarray, " word"]
    vowels: Bool[Array | np.ndarray, " entry"]
    articles: Int[Array | np.ndarray, " 4"]

    @classmethod
    def of(
        cls,
        tokenizer: Tokenizer,
        synonyms: Mapping[str, Sequence[str]],
        stop_words: Collection[str] = (),
        *,
        after: Mapping[tuple[int, str], Sequence[str]] | None = None,
        takes_an: Callable[[str], bool] | None = None,
    ) -> "Synonyms":
        """Builds the table from each word's synonyms, without those that `tokenizer` cannot write.

        Args:
            after: A word's synonyms where it follows the token with some id, if they differ there.
            takes_an: Tells which synonyms need "an". With it, a replacement mends the article.
        """
        placed = {(_ANYWHERE, word): listed for word, listed in synonyms.items()}
        placed.update(after or {})
        written = {word for (_, own), listed in placed.items() for word in (own, *listed)}
        pieces = _pieces(tokenizer, sorted({*written, *_ARTICLES}))
        table: dict[tuple[int, ...], tuple[bool, set[tuple[int, ...]]]] = {}
        for (before, word), listed in sorted(placed.items()):
            if word in pieces:
                key, own = (*pieces[word], before), {pieces[s] for s in listed if s in pieces}
                # To an uncased tokenizer "Apple" is "apple", and then the stricter entry holds.
                own &= table[key][1] if key in table and before != _ANYWHERE else own
                table[key] = word in stop_words, own - {pieces[word]}
        nothing = (NO_PIECE,) * PIECES  # Keeps the arrays from being empty.
        table[*nothing, _ANYWHERE] = (True, {nothing})
        words = np.array(list(table), np.int32)
        words = words[np.argsort(_hash(words), kind="stable")]
        stop, entries = zip(*(table[tuple(word)] for word in words.tolist()), strict=True)
        starts = np.cumsum([0, *map(len, entries)], dtype=np.int32)
        flat = [entry for listed in entries for entry in sorted(listed)]
        with_an = {own for word, own in pieces.items() if takes_an and takes_an(word)}
        single = {word: own[0] for word, own in pieces.items() if own[1] == NO_PIECE}
        ids = [single.get(word, NO_PIECE) if takes_an else NO_PIECE for word in _ARTICLES]
        vowels, articles = np.array([entry in with_an for entry in flat]), np.array(ids, np.int32)
        words, vowels, stops = map(in_round_size, (words, vowels, np.array(stop)))
        starts = np.pad(starts, (0, len(words) + 1 - len(starts)), "edge")
        tables = words[:, :-1], stops, starts, in_round_size(np.array(flat, np.int32))
        return cls(_hash(words), *tables, tokenizer, words[:, -1], vowels, articles)

    def draw(self, row: Batch, draws: Float[Array, " token"], stop_words: bool) -> Drawn:
        """Each uniform number picks a synonym. Stop words have none, unless `stop_words`."""
        table, lengths = jax.tree.map(jnp.asarray, self), word_lengths(row)
        ahead = jnp.stack([jnp.roll(row.ids, -n) for n in range(PIECES)], axis=1)
        pieces = jnp.where(jnp.arange(PIECES) < lengths[:, None], ahead, NO_PIECE)
        before = jnp.roll(jnp.where(row.roles < Role.FIRST_PIECE.value, START, row.ids), 1)

        def find(context: Array) -> tuple[Array, Array]:
            words = jnp.column_stack([pieces, context])
            place = jnp.searchsorted(table.hashes, _hash(words)).clip(max=len(table.hashes) - 1)
            same_word = (table.words[place] == pieces).all(axis=1)
            return place, same_word & (table.after[place] == context)

        (here, special), (usual, found) = find(before), find(jnp.full_like(before, _ANYWHERE))
        place = jnp.where(special, here, usual)
        start, count = table.starts[place], table.starts[place + 1] - table.starts[place]
        found = (found | special) & (lengths > 0) & (lengths <= PIECES)
        found &= (count > 0) & (stop_words | ~table.stop[place])
        picked = (start + (draws * count).astype(int).clip(max=count - 1)).clip(min=0)

        articles, vowel = table.articles, table.vowels[picked]
        which = (before[:, None] == articles) & (jnp.roll(lengths, 1) == 1)[:, None]
        fitting = articles[which.argmax(axis=1) // 2 * 2 + vowel]
        wrong = which.any(axis=1) & (fitting != before)
        found &= ~(wrong & (jnp.roll(row.locked, 1) | (fitting == NO_PIECE)))
        return Drawn(table.entries[picked], found, jnp.where(wrong, fitting, NO_PIECE))


def _pieces(tokenizer: Tokenizer, words: Sequence[str]) -> dict[str, tuple[int, ...]]:
    encoded = [encoding.ids for encoding in tokenizer.encode(words)]
    decoded = tokenizer.backend.decode_batch(encoded, skip_special_tokens=False)
    return {
        word: (*ids, *[NO_PIECE] * (PIECES - len(ids)))
        for word, ids, back in zip(words, encoded, decoded, strict=True)
        if 0 < len(ids) <= PIECES and back.strip().lower() == word.lower()
    }


def in_round_size(table: np.ndarray, least: int = _LEAST_ROWS) -> np.ndarray:
    """Pads a table to a round size with its last row, so that tables share a compiled program."""
    size = max(least, power_of_two(len(table)))
    return table[np.arange(size).clip(max=len(table) - 1)]


def _hash(words: Int[Array | np.ndarray, "word piece+1"]) -> UInt32[Array | np.ndarray, " word"]:
    """Hashes a word's pieces and, in the last column, the token before it unless any will do."""
    return ((words - _NEUTRAL).astype(np.uint32) * _WEIGHTS).sum(axis=1, dtype=np.uint32)
