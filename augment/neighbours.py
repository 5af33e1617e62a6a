"""Some words' nearest neighbours in an encoder's word table."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from ..errors import UserError
from ..models.hf.tokenizer import Tokenizer
from .synonyms import in_round_size

MOST_NEIGHBOURS = 128

_CHUNK = 256  # Words whose similarities exist at once: 256 MB for a table of 250,000.
_LEAST_WORDS = 1024


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Neighbours:
    """What `mention_fill` draws from, as `data.word_neighbours` returns it.

    Attributes:
        ids: The tokens that have neighbours, in order, after a -1 that stands for all others.
        nearest: Those of each, by falling cosine. All are whole words of letters or digits.
    """

    ids: Int[Array | np.ndarray, " word"]
    nearest: Int[Array | np.ndarray, "word neighbour"]
    tokenizer: Tokenizer = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls, tokenizer: Tokenizer, table: Float[ArrayLike, "vocabulary hidden"], ids: ArrayLike
    ) -> "Neighbours":
        """Finds the neighbours of those `ids` that begin a word of letters or digits."""
        vectors = np.asarray(table, np.float32)
        if vectors.ndim != 2 or len(vectors) < len(tokenizer):
            raise UserError(
                f"A word table needs a vector for each of the tokenizer's {len(tokenizer)} pieces, "
                f"but this one has the shape {vectors.shape}."
            )
        words = np.flatnonzero(plain_words(tokenizer))
        if (count := min(MOST_NEIGHBOURS, len(words) - 1)) < 1:
            raise UserError(
                "The tokenizer has fewer than two whole words, so none has a neighbour."
            )
        own = np.intersect1d(np.asarray(ids, int), np.flatnonzero(tokenizer.kinds[0]))
        candidates = vectors[words]
        candidates /= np.linalg.norm(candidates, axis=1, keepdims=True).clip(min=1e-9)
        nearest = [np.full((1, count), -1)]
        for chunk in np.split(own, range(_CHUNK, len(own), _CHUNK)):
            distances = np.where(chunk[:, None] == words, np.inf, -vectors[chunk] @ candidates.T)
            best = np.argpartition(distances, count - 1, axis=1)[:, :count]
            order = np.take_along_axis(distances, best, axis=1).argsort(axis=1)
            nearest.append(words[np.take_along_axis(best, order, axis=1)])
        tables = np.append(-1, own), np.concatenate(nearest)
        known, found = (in_round_size(x.astype(np.int32), _LEAST_WORDS) for x in tables)
        return cls(known, found, tokenizer)

    def draw(self, ids: Int[Array, " token"], draws: Float[Array, " token"], k: int) -> Array:
        """Each uniform number picks one of its token's `k` nearest, or -1 if that has none."""
        known, nearest = jnp.asarray(self.ids), jnp.asarray(self.nearest)
        place = jnp.searchsorted(known, ids).clip(max=len(known) - 1)
        rank = (draws * min(k, nearest.shape[1])).astype(int)
        return jnp.where(known[place] == ids, nearest[place, rank], -1)


def plain_words(tokenizer: Tokenizer) -> np.ndarray:
    """Which pieces are whole words that begin with a letter or a digit."""
    return tokenizer.whole_words & tokenizer.kinds[0]
