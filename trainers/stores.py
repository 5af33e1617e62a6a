"""Where a loop keeps its state, and the weights that score best on dev."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from . import bucket
from .checkpoints import Checkpoints
from .progress import Progress
from .step import State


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
        bucket.push(self.workdir)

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
