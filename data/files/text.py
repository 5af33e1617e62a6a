"""From a file, which may be compressed, to its text."""

import bz2
import contextlib
import gzip
import io
import logging
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import chardet

from ...errors import UserError
from . import limits
from .options import ReadOptions

log = logging.getLogger(__name__)

STANDARD_INPUT, STANDARD_OUTPUT = Path("<stdin>"), Path("<stdout>")

_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def unpacked_name(path: PurePath) -> PurePath:
    """rows.csv for rows.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


def read_bytes(path: Path) -> bytes:
    content = io.BytesIO()
    with _opened(path) as file:
        try:
            while chunk := file.read(2**24):
                limits.check_size(path, content.tell() + len(chunk))
                content.write(chunk)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise UserError(f"Cannot read {path}: {error}. Is it damaged, or cut short?") from None
    return content.getvalue()


def _opened(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    if path == STANDARD_INPUT:
        return contextlib.nullcontext(sys.stdin.buffer)
    return _COMPRESSED.get(path.suffix.lower(), open)(path, "rb")


def decode(content: bytes, path: Path, options: ReadOptions) -> str:
    """The text, with its line ends as they are."""
    encoding = options.encoding or _detected(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise _broken(path, encoding, content[: error.start], options) from None
    if "\0" in text:
        raise UserError(f"{path} holds NUL bytes, so it is not a text file. Save it as UTF-8 CSV.")
    if not (options.encoding or text.isascii() or encoding.lower().startswith("utf")):
        _refuse_damaged_utf_8(content, path, options)
        log.warning(
            f"{path} is read as {encoding}. If that is wrong, save it as UTF-8"
            + options.or_set("encoding", "NAME")
        )
    # Ctrl-Z is the end-of-file mark of old Windows tools.
    return text.lstrip("\ufeff").removesuffix("\x1a")


def _detected(content: bytes) -> str:
    """The encoding that chardet finds, or UTF-8 if it finds none, as for a log of control codes."""
    size, era = max(len(content), 1), chardet.EncodingEra.MODERN_WEB
    return chardet.detect(content, max_bytes=size, encoding_era=era)["encoding"] or "utf-8"


def _refuse_damaged_utf_8(content: bytes, path: Path, options: ReadOptions) -> None:
    """One broken byte makes chardet name a code page, which would garble every other character."""
    text = content.decode(errors="surrogateescape")
    broken = len(content) - len(text.encode(errors="ignore"))
    intact = len(text) - len(text.encode("ascii", errors="ignore")) - broken
    if intact >= broken and (first := re.search("[\udc80-\udcff]", text)):
        raise _broken(path, "UTF-8", text[: first.start()].encode(), options)


def _broken(path: Path, encoding: str, before: bytes, options: ReadOptions) -> UserError:
    lines = re.split(r"\r\n?|\n", before.decode(encoding, errors="replace"))
    return UserError(
        f"{path}, line {len(lines)}: the byte after {lines[-1][-30:]!r} is not {encoding} text. "
        f"Repair that line and save the file as UTF-8{options.or_set('encoding', 'NAME')}"
    )


def lines_of(text: str) -> Iterator[str]:
    """The lines. Unlike `str.splitlines`, it does not break at U+2028, U+0085 or a form feed."""
    return (line.rstrip("\r\n") for line in io.StringIO(text, newline=""))
