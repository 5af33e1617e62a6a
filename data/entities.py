"""Entities: typed spans of a text's characters, and the IOB2 tags that stand for them."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Offsets = Sequence[tuple[int, int]]

OUTSIDE = 0
"""The number of the tag O. The type at place t has the tags 2t + 1 (B) and 2t + 2 (I)."""


class Entity(NamedTuple):
    """`text[start:end]` is a mention of `type`."""

    start: int
    end: int
    type: str


Entities = tuple[Entity, ...]
"""Those of one text, in order. None overlaps another, or begins or ends with a space."""


def token_offsets(text: str) -> list[tuple[int, int]]:
    """The tokens of a row that came as tokens, which are whatever lies between its spaces."""
    return [match.span() for match in re.finditer(r"\S+", text)]


def types_of(rows: Iterable[Entities | None]) -> list[str]:
    return sorted({entity.type for entities in rows for entity in entities or ()})


def tag_names(types: Sequence[str]) -> list[str]:
    """The name of each tag number."""
    return ["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")]


def tags_of(entities: Iterable[Entity], words: Offsets, types: Sequence[str]) -> list[int]:
    """The tag number of each word. A word that an entity covers in part counts as inside it."""
    tags = [OUTSIDE] * len(words)
    for start, end, name in entities:
        inside = [place for place, word in enumerate(words) if word[0] < end and start < word[1]]
        for place in inside:
            tags[place] = 2 * types.index(name) + (1 if place == inside[0] else 2)
    return tags


def entities_of(tags: Sequence[int], words: Offsets, types: Sequence[str]) -> Entities:
    """An I tag that continues no entity of its type begins one."""
    found: list[Entity] = []
    for place, (tag, (start, end)) in enumerate(zip(tags, words, strict=True)):
        if tag == OUTSIDE:
            continue
        if tag % 2 == 0 and place > 0 and tags[place - 1] in (tag - 1, tag):
            found[-1] = found[-1]._replace(end=end)
        else:
            found.append(Entity(start, end, types[(tag - 1) // 2]))
    return tuple(found)
