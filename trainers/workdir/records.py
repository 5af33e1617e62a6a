"""A run's folder: who may write to it, and whether it belongs to this experiment."""

import contextlib
import dataclasses
import importlib.metadata
import json
import logging
import platform
import socket
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ... import __version__, hosts
from ...errors import Damaged, UserError
from ...storage import clear_scratch, lock, needing_room, replacing
from .checkpoints import Checkpoints
from .migrations import upgraded

log = logging.getLogger(__name__)

FORMAT = 2
"""The version of a workdir's layout: run.json, results.json and the checkpoints."""

REPLACEMENT = ".replacement"
"""The folder in a workdir in which `--overwrite` trains."""

_MEANINGS = {
    "data.train_digest": " (the training rows or the label names have changed)",
    "data.dev_digest": " (the dev rows have changed)",
    "data.test_digest": " (the test rows have changed)",
}
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers")


class Run(NamedTuple):
    """The settings and data hashes that identify a run.

    Attributes:
        record: What run.json holds.
        harmless: Its dotted keys that do not affect the results.
        defaults: What to assume of a setting that was added after a workdir was begun.
        replaceable: Whether its command takes `--overwrite`.
    """

    record: dict[str, Any]
    harmless: Collection[str] = ()
    defaults: Mapping[str, Any] = {}
    replaceable: bool = False

    @classmethod
    def of(cls, kind: str, config: Any, harmless: Collection[str], **facts: Any) -> "Run":
        """The run of a config, of which `harmless` are dotted keys."""
        return cls(
            {"kind": kind, "config": dataclasses.asdict(config), **facts},
            [f"config.{key}" for key in ("description", *harmless)],
            {"config": dataclasses.asdict(type(config)())},
        )


@contextlib.contextmanager
def claim(workdir: Path, *, shared: bool = False) -> Iterator[None]:
    """Unless it is `shared`, holds `workdir` with a lock that dies with its process."""
    try:
        workdir.mkdir(parents=True, exist_ok=True)
        visible = any(not path.name.startswith(".") for path in workdir.iterdir())
        if visible and not (workdir / "run.json").exists():
            raise UserError(f"{workdir} holds other files and is not a run. Use another --workdir.")
        busy = f"Another run is using {workdir}. Use another --workdir."
        held = contextlib.nullcontext() if shared else lock(workdir / ".lock", busy)
    except OSError as error:
        raise UserError(f"Cannot use {workdir} as a workdir: {error.strerror}.") from error
    with held, needing_room(workdir):
        for folder in (workdir, workdir / "model", *workdir.glob("methods/*")):
            if not shared:
                clear_scratch(folder)
        yield


def run_once(
    workdir: Path,
    run: Run,
    finish: Callable[[], Mapping[str, Any]],
    check_model: Callable[[], object] = lambda: None,
    *,
    checkpointed: bool = True,
) -> dict[str, Any]:
    """The results of `run`: those in `workdir`, or else those of `finish()`, which are stored.

    If the results are damaged, or `check_model` raises `Damaged`, `finish` runs again and resumes
    from the last checkpoint. A run that is not `checkpointed` is quick enough to repeat.
    """
    _refuse_other_hosts_runs(run.record)
    _refuse_a_run_left_behind(workdir)
    with hosts.entered_on_first(claim(workdir)):
        refuse_another_run(workdir, run)
        try:
            if results := read_results(workdir):
                hosts.on_first(check_model)()
                log.info(f"The run in {workdir} had already finished.")
                return results
        except Damaged as error:
            if checkpointed and not Checkpoints(workdir / "checkpoints").steps():
                raise Damaged(
                    f"{error} It cannot be rebuilt, since the run's checkpoints are gone. To train "
                    f"again from the start, delete {workdir / 'results.json'}."
                ) from error
            log.warning(f"{error} It will be rebuilt.")
        results = {**finish(), "config": run.record["config"], "versions": versions()}
        return write_json(workdir / "results.json", results)


def read_results(workdir: Path) -> dict[str, Any] | None:
    """None if the run has not finished."""
    path = workdir / "results.json"
    try:
        results = read_json(path)
        if results is None or {"dev", "config"} <= results.keys():
            return results
    except Damaged:
        pass
    raise Damaged(f"{path} is damaged.")


def _refuse_other_hosts_runs(run: Mapping[str, Any]) -> None:
    """Hosts with other settings, data or weights would train on quietly, or wait for ever."""
    first, *others = map(flatten, hosts.gather(lambda: run))
    for host, other in enumerate(others, 1):
        for key in first | other:
            if first.get(key) != other.get(key):
                raise UserError(
                    f"The hosts differ in {key}: {first.get(key)!r} on host 0, and "
                    f"{other.get(key)!r} on host {host}. All need the same command and files."
                )


def _refuse_a_run_left_behind(workdir: Path) -> None:
    """A TPU pod may number its machines anew at a restart, and only host 0 reads its workdir."""
    first, *others = hosts.gather(lambda: (workdir / "run.json").exists() and socket.gethostname())
    for host, name in enumerate(others, 1):
        if name and not first:
            raise UserError(
                f"{workdir} holds a run on host {host} ({name}) but not on host 0, so it would "
                "start again. To resume it, move that folder to host 0 or to a shared disk. "
                "A workdir in gs://BUCKET/FOLDER does not depend on which machine is host 0."
            )


def refuse_another_run(workdir: Path, run: Run) -> None:
    if not (changed := changes(workdir, run)):
        return
    remedy = "Use another --workdir, or delete that one to start again."
    if run.replaceable:
        remedy = "To replace it, add --overwrite. To keep it, use another --workdir."
    listed = "".join(f"  {change}\n" for change in changed[:10])
    raise UserError(f"{workdir} holds a different run:\n{listed}{remedy}")


def changes(workdir: Path, run: Run) -> list[str]:
    """The keys of `run` for which `workdir` was begun with other values, if it was begun.

    A setting that the workdir lacks counts as its default. A detail that it lacks, such as a field
    of the model's architecture, follows from settings and digests that it has, so it is skipped.
    """
    stored = read_json(workdir / "run.json")
    if stored is None:
        return []
    assumed, now = (flatten(json.loads(json.dumps(tree))) for tree in (run.defaults, run.record))
    before = assumed | flatten(stored)
    compared = [key for key in now if key in before or key.startswith("config.") or "." not in key]
    return [
        f"{key}: {before.get(key)!r} there, {now[key]!r} now{_MEANINGS.get(key, '')}"
        for key in compared
        if key not in run.harmless and before.get(key) != now[key]
    ]


def whole_replacement(workdir: Path) -> Path | None:
    """The folder of the run that is taking this one's place, if only that one is whole."""
    new = workdir / REPLACEMENT
    has_begun = not (workdir / "results.json").exists()
    return new if has_begun and (new / "results.json").exists() else None


@hosts.on_first
def read_json(path: Path) -> dict[str, Any] | None:
    """A file that `write_json` wrote, or None if there is none."""
    return parse_json(path.read_bytes(), path) if path.exists() else None


def parse_json(text: bytes, path: Path | str) -> dict[str, Any]:
    """The content of such a file, upgraded to this format if it is of an earlier one."""
    try:
        content = json.loads(text)
        if content["format"] <= FORMAT:
            return upgraded(content, PurePath(path))
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{path} is damaged or not textgraft's. Use another --workdir.") from error
    raise UserError(f"{path} was written by a newer textgraft. Upgrade to open it.")


@hosts.on_first
def write_run(workdir: Path, record: Mapping[str, Any]) -> None:
    """Writes run.json, unless the run has one. That of an earlier format tells how it began."""
    if not (workdir / "run.json").exists():
        write_json(workdir / "run.json", record)


@hosts.on_first
def write_json(path: Path, content: Mapping[str, Any]) -> dict[str, Any]:
    """Writes `content` with the format's version, and returns what a reader will get."""
    text = json.dumps({"format": FORMAT, **content}, indent=2)
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", "utf-8")
    return json.loads(text)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "textgraft": __version__}
    for name in _LIBRARIES:
        # A copy that is merely on the path has no metadata, which must not cost a run its results.
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves by dotted key. A list that holds no mapping is a leaf."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
            value = {str(place): item for place, item in enumerate(value)}
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
