"""Entities: typed spans of a text's characters, and the IOB2 tags that stand for them."""

import bisect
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


def types_of(rows: Iterable[Entities | None]) -> list[str]:
    return sorted({entity.type for entities in rows for entity in entities or ()})


def tag_names(types: Sequence[str]) -> list[str]:
    """The name of each tag number."""
    return ["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")]


def tags_of(entities: Iterable[Entity], words: Offsets, types: Sequence[str]) -> list[int]:
    """The tag number of each word.

    A word that an entity covers in part counts as inside it. Entities that share a word are tagged
    as one, of the first's type.
    """
    tags = [OUTSIDE] * len(words)
    for start, end, name in entities:
        first = bisect.bisect_right(words, start, key=lambda word: word[1])
        last = bisect.bisect_left(words, end, key=lambda word: word[0])
        if first < last:
            tags[first] = tags[first] or 2 * types.index(name) + 1
            tags[first + 1 : last] = [tags[first] + tags[first] % 2] * (last - first - 1)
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
