"""Text Smoothing (Wu et al., ACL 2022, arXiv 2202.13840)."""

import functools

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from ...errors import UserError
from ...models import Layout, MaskedLM
from ...models.layers.blocks import TokenKeys
from ...models.shapes import States
from ..base import Augmentation, row_keys, uniforms
from ..batch import Batch, Role, Smoothed
from ..lm_inference import in_chunks

_CHUNK = 512  # Tokens whose softmax exists at once: 60 MB for BERT.


def smoothing(lm: MaskedLM, *, one_hot: float = 0.1, temperature: float = 1.0) -> Augmentation:
    """Replaces each token by a distribution over the vocabulary.

        P = softmax(LM(ids) / temperature)      the LM is frozen, and its dropout is on
        Q = λ·onehot(ids) + (1 - λ)·P           special and protected tokens stay one-hot

    The classifier reads Q·E, with E its own word table: pass it `word_vectors(batch, E, layout)`
    of this augmentation, or of a chain that ends in it.

    Args:
        lm: From `models.load_masked_lm`. The classifier must share its vocabulary.
        one_hot: λ. It is 0.1 in the paper's listing and 0.5 in its authors' scripts.
        temperature: Divides the logits.
    """
    if not isinstance(lm, MaskedLM):
        raise UserError("smoothing takes a masked LM, from models.load_masked_lm.")
    if not (0 <= one_hot <= 1 and temperature > 0):
        raise UserError(
            "smoothing needs one_hot from 0 to 1 and a temperature above 0, "
            f"not {one_hot} and {temperature}."
        )
    return Augmentation(
        Partial(functools.partial(_smooth, one_hot), lm),
        name="smoothing",
        keeps_spans=True,
        lengthens=False,
        tokenizer=lm.tokenizer,
        readout=Partial(_smoothed_vectors, temperature, lm),
    )


def _smooth(one_hot: float, lm: MaskedLM, key: PRNGKeyArray, batch: Batch) -> Batch:
    lm, width = jax.lax.stop_gradient(lm), batch.ids.shape[1]
    draws = jax.vmap(uniforms, (0, None))(row_keys(key, batch), width)
    bits = jax.lax.bitcast_convert_type(draws, jnp.uint32)

    def features(layout: Layout) -> Array:
        keys = TokenKeys(layout.place(bits), jnp.asarray(layout.position))
        return lm.features(lm.states(batch.ids, batch.segments, layout, keys))

    states, first = in_chunks(features, batch.mask.sum(axis=1), width)
    soft = (batch.roles >= Role.FIRST_PIECE.value) & ~batch.protected
    smoothed = Smoothed(
        features=jnp.where(soft[..., None], states[first[:, None] + jnp.arange(width)], 0),
        share=jnp.where(soft, jnp.float32(1 - one_hot), 0),
    )
    return batch.replace(smoothed=smoothed, changed=batch.changed | soft.any(axis=1))


def _smoothed_vectors(
    temperature: float,
    lm: MaskedLM,
    batch: Batch,
    table: Float[Array, "vocabulary hidden"],
    layout: Layout,
) -> States:
    """Q·E = λ·E[ids] + (1 - λ)·P·E. Each chunk's P is made again for the backward pass."""
    own = table[layout.place(batch.ids)]
    if batch.smoothed is None:
        return own
    lm, temperature = jax.lax.stop_gradient((lm, temperature))
    pieces = len(lm.tokenizer)  # Either table may have spare rows past the last.
    if len(table) < pieces:
        raise UserError(
            f"smoothing needs a classifier with its LM's {pieces} pieces, not {len(table)}."
        )

    @jax.checkpoint
    def expected(features: Float[Array, "token hidden"]) -> Float[Array, "token hidden"]:
        logits = lm.logits(features)[:, :pieces]
        return jax.nn.softmax(logits / temperature) @ table[:pieces]

    features, share = map(layout.place, jax.lax.stop_gradient(batch.smoothed))
    chunks = -(-share.size // _CHUNK)
    flat = jnp.pad(features.reshape(share.size, -1), [(0, -share.size % chunks), (0, 0)])
    soft = jax.lax.map(expected, flat.reshape(chunks, -1, flat.shape[-1]))
    soft = soft.reshape(len(flat), -1)[: share.size].reshape(own.shape)
    return (1 - share[..., None]) * own + share[..., None] * soft
