"""Puts an export's folder in its place, whole, and never at the cost of a user's file."""

import contextlib
import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...errors import UserError
from ...permissions import copy_permissions
from ...storage import digest, files_digest, needing_room

SETTINGS = "export.json"
"""What predict.py reads. It also has a digest of each other file, and one of its own settings."""


def digests(folder: Path, settings: Mapping[str, Any]) -> dict[str, str]:
    files = {name: files_digest([folder / name]) for name in _names(folder)}
    return files | {SETTINGS: digest(json.dumps(settings))}


def export_bytes(folder: Path) -> int:
    return sum((folder / name).stat().st_size for name in _names(folder))


@contextlib.contextmanager
def replacing_export(out: Path) -> Iterator[Path]:
    """Yields a path for a new folder, which takes the place of `out` if the block succeeds."""
    target = out.resolve()  # A symbolic link stays.
    try:
        _refuse_to_replace_others(out)
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent)
        with needing_room(out), scratch as name:
            yield (new := Path(name, "new"))
            _refuse_to_replace_others(out)  # The block may have taken minutes.
            _swap(new, target, Path(name, "old"))
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror or error}.") from error


def _swap(new: Path, target: Path, old: Path) -> None:
    try:
        if target.exists():
            copy_permissions(target, new)
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def _refuse_to_replace_others(out: Path) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise UserError(f"{out} is a file, and an export is a folder. Choose another --out.")
    if Path.cwd().is_relative_to(out.resolve()):
        raise UserError(
            f"{out} would be replaced, and you are working in it. Choose another --out."
        )
    if not any(out.iterdir()):
        return
    try:
        settings = dict(json.loads((out / SETTINGS).read_bytes()))
        listed = dict(settings.pop("files"))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise UserError(
            f"{out} holds other files, and is not an earlier export. Choose another --out."
        ) from None
    for name, found in digests(out, settings).items():
        if listed.get(name) != found:
            raise UserError(
                f"{out / name} was added or changed after the last export, and would be lost. "
                "Move it, or choose another --out."
            )


def _names(folder: Path) -> list[str]:
    """Of its files, but for those that Python leaves when it imports predict.py."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    return sorted(path.as_posix() for path in files if "__pycache__" not in path.parts)
