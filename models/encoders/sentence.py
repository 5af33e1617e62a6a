"""A sentence encoder as sentence-transformers runs it (Reimers and Gurevych 2019)."""

import jax
import jax.numpy as jnp
from flax import nnx

from ..packing import Layout
from ..shapes import Ids, Pooled
from .bert import Encoder


class SentenceEncoder(nnx.Module):
    """The mean of a row's last states, special tokens included, at unit length."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def __call__(self, ids: Ids, segments: Ids, layout: Layout) -> Pooled:
        states = self.encoder.layers(self.encoder.embed(ids, segments, layout), layout)
        states = states.reshape(-1, states.shape[-1]).astype(jnp.float32)
        sums = jax.ops.segment_sum(states, jnp.ravel(layout.row), len(ids))
        return sums / jnp.maximum(jnp.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
