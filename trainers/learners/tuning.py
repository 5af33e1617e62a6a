"""What learns when a new head and an encoder's upper layers are tuned together."""

import dataclasses
import logging
from typing import Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import PRNGKeyArray

from ...augment import Batch
from ...configs.schema import Config
from ...models.encoders.bert import Tagger
from ...models.encoders.sentence import SentenceEncoder
from ..loop.loop import Loop
from ..loop.objectives import ClassificationLoss, Objective, Prepared
from ..loop.state import Store, copied
from .base import TrainingData

log = logging.getLogger(__name__)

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


@dataclasses.dataclass(frozen=True)
class TuningLoss(Objective, Generic[Network]):
    """A loss on the rows that `rows` augments and weighs. It keeps the frozen weights."""

    rows: ClassificationLoss | None
    graph: nnx.GraphDef[Network]
    frozen: nnx.State

    def prepare(self, key: PRNGKeyArray, batch: Batch, model: None) -> Prepared:
        assert self.rows is not None
        return self.rows.prepare(key, batch, model)

    def for_loss(self) -> Self:
        return dataclasses.replace(self, rows=None)


def tuning_loop(
    objective: Objective,
    training: TrainingData,
    config: Config,
    store: Store,
    steps: int,
    has_dev: bool,
) -> Loop:
    """With no dev rows it evaluates once, at the end, so that the last weights are the best."""
    assert training.loader is not None
    every = config.train.eval_every if has_dev else steps
    settings = dataclasses.replace(config.train, steps=steps, eval_every=every)
    loop = Loop(objective, training.loader, settings, config.seed, hooks=training.hooks)
    if store.workdir and not store.finished():  # A run with no workdir is one of many.
        rows = len(training.rows)
        log.info(f"{config.model.name}: {steps} updates on {rows} rows, on {loop.devices}.")
    return loop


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
