"""Writes a run's scalars for TensorBoard."""

import time
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar


class Events:
    """TensorBoard forgets what an earlier start logged after the steps that are `done`."""

    def __init__(self, folder: Path, done: int) -> None:
        folder.mkdir(exist_ok=True)
        # Not SummaryWriter: on a full disk its thread dies, and its caller then waits for ever.
        self._writer = EventsWriter(str(folder / "events"), f".{done}")
        start = SessionLog(status=SessionLog.START)
        self._writer.write_event(Event(step=done + 1, session_log=start))

    def write(self, split: str, step: int, scalars: dict[str, Any]) -> None:
        for name, value in scalars.items():
            summary = scalar(f"{split}/{name}", float(value))
            self._writer.write_event(Event(wall_time=time.time(), step=step, summary=summary))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
