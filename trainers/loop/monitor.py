"""Shows a loop's progress, and writes its scalars for TensorBoard."""

import collections
import logging
import math
import time
from pathlib import Path
from typing import Any

import jax
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from ... import hosts
from ...errors import UserError
from ...progress import progress_bar
from .state import Store
from .step import Metrics

log = logging.getLogger(__name__)


class Monitor:
    """Stops a run whose loss is not finite.

    A run with no workdir is one of many, and leaves no trace: it has only a passing bar.
    """

    def __init__(self, store: Store, done: int, steps: int) -> None:
        self.section, self.lasting = store.section, store.workdir is not None
        self.events = None
        if store.workdir and not hosts.silent():
            self.events = _open_events(store.workdir / "tensorboard", done)
        style = {"unit": "step", "smoothing": 0.05, "delay": 0, "leave": self.lasting}
        self.bar = progress_bar(None, store.title, initial=done, total=steps, **style)
        self.unread: collections.deque[tuple[int, Metrics]] = collections.deque()

    def trained(self, step: int, metrics: Metrics, wait: bool) -> None:
        """Reads metrics a step late, unless told to `wait`, so that the device is never idle."""
        self.unread.append((step, metrics))
        while len(self.unread) > (not wait):
            step, metrics = self.unread.popleft()
            self._write("train", step, jax.device_get(metrics)._asdict())
            self.bar.set_postfix(loss=f"{float(metrics.loss):.3f}", refresh=False)
            self.bar.update()

    def evaluated(self, step: int, scores: dict[str, float]) -> None:
        self._write("dev", step, {name: value for name, value in scores.items() if name != "rows"})
        accuracy = f"accuracy {scores['accuracy']:.2%}, " if "accuracy" in scores else ""
        if self.lasting and scores:
            log.info(f"Step {step}: dev {accuracy}loss {scores['loss']:.3f}")

    def _write(self, split: str, step: int, scalars: dict[str, Any]) -> None:
        for name, value in scalars.items():
            if not math.isfinite(value):
                raise UserError(
                    f"The {split} {name.replace('_', ' ')} is not finite ({value}) at step {step}, "
                    "so training stopped and that state was not saved. "
                    f"Try a lower --config.{self.section}.learning_rate in a new --workdir."
                )
            if self.events:
                summary = scalar(f"{split}/{name}", float(value))
                self.events.write_event(Event(wall_time=time.time(), step=step, summary=summary))
        if self.events:
            self.events.flush()

    def close(self) -> None:
        self.bar.close()
        if self.events:
            self.events.close()


def _open_events(folder: Path, done: int) -> EventsWriter:
    folder.mkdir(exist_ok=True)
    # Not SummaryWriter: on a full disk its thread dies, and its caller then waits for ever.
    events = EventsWriter(str(folder / "events"), f".{done}")
    # TensorBoard forgets what an earlier start logged from this step on.
    events.write_event(Event(step=done + 1, session_log=SessionLog(status=SessionLog.START)))
    return events
