"""The files of a model folder: their checksums, and replacing them without risk to the old ones."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...errors import Damaged, UserError
from ...permissions import copy_permissions
from ...storage import digest, needing_room
from ..workdir import migrations, records

RECORD = "textgraft.json"

_SCRATCH = ".saving-"


def write_record(folder: Path, record: Mapping[str, Any]) -> str:
    """Lists all files of `folder` in its record. Returns a checksum of the whole model."""
    files = {name: _checksum(folder / name) for name in _names(folder)}
    content = {key: value for key, value in record.items() if key != "format"} | {"files": files}
    checksum = digest(content)
    records.write_json(folder / RECORD, content | {"checksum": checksum})
    return checksum


def read_record(folder: Path) -> dict[str, Any]:
    """Raises `Damaged` unless the record and every file that it lists are as they were written."""
    damaged = f"The model in {folder} is damaged"
    try:
        record = records.read_json(folder / RECORD) or {}
    except Damaged:
        record = {}
    if not {"files", "classes", "texts"} <= record.keys():
        raise Damaged(f"{damaged}: {RECORD} cannot be read.")
    if (files := record["files"]) is None:  # Format 1 has no checksums.
        return migrations.completed_model(record)
    content = {key: value for key, value in record.items() if key not in ("format", "checksum")}
    if record.get("checksum") != digest(content):
        raise Damaged(f"{damaged}: {RECORD} has changed since it was saved.")
    for name, checksum in files.items():
        if not (folder / name).is_file():
            raise Damaged(f"{damaged}: {name} is missing.")
        if _checksum(folder / name) != checksum:
            raise Damaged(f"{damaged}: {name} has changed since it was saved.")
    return migrations.completed_model(record)


def own_files(folder: Path) -> list[str]:
    """The files of the model in `folder`, but for its record. Any others there are the user's."""
    try:
        listed = (records.read_json(folder / RECORD) or {"files": {}}).get("files")
    except Damaged:
        listed = None
    present = _names(folder)
    if listed is not None:
        return [name for name in present if name in listed]
    patterns = migrations.FORMAT_1_MODEL_FILES
    known = {path for pattern in patterns for path in folder.glob(pattern)}
    return [name for name in present if folder / name in known]


@contextlib.contextmanager
def replacing_model(folder: Path) -> Iterator[Path]:
    """Yields a scratch folder, whose files replace the model in `folder` if the block succeeds.

    Until all of them are on the disk, nothing in `folder` is touched. The user's own files stay.
    """
    with needing_room(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as name:
            yield (scratch := Path(name))
            _move(scratch, folder)


def remove_model(folder: Path) -> None:
    """Deletes the model in `folder`, if it has one. The user's own files stay."""
    if (folder / RECORD).exists():
        _remove(folder, [*own_files(folder), RECORD])
        if not any(folder.iterdir()):
            folder.rmdir()


def _move(scratch: Path, folder: Path) -> None:
    new, old = [*_names(scratch), RECORD], own_files(folder)
    for name in new:
        with (scratch / name).open("rb+") as file:
            os.fsync(file.fileno())  # Some file systems tell of a full disk only now.
        (folder / name).parent.mkdir(exist_ok=True)
        if (folder / name).exists():
            copy_permissions(folder / name, scratch / name)
    for name in new:
        (scratch / name).replace(folder / name)
    _remove(folder, {*old, migrations.FORMAT_1_TRAINING_ROWS} - {*new})


def _remove(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
        if (parent := (folder / name).parent) != folder and not any(parent.iterdir()):
            parent.rmdir()


def refuse_to_replace_others(folder: Path, names: list[str]) -> None:
    """Raises if writing a model's files `names` into `folder` would cost its user a file."""
    if not folder.exists():
        return
    if folder.is_dir() and all(path.name.startswith(_SCRATCH) for path in folder.iterdir()):
        return  # It is empty, but for what a killed save has left.
    if not (folder / RECORD).exists():
        raise UserError(f"{folder} holds other files, and is not a model. Choose another path.")
    for name in {*names} - {*own_files(folder)}:
        if (folder / name).exists():
            raise UserError(
                f"{folder / name} is not part of the model there, and the new model has a file of "
                "that name. Move it, or choose another path."
            )


def _names(folder: Path) -> list[str]:
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in files if name != RECORD and not name.startswith(_SCRATCH))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
