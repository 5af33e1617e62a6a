"""The training loop: updates, evaluations on dev, and when to save."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable
from typing import Any

from ... import hosts
from ..runtime.signals import HeldSignals
from .loader import Loader
from .monitor import Monitor
from .state import Progress, Store, shapes
from .step import Metrics, PackedBatch, State, TrainStep

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loop:
    """Stops after `steps`, or after `patience` evaluations with no gain.

    Attributes:
        watch: Is shown each update.
        section: The part of the config that holds its settings, for messages.
    """

    store: Store
    train_step: TrainStep
    loader: Loader
    evaluate: Callable[[Any], dict[str, float]]
    steps: int
    eval_every: int
    patience: int | None = None
    watch: Callable[[PackedBatch, Metrics], None] | None = None
    title: str = "Training"
    section: str = "train"

    def run(self, start: Callable[[], State]) -> tuple[Any, Progress]:
        """Trains from `start()`, or from what was saved. Returns the model that dev selects."""
        store = self.store
        state, progress = store.resume(start)
        if progress.step:
            log.info(f"Resuming from step {progress.step} of {self.steps}.")
        state = self.train_step.devices.replicate(state)
        began = time.monotonic() - progress.seconds
        monitor = Monitor(store.workdir, self.title, progress.step, self.steps, self.section)

        with contextlib.closing(monitor), HeldSignals() as signals:
            steps = range(progress.step, self.steps)
            batches = self.train_step.prepare(self.loader, steps, lambda: state.model)
            poll = self.train_step.devices.poll()
            for packed in batches:
                if self.patience is not None and progress.since_best >= self.patience:
                    log.info(f"Stopping: dev has not improved since step {progress.best_step}.")
                    break
                # Sent ahead of the update, so that the answer does not wait for it.
                answer = poll(signals.pending or 0) if hosts.count() > 1 else None
                state, metrics = self.train_step.update(state, packed)
                stopping = answer() if answer else signals.pending
                step = progress.step = packed.step + 1
                progress.counts = {
                    name: progress.counts.get(name, 0) + n for name, n in packed.counts.items()
                }
                if self.watch:
                    self.watch(packed, metrics)
                evaluating = step % self.eval_every == 0 or step == self.steps
                saving = evaluating or store.due(step) or bool(stopping)
                monitor.trained(step, metrics, wait=saving)
                if evaluating:
                    scores = self.evaluate(state.model)
                    monitor.evaluated(step, scores)
                    progress.history.append({"step": step, **scores})
                if saving:
                    progress.seconds = time.monotonic() - began
                    store.save(state, progress)
                    if number := max(hosts.gather(lambda: signals.pending or 0)):
                        if store.workdir:
                            log.info(f"Saved step {step}.")
                        signals.pending = signals.pending or number
                        signals.deliver()

        store.finish(progress)
        if progress.best_step == progress.step:
            return state.model, progress
        state = shapes(state)  # Frees its memory for the best model.
        return store.best(progress, state.model), progress
