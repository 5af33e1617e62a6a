"""Orbax checkpoints: the latest state to resume from, and the weights that dev selected."""

import contextlib
import json
import logging
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

from ... import hosts
from ...errors import Damaged
from ...storage import needing_room
from ..runtime.memory import release_memory

log = logging.getLogger(__name__)

PyTree = Any
Result = TypeVar("Result")

_CHECKSUM = "crc32"
_SETTLING = 2  # Seconds for the writes of a failed save to land, or they would outlive the sweep.


class Checkpoints:
    """The numbered checkpoints in one folder. Each appears whole or not at all.

    Of several hosts, only the first has the folder, and it tells the others what it reads.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        # A save blocks, so its arrays need no protective copy; and weights hardly compress.
        in_place = ocp.type_handlers.create_type_handler_registry(
            (np.ndarray, ocp.type_handlers.NumpyHandler(deepcopy_host_arrays=False)),
            (jax.Array, ocp.type_handlers.ArrayHandler()),
        )
        me = jax.process_index()  # Orbax would otherwise wait for every other host.
        alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
        arrays = ocp.PyTreeCheckpointHandler(
            use_compression=False, type_handler_registry=in_place, multiprocessing_options=alone
        )
        items = ocp.handlers.create_default_handler_registry(
            arrays=arrays, notes=ocp.JsonCheckpointHandler(multiprocessing_options=alone)
        )
        handler = ocp.CompositeCheckpointHandler(
            handler_registry=items, composite_options=ocp.CompositeOptions(alone)
        )
        self.checkpointer = ocp.Checkpointer(handler, multiprocessing_options=alone)

    @hosts.on_first
    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdigit())

    @hosts.on_first
    def save(self, step: int, arrays: PyTree, notes: dict[str, Any] | None = None) -> None:
        """Stores a tree of arrays under their paths, with notes in JSON."""
        named, notes = by_path(jax.device_get(arrays)), notes or {}
        items = ocp.args.Composite(
            arrays=ocp.args.PyTreeSave(named),
            notes=ocp.args.JsonSave({**notes, _CHECKSUM: _checksum(named, notes)}),
        )
        try:
            with needing_room(self.folder / str(step)), _failing_quietly():
                self.checkpointer.save(self.folder / str(step), args=items, force=True)
        except Exception:
            time.sleep(_SETTLING)
            raise
        finally:
            self._sweep()
        del named, items
        release_memory()

    def restore(self, step: int, like: PyTree) -> PyTree:
        """The arrays of `step`, in the structure of `like`. Raises `Damaged` if any differs."""
        leaves, structure = jax.tree.flatten(like)
        arrays = hosts.arrays_of_first(lambda: self._read(step, by_path(like)), leaves)
        return jax.tree.unflatten(structure, [jax.device_put(arrays.pop(0)) for _ in leaves])

    def _read(self, step: int, names: Iterable[str]) -> list[np.ndarray]:
        path, items = self.folder / str(step), ocp.args.Composite(arrays=ocp.args.PyTreeRestore())
        try:
            with _failing_quietly():
                stored = self.checkpointer.restore(path, args=items)["arrays"]
            notes = self._notes(step)
        except (MemoryError, PermissionError):
            raise
        except Exception as error:  # Orbax raises nothing narrower.
            raise Damaged(f"The checkpoint {path} is damaged: it cannot be read.") from error
        if (checksum := notes.pop(_CHECKSUM, None)) and checksum != _checksum(stored, notes):
            raise Damaged(f"The checkpoint {path} is damaged: its checksum differs.")
        return [stored[name] for name in names]

    def newest(self, read: Callable[[int], Result]) -> Result:
        """`read(step)` for the latest step at which it meets no damage."""
        *later, oldest = reversed(self.steps())
        for step in later:
            try:
                return read(step)
            except Damaged as error:
                log.warning(f"{error} Going back to an earlier one.")
        try:
            return read(oldest)
        except Damaged as error:
            raise Damaged(f"{error} To start again, delete {self.folder}.") from error

    @hosts.on_first
    def notes(self, step: int) -> dict[str, Any]:
        return {name: note for name, note in self._notes(step).items() if name != _CHECKSUM}

    @hosts.on_first
    def keep(self, *steps: int) -> None:
        """Deletes all other checkpoints."""
        self._sweep()
        for step in set(self.steps()) - set(steps):
            # Renamed first, so that a half-deleted folder is never taken for a checkpoint.
            shutil.rmtree((self.folder / str(step)).rename(self.folder / f"{step}.deleted"))

    def _sweep(self) -> None:
        """Deletes what an interrupted save or deletion left behind."""
        for path in self.folder.glob("[0-9]*.*"):
            shutil.rmtree(path, ignore_errors=True)

    def _notes(self, step: int) -> dict[str, Any]:
        return dict(json.loads((self.folder / str(step) / "notes" / "metadata").read_bytes()))


@contextlib.contextmanager
def _failing_quietly() -> Iterator[None]:
    """Orbax logs an error before it raises it, and each array that it abandons prints one later."""

    def below_error(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR

    logging.getLogger("absl").addFilter(below_error)
    try:
        yield
    except Exception:
        hook = sys.unraisablehook
        sys.unraisablehook = lambda lost: (
            None if str(lost.exc_value) == "Event loop is closed" else hook(lost)
        )
        raise
    finally:
        logging.getLogger("absl").removeFilter(below_error)


def _checksum(arrays: Mapping[str, Any], notes: Mapping[str, Any]) -> str:
    """Orbax checks its own index, but not the bytes of a large array."""
    crc = zlib.crc32(json.dumps([sorted(arrays), notes], sort_keys=True).encode())
    for name in sorted(arrays):
        crc = zlib.crc32(np.ravel(arrays[name]).view(np.uint8).data, crc)
    return f"{crc:08x}"


def by_path(tree: PyTree) -> dict[str, Any]:
    """Plain names keep the format independent of Flax's and optax's container classes."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
