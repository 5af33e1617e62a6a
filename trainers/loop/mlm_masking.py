"""What a language model is fitted on: the tokens to predict, and the input to predict them from."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from ...augment.base import uniforms
from ...augment.batch import Batch, Role
from ...augment.kernels import lowest
from ...models.hf.tokenizer import Tokenizer

SHARE = 0.15
_MOST = 20


def targets(
    tokenizer: Tokenizer, key: PRNGKeyArray, row: Batch
) -> tuple[Int[Array, " token"], Bool[Array, " token"]]:
    """A row's input ids, and which of its tokens to predict.

    With a mask token, that is BERT's recipe: 15% of the tokens, from 1 to 20, of which 80% are
    masked, 10% are random and 10% are kept. Without, it is all tokens, as they are.
    """
    pieces = row.roles >= Role.FIRST_PIECE.value
    if tokenizer.mask_id is None:
        return row.ids, pieces
    order, fate, word = (uniforms(part, len(row.ids)) for part in jax.random.split(key, 3))
    chosen = lowest(order, pieces, jnp.clip(jnp.round(SHARE * pieces.sum()), 1, _MOST))
    words = jnp.asarray(np.flatnonzero(tokenizer.whole_words))
    hidden = jnp.where(fate < 0.8, tokenizer.mask_id, words[(word * len(words)).astype(int)])
    return jnp.where(chosen & (fate < 0.9), hidden, row.ids), chosen


def most_targets(tokenizer: Tokenizer, rows: int, tokens: int) -> int:
    """An upper bound on the targets among so many rows and tokens."""
    return tokens if tokenizer.mask_id is None else min(tokens, int(SHARE * tokens) + rows)
