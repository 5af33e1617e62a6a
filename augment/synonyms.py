"""A thesaurus as arrays, in which a row looks up its words by their pieces."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from ..models.hf.tokenizer import Tokenizer
from .batch import Batch
from .kernels import NO_PIECE, word_lengths

PIECES = 6
"""The most pieces in a word that has a synonym, or is one."""

_WEIGHTS = np.cumprod(np.full(PIECES, 0x9E3779B1, np.uint32), dtype=np.uint32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Synonyms:
    """Words and their synonyms, from `data.load_synonyms` or `Synonyms.of`.

    A word is found by a hash of its pieces, and so is found too if another method wrote it.
    """

    hashes: UInt32[Array | np.ndarray, " word"]
    words: Int[Array | np.ndarray, "word piece"]
    stop: Bool[Array | np.ndarray, " word"]
    starts: Int[Array | np.ndarray, " word+1"]
    entries: Int[Array | np.ndarray, "entry piece"]
    tokenizer: Tokenizer = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        tokenizer: Tokenizer,
        synonyms: Mapping[str, Sequence[str]],
        stop_words: Collection[str] = (),
    ) -> "Synonyms":
        """Leaves out what `tokenizer` cannot write: whatever does not decode to itself."""
        written = sorted({*synonyms, *(s for listed in synonyms.values() for s in listed)})
        encoded = [encoding.ids for encoding in tokenizer.encode(written)]
        decoded = tokenizer.backend.decode_batch(encoded, skip_special_tokens=False)
        pieces = {
            word: (*ids, *[NO_PIECE] * (PIECES - len(ids)))
            for word, ids, back in zip(written, encoded, decoded, strict=True)
            if 0 < len(ids) <= PIECES and back.strip().lower() == word.lower()
        }
        table = {
            pieces[word]: (
                word in stop_words,
                sorted({pieces[s] for s in listed if s in pieces} - {pieces[word]}),
            )
            for word, listed in sorted(synonyms.items())
            if word in pieces
        }
        nothing = (NO_PIECE,) * PIECES  # Keeps the arrays from being empty.
        table[nothing] = (True, [nothing])
        words = np.array(list(table), np.int32)
        words = words[np.argsort(_hash(words), kind="stable")]
        stop, entries = zip(*(table[tuple(word)] for word in words.tolist()), strict=True)
        starts = np.cumsum([0, *map(len, entries)], dtype=np.int32)
        flat = np.array([entry for listed in entries for entry in listed], np.int32)
        return cls(_hash(words), words, np.array(stop), starts, flat, tokenizer)

    def draw(
        self, row: Batch, draws: Float[Array, " token"], stop_words: bool
    ) -> tuple[Int[Array, "token piece"], Bool[Array, " token"]]:
        """At each word's first token, the synonym that a uniform number picks, and if it has one.

        Stop words count as having none, unless `stop_words`.
        """
        table, lengths = jax.tree.map(jnp.asarray, self), word_lengths(row)
        ahead = jnp.stack([jnp.roll(row.ids, -n) for n in range(PIECES)], axis=1)
        words = jnp.where(jnp.arange(PIECES) < lengths[:, None], ahead, NO_PIECE)
        place = jnp.searchsorted(table.hashes, _hash(words)).clip(max=len(table.hashes) - 1)
        start, count = table.starts[place], table.starts[place + 1] - table.starts[place]
        found = (table.words[place] == words).all(axis=1) & (lengths > 0) & (lengths <= PIECES)
        found &= (count > 0) & (stop_words | ~table.stop[place])
        picked = (start + (draws * count).astype(int).clip(max=count - 1)).clip(min=0)
        return table.entries[picked], found


def _hash(words: Int[Array | np.ndarray, "word piece"]) -> UInt32[Array | np.ndarray, " word"]:
    return (words.astype(np.uint32) * _WEIGHTS).sum(axis=1, dtype=np.uint32)
