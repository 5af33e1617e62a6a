"""Ways to tell a Transformer where its tokens are, other than a learned table."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def sinusoids(positions: int, hidden: int) -> Float[np.ndarray, "position hidden"]:
    """Marian's table: all the sines, and then all the cosines."""
    angles = np.arange(positions)[:, None] / 10000 ** (np.arange(0, hidden, 2) / hidden)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, :hidden].astype(np.float32)


def distance_buckets(
    offsets: Int[Array, "*shape"], buckets: int, reach: int, causal: bool
) -> Int[Array, "*shape"]:
    """T5's bucket for each offset of a key from its query.

    Near distances have a bucket each. Those beyond share buckets that widen logarithmically up to
    `reach`. Unless `causal`, half of the buckets are for keys that come later.
    """
    side = buckets if causal else buckets // 2
    exact, distance = side // 2, np.arange(reach + 1)
    scale = np.log(np.maximum(distance, exact) / exact) / math.log(reach / exact)
    far = np.minimum(exact + (scale * (side - exact) + 1e-9).astype(int), side - 1)
    table = jnp.asarray(np.where(distance < exact, distance, far))
    if causal:
        return table[jnp.clip(-offsets, 0, reach)]
    return table[jnp.minimum(abs(offsets), reach)] + side * (offsets > 0)
