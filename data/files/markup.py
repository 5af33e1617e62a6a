"""Entities that are marked inside a text: `[Paris](city)`, or `[Paris]{"entity": "city"}`."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import UserError

Span = dict[str, Any]
"""An entity as Rasa's JSON has it: start, end, entity, value, and perhaps a role or a group."""

_TYPE = r"\w[\w .-]*"
_MARK = re.compile(
    rf"\[(?P<words>[^\[\]]+)\]"
    rf"(?:\((?P<entity>{_TYPE})(?::(?P<value>[^)]+))?\)|(?P<json>\{{[^{{}}]*\}}|\[\{{.*?\}}\]))"
)
_ADDRESS = re.compile(
    r"(?i)(https?|ftp|file|mailto|tel|www\..*|\d+"
    r"|.*\.(com|org|net|edu|gov|io|de|uk|md|rst|txt|html?|php|pdf|py|js|png|jpe?g|gif|svg))"
)
_LINK = re.compile(r"\]\([^)]*\)")


def _is_entity(mark: re.Match[str]) -> bool:
    """As opposed to a Markdown link."""
    return "entity" in mark["json"] if mark["json"] else not _ADDRESS.fullmatch(mark["entity"])


def count_marks(text: str) -> tuple[int, int]:
    """The entities that a text seems to mark, and its links. `calls[0](event)` is neither."""
    marks = [mark for mark in _MARK.finditer(text) if _is_entity(mark)]
    apart = [mark for mark in marks if not re.match(r"(?a)\w", text[: mark.start()][-1:])]
    return len(apart), len(_LINK.findall(text)) - sum(not mark["json"] for mark in marks)


def read_markup(marked: str, where: str) -> tuple[str, list[Span]]:
    """The text without its marks, and what they mark in that."""
    text, spans, done = "", [], 0
    for mark in filter(_is_entity, _MARK.finditer(marked)):
        text += marked[done : mark.start()]
        place = {"start": len(text), "end": len(text) + len(mark["words"])}
        spans += [
            place | own | {"value": own.get("value") or mark["words"]} for own in _said(mark, where)
        ]
        text, done = text + mark["words"], mark.end()
    return text + marked[done:], spans


def _said(mark: re.Match[str], where: str) -> list[Span]:
    if not mark["json"]:
        return [{"entity": mark["entity"], "value": mark["value"]}]
    try:
        said = json.loads(mark["json"])
        return [
            {"entity": own["entity"], **own} for own in (said if isinstance(said, list) else [said])
        ]
    except (ValueError, TypeError, KeyError):
        raise UserError(
            f'{where}: cannot read {mark[0][:80]!r}. Write it as [Paris]{{"entity": "city"}}.'
        ) from None


def with_markup(text: str, spans: Sequence[Mapping[str, Any]]) -> str:
    marked = text
    for span in sorted(spans, key=lambda span: -span["start"]):
        start, end = span["start"], span["end"]
        said = {key: own for key, own in span.items() if key not in ("start", "end") and own}
        if said.get("value") == text[start:end]:
            del said["value"]
        name = said["entity"]
        is_short = len(said) == 1 and re.fullmatch(_TYPE, name) and not _ADDRESS.fullmatch(name)
        mark = f"({name})" if is_short else json.dumps(said, ensure_ascii=False)
        marked = f"{marked[:start]}[{text[start:end]}]{mark}{marked[end:]}"
    if read_markup(marked, "A row")[0] != text:
        raise UserError(
            f"The entities of {text[:80]!r} cannot be marked inside it, because of its own "
            "brackets. Give the entities as offsets, and write JSONL."
        )
    return marked
