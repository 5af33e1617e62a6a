"""What learns when a new head and an encoder's upper layers are tuned together."""

import dataclasses
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx

from ...models.encoders.bert import Tagger
from ...models.encoders.sentence import SentenceEncoder
from ..loop.state import copied

Head = TypeVar("Head")
Network = TypeVar("Network", bound=SentenceEncoder | Tagger)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tuned(Generic[Head]):
    """Adam moves all weights alike, so a head that is stored smaller learns that much faster."""

    layers: nnx.State
    small_head: Head
    speed: float = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, layers: nnx.State, head: Head, speed: float) -> "Tuned[Head]":
        small = jax.tree.map(lambda weights: jnp.asarray(weights / speed), head)
        return cls(copied(layers), small, speed)

    @property
    def head(self) -> Head:
        return jax.tree.map(lambda weights: weights * self.speed, self.small_head)


def split_layers(
    network: Network, tuned: int
) -> tuple[nnx.GraphDef[Network], nnx.State, nnx.State]:
    """Its structure, the weights of its encoder's upper `tuned` layers, and all other weights."""
    lowest = network.encoder.arch.depth - tuned
    graph, state = nnx.split(network)
    upper, rest = nnx.split_state(
        state, lambda path, _: path[:2] == ("encoder", "stack") and path[2] >= lowest, ...
    )
    return graph, upper, rest
