"""How far a loop has come, and where it keeps its state and its best weights."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from ..workdir import gcs
from ..workdir.checkpoints import Checkpoints
from .step import State


@dataclasses.dataclass
class Progress:
    """What a checkpoint records beside its arrays.

    Attributes:
        history: The step and dev scores of each evaluation.
        counts: Totals of rows and tokens.
        seconds: Time in the loop, over all the times it was started.
    """

    step: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    seconds: float = 0.0

    @property
    def best(self) -> dict[str, Any]:
        """The evaluation with the highest accuracy, if it has one, and then the lowest loss."""
        return max(self.history, key=lambda dev: (dev.get("accuracy", 0), -dev["loss"]), default={})

    @property
    def best_step(self) -> int:
        """That evaluation's step, or 0 before the first."""
        return self.best.get("step", 0)

    @property
    def since_best(self) -> int:
        """The evaluations after the best one."""
        return self.history[::-1].index(self.best) if self.history else 0


class Store(Protocol):
    @property
    def workdir(self) -> Path | None:
        """None if nothing outlives the process."""

    def resume(self, start: Callable[[], State]) -> tuple[State, Progress]:
        """What was last saved, or else `start()`."""

    def due(self, step: int) -> bool:
        """Whether to save this step, even if it is not evaluated."""

    def save(self, state: State, progress: Progress) -> None: ...

    def finish(self, progress: Progress) -> None:
        """Lets go of all that only resuming could need."""

    def best(self, progress: Progress, like: Any) -> Any:
        """The model at `progress.best_step`. `like` has its shapes."""


class OnDisk:
    """Checkpoints in a workdir, and in the bucket that mirrors it."""

    def __init__(self, workdir: Path, every: int) -> None:
        self.workdir, self._every = workdir, every
        self._latest = Checkpoints(workdir / "checkpoints")
        self._best = Checkpoints(workdir / "best")
        # The checkpoint before the latest stays too, in case the latest is damaged.
        self._kept: collections.deque[tuple[int, int]] = collections.deque(maxlen=2)

    def resume(self, start: Callable[[], State]) -> tuple[State, Progress]:
        state, progress = start(), Progress()
        if self._latest.steps():
            state = shapes(state)  # Frees its memory for the stored one.
            state, progress = self._latest.newest(functools.partial(self._restore, state))
        self._kept.append((progress.step, progress.best_step))
        return state, progress

    def due(self, step: int) -> bool:
        return step % self._every == 0

    def save(self, state: State, progress: Progress) -> None:
        # In this order, each checkpoint's best weights are always on disk.
        if progress.best_step == progress.step:
            self._best.save(progress.step, state.model)
        self._latest.save(progress.step, state, dataclasses.asdict(progress))
        self._kept.append((progress.step, progress.best_step))
        self._latest.keep(*(step for step, _ in self._kept))
        self._best.keep(*(step for _, step in self._kept))
        gcs.push(self.workdir)

    def finish(self, progress: Progress) -> None:
        self._latest.keep(progress.step)
        self._best.keep(progress.best_step)

    def best(self, progress: Progress, like: Any) -> Any:
        return self._best.restore(progress.best_step, like)

    def _restore(self, like: State, step: int) -> tuple[State, Progress]:
        state = self._latest.restore(step, like)
        progress = Progress(**self._latest.notes(step))
        if progress.history:
            self.best(progress, like.model)  # Damage is better found now than at the end.
        return state, progress


class InMemory:
    """For a run so short that a checkpoint would take longer than the updates between two."""

    workdir = None
    _best: Any = None

    def resume(self, start: Callable[[], State]) -> tuple[State, Progress]:
        return start(), Progress()

    def due(self, step: int) -> bool:
        return False

    def save(self, state: State, progress: Progress) -> None:
        if progress.best_step == progress.step:
            self._best = copied(state.model)

    def finish(self, progress: Progress) -> None:
        pass

    def best(self, progress: Progress, like: Any) -> Any:
        return self._best


def shapes(tree: Any) -> Any:
    return jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), tree)


def copied(model: Any) -> Any:
    """An update takes over the memory of the weights that it is given."""
    return jax.tree.map(jnp.copy, model)
