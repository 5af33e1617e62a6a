"""A network with shapes in the place of its weights, to be filled from a file."""

from collections.abc import Callable
from typing import TypeVar

import jax
from flax import nnx

Network = TypeVar("Network", bound=nnx.Module)


class _OneKey(nnx.Rngs):
    """Gives every weight the same key, since only their shapes are kept.

    Tracing a new key for each takes time that grows with the square of a network's depth.
    """

    def __init__(self) -> None:
        self.only = jax.random.key(0)

    def __call__(self) -> jax.Array:
        return self.only

    def params(self) -> jax.Array:
        return self.only


def abstract_network(build: Callable[[nnx.Rngs], Network]) -> Network:
    return nnx.eval_shape(lambda: build(_OneKey()))
