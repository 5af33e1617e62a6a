"""`--overwrite`: replaces a workdir's run, but only once the new one is whole.

The new run is trained in a hidden folder of the workdir, where it can resume. Then its files are
copied over the old ones, with results.json gone for that time and put back last. So whenever the
process is killed, one of the two runs is whole, and `find_model` finds that one.
"""

import logging
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...errors import UserError
from ...storage import replacing
from ..learners import model_files
from ..workdir import records

log = logging.getLogger(__name__)

_MODELS = ("model", "teacher")
_OTHER_FILES = re.compile(r"checkpoints|best|tensorboard|training_rows|fold\d+\.json")
"""With the models and the two records, all that a run writes. Anything else is its user's."""

_DISCARDED = ".discarded"


def replace_run(
    workdir: Path, run: records.Run, run_in: Callable[[Path], dict[str, Any]]
) -> dict[str, Any]:
    """Returns the results of `run_in`, which runs `run` in the folder that it is given."""
    if (records.read_json(workdir / "run.json") or {}).get("kind") != "classifier":
        raise UserError(
            f"{workdir} holds another kind of run, and --overwrite replaces only a classifier's. "
            "Use another --workdir."
        )
    config = run.record["config"]
    for name in filter(None, (config["model"]["name"], config["generator"]["teacher"])):
        if _is_a_model_of(workdir, Path(name).expanduser()):
            raise UserError(
                f"The new run needs the model in {name}, which --overwrite would delete. Use "
                "another --workdir."
            )
    new = workdir / records.REPLACEMENT
    with records.claim(workdir):
        # An earlier attempt may not have begun, or have had other rows or settings.
        if new.exists() and (not (new / "run.json").exists() or records.changes(new, run)):
            _discard(new)
        log.info(f"The run in {workdir} will be replaced once the new one has finished.")
        results = run_in(new)
        _put_in_place(new, workdir)
    return results


def finish_replacing(workdir: Path) -> None:
    """Goes on with a replacement that was stopped after the new run had finished."""
    if new := records.whole_replacement(workdir):
        with records.claim(workdir):
            _put_in_place(new, workdir)


def _is_a_model_of(workdir: Path, path: Path) -> bool:
    return path.resolve() in [(workdir / name).resolve() for name in ("", *_MODELS)]


def _put_in_place(new: Path, workdir: Path) -> None:
    """It can be stopped at any point, and then be called again."""
    (workdir / "results.json").unlink(missing_ok=True)
    for path in list(workdir.iterdir()):
        if _OTHER_FILES.fullmatch(path.name):
            _remove(path)
    for path in new.iterdir():
        if _OTHER_FILES.fullmatch(path.name):
            _copy(path, workdir / path.name)
    for name in _MODELS:
        model_files.remove_model(workdir / name)
        if (new / name).exists():
            with model_files.replacing_model(workdir / name) as scratch:
                _copy(new / name, scratch)
    for name in ("run.json", "results.json"):
        with replacing(workdir / name) as scratch:
            shutil.copyfile(new / name, scratch)
    _discard(new)


def _discard(folder: Path) -> None:
    """It is renamed first, so that half of it is never taken for a run."""
    discarded = folder.with_name(_DISCARDED)
    _remove(discarded)
    _remove(folder.rename(discarded))


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        target.mkdir(exist_ok=True)
        for path in source.iterdir():
            _copy(path, target / path.name)
        return
    try:
        os.link(source, target)  # It takes no time and no room.
    except OSError:  # Some file systems have no links.
        shutil.copyfile(source, target)
