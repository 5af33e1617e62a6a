"""From a file, which may be compressed, to its text."""

import bz2
import codecs
import contextlib
import dataclasses
import gzip
import io
import itertools
import logging
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from ...errors import UserError
from . import limits
from .options import ReadOptions
from .spool import IN_MEMORY, Scratch, Storage

log = logging.getLogger(__name__)

STANDARD_INPUT, STANDARD_OUTPUT = Path("<stdin>"), Path("<stdout>")

_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK_BYTES = 2**18
_EVIDENCE_BYTES = 2**20
_INNER_BYTES = bytes(range(ord("0"), 256))  # No lower one is a part of a longer character.
_PLAIN = rb"[\x01-\x1a\x1c-\x7f]"  # NUL is a sign of UTF-16, and ESC of ISO 2022.
_LONG_ASCII = re.compile(rb"(%b{64})(?:%b{4})+(?=%b{64})" % (_PLAIN, _PLAIN, _PLAIN))
"""It matches a multiple of four bytes, which keeps the characters of UTF-16 and UTF-32 whole."""


@dataclasses.dataclass(frozen=True)
class FileText:
    """The characters of a file from `start` to `stop`. Each pass over them decodes them anew."""

    path: Path
    content: Scratch
    encoding: str
    start: int
    stop: int

    def after(self, characters: int) -> "FileText":
        return dataclasses.replace(self, start=self.start + characters)

    @property
    def opening(self) -> "FileText":
        """Enough of it to tell its format by."""
        stop = min(self.stop, self.start + limits.MAX_CELL_CHARACTERS)
        return dataclasses.replace(self, stop=stop)

    @property
    def first_line(self) -> str:
        return next(self.opening.lines(), "")

    def blocks(self) -> Iterator[str]:
        done = 0
        for block in _decoded(self.content, self.encoding):
            if own := block[max(self.start - done, 0) : self.stop - done]:
                yield own
            if (done := done + len(block)) >= self.stop:
                return

    def passages(self) -> Iterator[str]:
        """Blocks of whole lines."""
        begun: list[str] = []
        for block in self.blocks():
            # A last \r may be the first half of a line's end.
            if end := max(block.rfind("\n"), block.rfind("\r", 0, -1)) + 1:
                yield "".join([*begun, block[:end]])
                begun = []
            begun.append(block[end:])
            limits.check_size(f"A line of {self.path}", sum(map(len, begun)))
        yield "".join(begun)

    def lines(self) -> Iterator[str]:
        return itertools.chain.from_iterable(map(lines_of, self.passages()))

    def lines_with_ends(self) -> Iterator[str]:
        files = (io.StringIO(passage, newline="") for passage in self.passages())
        return itertools.chain.from_iterable(files)

    def __contains__(self, part: str) -> bool:
        return any(part in passage for passage in self.passages())

    def count(self, part: str) -> int:
        return sum(passage.count(part) for passage in self.passages())

    def has_match(self, pattern: str) -> bool:
        """Of a regular expression, within a line."""
        return any(re.search(pattern, passage) for passage in self.passages())


def unpacked_name(path: PurePath) -> PurePath:
    """rows.csv for rows.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


def read_content(path: Path, storage: Storage = IN_MEMORY) -> Scratch:
    """A copy of its unpacked bytes, since a pipe can be read only once, and a file may change."""
    content = storage.scratch()
    with _opened(path) as file:
        try:
            while block := file.read(_BLOCK_BYTES):
                storage.check_size(path, content.size + len(block))
                content.append(block)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise UserError(f"Cannot read {path}: {error}. Is it damaged, or cut short?") from None
    return content


def _opened(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    if path == STANDARD_INPUT:
        return contextlib.nullcontext(sys.stdin.buffer)
    return _COMPRESSED.get(path.suffix.lower(), open)(path, "rb")


def decode(content: Scratch, path: Path, options: ReadOptions) -> FileText:
    """The text, with its line ends as they are."""
    encoding = options.encoding or _detected(content)
    if (place := _first_broken(content, encoding)) is not None:
        raise _broken(path, content, place, encoding, options)
    start, stop, last, is_ascii = 0, 0, "", True
    for block in _decoded(content, encoding):
        if "\0" in block:
            raise UserError(
                f"{path} holds NUL bytes, so it is not a text file. Save it as UTF-8 CSV."
            )
        if start == stop:
            start += len(block) - len(block.lstrip("\ufeff"))
        stop, last, is_ascii = stop + len(block), block[-1:] or last, is_ascii and block.isascii()
    if not (options.encoding or is_ascii or encoding.lower().startswith("utf")):
        _refuse_damaged_utf_8(content, path, options)
        log.warning(
            f"{path} is read as {encoding}. If that is wrong, save it as UTF-8"
            + options.or_set("encoding", "NAME")
        )
    if last == "\x1a":  # Ctrl-Z is the end-of-file mark of old Windows tools.
        stop -= 1
    return FileText(path, content, encoding, start, stop)


def _decoded(
    content: Scratch, encoding: str, errors: str = "strict", size: int | None = None
) -> Iterator[str]:
    """The text of its first `size` bytes, in blocks. An error's `start` counts from the first."""
    name, size = codecs.lookup(encoding).name, content.size if size is None else size
    if name in ("utf-16", "utf-32"):  # Unlike `bytes.decode`, their decoders insist on a mark.
        marks = tuple("\ufeff".encode(name + order) for order in ("-le", "-be"))
        name += "" if content.read(0, 4).startswith(marks) else "-le"
    decoder = codecs.getincrementaldecoder(name)(errors)
    for first in range(0, size, _BLOCK_BYTES):
        end = min(first + _BLOCK_BYTES, size)
        try:
            yield decoder.decode(content.read(first, end - first), final=end == size)
        except UnicodeDecodeError as error:
            error.start += end - len(error.object)
            raise


def _first_broken(content: Scratch, encoding: str) -> int | None:
    """The place of the first byte that is no text in this encoding."""
    try:
        for _ in _decoded(content, encoding):
            pass
    except UnicodeDecodeError as error:
        return error.start
    return None


def _detected(content: Scratch) -> str:
    """The encoding that chardet finds, or UTF-8 if it finds none, as for a log of control codes."""
    import chardet  # Not above, since it is slow to import.

    evidence = _evidence(content)
    encoding = chardet.detect(
        evidence,
        max_bytes=max(len(evidence), 1),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=not evidence.isascii(),
    )["encoding"]
    return "utf-8" if encoding is None or encoding == "ascii" else encoding


def _evidence(content: Scratch) -> bytes:
    """The start of the file, with only the ends of each long run of ASCII.

    chardet weighs the first bytes alone, so English rows would hide the Russian ones after them.
    """
    evidence = b""
    for first in range(0, content.size, _BLOCK_BYTES):
        if len(evidence) >= _EVIDENCE_BYTES:
            return evidence.rstrip(_INNER_BYTES) or evidence
        # A run may have begun in the last block.
        evidence, tail = evidence[:-256], evidence[-256:] + content.read(first, _BLOCK_BYTES)
        evidence += _LONG_ASCII.sub(rb"\1", tail)
    return evidence


def _refuse_damaged_utf_8(content: Scratch, path: Path, options: ReadOptions) -> None:
    """One broken byte makes chardet name a code page, which would garble every other character."""
    broken, beyond_ascii = content.size, 0
    for text in _decoded(content, "utf-8", "surrogateescape"):
        broken -= len(text.encode(errors="ignore"))
        beyond_ascii += len(text) - len(text.encode("ascii", errors="ignore"))
    intact = beyond_ascii - broken
    if intact >= broken and (place := _first_broken(content, "utf-8")) is not None:
        raise _broken(path, content, place, "utf-8", options)


def _broken(
    path: Path, content: Scratch, place: int, encoding: str, options: ReadOptions
) -> UserError:
    number, before = 1, ""
    for block in _decoded(content, encoding, "replace", place):
        if before.endswith("\r") and block.startswith("\n"):
            number -= 1
        number += block.count("\n") + block.count("\r") - block.count("\r\n")
        before = (before + block)[-30:]
    before = re.split(r"[\r\n]", before)[-1]
    return UserError(
        f"{path}, line {number}: the byte after {before!r} is not {encoding.upper()} text. "
        f"Repair that line and save the file as UTF-8{options.or_set('encoding', 'NAME')}"
    )


def lines_of(text: str) -> Iterator[str]:
    """The lines. Unlike `str.splitlines`, it does not break at U+2028, U+0085 or a form feed."""
    return (line.rstrip("\r\n") for line in io.StringIO(text, newline=""))
