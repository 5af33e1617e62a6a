"""Text Smoothing (Wu et al., ACL 2022, arXiv 2202.13840).

`Batch.smoothed` holds the language model's last states, since probabilities over the vocabulary
would be far larger. The word vectors are computed from them in chunks, under `jax.checkpoint`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from ...errors import UserError
from ...models import Layout, MaskedLM
from ...models.layers.blocks import TokenKeys
from ...models.layers.hardware import chunk_size
from ...models.shapes import States
from ..base import Augmentation, row_keys, uniforms
from ..batch import Batch, Role, Smoothed
from ..lm_inference import in_chunks
from ..options import Static, is_share, number, require
from ..protocols import MASKED_LM, call, following

_CHUNK = 512  # Tokens whose softmax exists at once: 60 MB for BERT.


def smooth(
    ids: Int[ArrayLike, "*shape"],
    logits: Float[ArrayLike, "*shape vocabulary"],
    *,
    one_hot: ArrayLike = 0.1,
    temperature: ArrayLike = 1.0,
) -> Float[Array, "*shape vocabulary"]:
    """Q = λ·onehot(ids) + (1 - λ)·softmax(logits / temperature), where λ is `one_hot`.

    λ is one number, or one for each token. Multiply Q by a word table to get the vectors to read.

    >>> print(augment.smooth(2, jax.numpy.zeros(4), one_hot=0.5))
    [0.125 0.125 0.625 0.125]
    """
    guesses, own = jax.nn.softmax(jnp.divide(logits, temperature)), jnp.expand_dims(one_hot, -1)
    return own * jax.nn.one_hot(ids, guesses.shape[-1]) + (1 - own) * guesses


def smoothing(
    lm: MaskedLM | Callable[..., Array],
    *,
    one_hot: float = 0.1,
    temperature: float = 1.0,
    dropout: bool = True,
) -> Augmentation:
    """Replaces each token by a distribution over the vocabulary.

        P = softmax(LM(ids) / temperature)      the LM is frozen
        Q = λ·onehot(ids) + (1 - λ)·P           special and locked tokens stay one-hot

    The classifier reads Q·E, with E its own word table: pass it `word_vectors(batch, E, layout)`
    of this augmentation, or of a chain that ends in it.

    >>> batch = augment.Batch.from_ids([[1, 2, 3]], [1], pad_id=0)
    >>> undecided = lambda ids, mask: jax.numpy.zeros((1, 3, 4))  # A stand-in LM of four ids.
    >>> method = augment.smoothing(undecided, one_hot=0.5)
    >>> print(method.word_vectors(method(jax.random.key(0), batch), jax.numpy.eye(4))[0, 0])
    [0.125 0.625 0.125 0.125]

    Args:
        lm: From `models.load_masked_lm`, or any function `(ids, mask) -> logits[row, token,
            vocabulary]`. The classifier must share its vocabulary.
        one_hot: λ. It is 0.1 in the paper's listing and 0.5 in its authors' scripts.
        temperature: Divides the logits.
        dropout: Whether the LM's is on, as the paper says. Its authors' scripts leave it off.
    """
    ours = isinstance(lm, MaskedLM)
    if not ours:
        lm = following(MASKED_LM, lm, "smoothing takes a masked LM from models.load_masked_lm")
    require(
        is_share(one_hot) & (temperature > 0),
        "smoothing needs one_hot from 0 to 1 and a temperature above 0, "
        f"not {one_hot} and {temperature}.",
    )
    return Augmentation(
        Partial(_smooth, number(one_hot), Static(dropout), lm),
        name="smoothing",
        keeps_spans=True,
        lengthens=False,
        tokenizer=lm.tokenizer if isinstance(lm, MaskedLM) else None,
        readout=Partial(_smoothed_vectors, number(temperature), lm if ours else None),
    )


def _smooth(
    one_hot: float, dropout: Static[bool], lm: Any, key: PRNGKeyArray, batch: Batch
) -> Batch:
    """Sets `batch.smoothed`. For a user's own model, the features are its logits."""
    if isinstance(lm, MaskedLM):
        features = _features(lm, key, batch, dropout.value)
    else:
        features = jax.lax.stop_gradient(call(MASKED_LM, lm, batch))
    soft = (batch.roles >= Role.FIRST_PIECE.value) & ~batch.locked
    smoothed = Smoothed(
        features=jnp.where(soft[..., None], features, 0),
        share=jnp.where(soft, jnp.float32(1 - one_hot), 0),
    )
    return batch.replace(smoothed=smoothed, changed=batch.changed | soft.any(axis=1))


def _features(
    lm: MaskedLM, key: PRNGKeyArray, batch: Batch, dropout: bool
) -> Float[Array, "row token hidden"]:
    lm, width = jax.lax.stop_gradient(lm), batch.ids.shape[1]
    draws = jax.vmap(uniforms, (0, None))(row_keys(key, batch), width)
    bits = jax.lax.bitcast_convert_type(draws, jnp.uint32)

    def features(layout: Layout) -> Array:
        keys = TokenKeys(layout.place(bits), jnp.asarray(layout.position)) if dropout else None
        return lm.features(lm.states(batch.ids, batch.segments, layout, keys))

    states, first = in_chunks(features, batch.mask.sum(axis=1), width)
    return states[first[:, None] + jnp.arange(width)]


def _smoothed_vectors(
    temperature: float,
    lm: MaskedLM | None,
    batch: Batch,
    table: Float[Array, "vocabulary hidden"],
    layout: Layout,
) -> States:
    """Q·E = λ·E[ids] + (1 - λ)·P·E. Each chunk's P is made again for the backward pass."""
    own = table[layout.place(batch.ids)]
    if batch.smoothed is None:
        return own
    lm, temperature = jax.lax.stop_gradient((lm, temperature))
    # Either table may have spare rows past the last piece.
    pieces = len(lm.tokenizer) if lm else batch.smoothed.features.shape[-1]
    if len(table) < pieces:
        raise UserError(
            f"smoothing needs a classifier with its LM's {pieces} pieces, not {len(table)}."
        )

    @jax.checkpoint
    def expected(features: Float[Array, "token hidden"]) -> Float[Array, "token hidden"]:
        logits = lm.logits(features)[:, :pieces] if lm else features
        return jax.nn.softmax(logits / temperature) @ table[:pieces]

    features, share = map(layout.place, jax.lax.stop_gradient(batch.smoothed))
    chunks = -(-share.size // chunk_size(_CHUNK))
    flat = jnp.pad(features.reshape(share.size, -1), [(0, -share.size % chunks), (0, 0)])
    soft = jax.lax.map(expected, flat.reshape(chunks, -1, flat.shape[-1]))
    soft = soft.reshape(len(flat), -1)[: share.size].reshape(own.shape)
    return (1 - share[..., None]) * own + share[..., None] * soft
