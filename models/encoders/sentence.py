"""A sentence encoder as sentence-transformers runs it (Reimers and Gurevych 2019)."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from ..layers.blocks import Key, split
from ..packing import Layout
from ..shapes import Ids, Pooled, States
from .bert import Encoder

Vectors = TypeVar("Vectors", np.ndarray, jax.Array)


class SentenceEncoder(nnx.Module):
    """The mean of a row's last states, special tokens included, at unit length."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def __call__(
        self, ids: Ids, segments: Ids, layout: Layout, key: Key = None, words: States | None = None
    ) -> Pooled:
        keys = split(key, 2)
        x = self.encoder.embed(ids, segments, layout, keys[0], words)
        states = self.encoder.layers(x, layout, key=keys[1])
        states = states.reshape(-1, states.shape[-1]).astype(jnp.float32)
        return unit_length(jax.ops.segment_sum(states, jnp.ravel(layout.row), len(ids)))


def unit_length(vectors: Pooled) -> Pooled:
    return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def join_pairs(vectors: Vectors) -> Vectors:
    """Makes [u, v, |u - v|, u·v] of each two vectors in turn, as InferSent does."""
    u, v = vectors[::2], vectors[1::2]
    scale = np.sqrt(u.shape[1], dtype=u.dtype)  # Gives the product the others' size.
    return u.__array_namespace__().concat([u, v, abs(u - v), scale * u * v], axis=1)
