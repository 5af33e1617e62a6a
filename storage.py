"""Where caches live, and how a file is replaced without ever being seen half written."""

import contextlib
import errno
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from .errors import NoRoom, UserError


def cache_dir(name: str) -> Path:
    """The folder `name` under $TEXTGRAFT_CACHE, or else under the user's cache folder."""
    root = os.environ.get("TEXTGRAFT_CACHE") or platformdirs.user_cache_dir("textgraft")
    folder = Path(root).expanduser().absolute() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot create the cache folder {folder}: {error.strerror}. "
            "Set TEXTGRAFT_CACHE to a folder that you can write to."
        ) from error
    return folder


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with needing_room(path):
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())  # Or a power cut could leave the name without its content.
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def needing_room(path: Path) -> Iterator[None]:
    """Explains a failure of its block that a full disk has caused."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Libraries in C++ and Rust pass on only the system's words.
        for reason in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            if reason in str(error):
                raise NoRoom(
                    f"Cannot write {path}: {reason}. Make room, and run the same command again."
                ) from error
        raise
