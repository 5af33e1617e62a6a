"""Makes one `Word` of each mention, so that no rule of spacing or case reaches inside it."""

import itertools
from collections.abc import Sequence

from .alignment import Row
from .entities import Entity
from .spacing import Word, join
from .tagging import within


def with_tags(words: list[Word], row: Row) -> list[Word]:
    """The words of a source row, with what they must know of its mentions."""
    tags, tagged = [0, *row.tags, 0], []
    for word, left, tag, right in zip(words, tags, row.tags, tags[2:], strict=False):
        glued = bool(left) and word.before == "", bool(right) and word.after == ""
        tagged.append(word._replace(tag=tag) if tag else word._replace(glued=glued))
    for first, end in _units(tagged):
        if tagged[first].tag:
            own = within(row.entities, int(row.offsets[first, 0]), int(row.offsets[end - 1, 1]))
            tagged[first] = tagged[first]._replace(entities=own, length=end - first)
    return tagged


def with_whole_mentions(words: list[Word], types: Sequence[str]) -> list[Word]:
    return [
        _mention(words[first:end], types)
        if words[first].tag
        else words[first]._replace(entities=(), length=1)
        for first, end in _units(words)
    ]


def in_places_of(words: list[Word], source: list[Word]) -> list[Word]:
    """If only mentions were swapped, each takes the gaps of the one that stood there."""

    def outline(words: list[Word]) -> list[object]:
        return [word.tag or (word.row, word.number) for word in words]

    if outline(words) != outline(source):
        return words
    return [
        word
        if (word.row, word.number) == (place.row, place.number)
        else place._replace(text=word.text, entities=word.entities, intact=False)
        for word, place in zip(words, source, strict=True)
    ]


def _mention(words: list[Word], types: Sequence[str]) -> Word:
    """One that is as it was keeps its source's entities, which may be less than its tokens."""
    first, last = words[0], words[-1]
    text, _ = join(
        [word._replace(length=1, entities=(), glued=(False, False)) for word in words], first.row
    )
    places = [(first.row, first.number + place) for place in range(first.length)]
    intact = [(word.row, word.number) for word in words if word.intact] == places
    intact = intact and len(words) == first.length and bool(first.entities)
    return first._replace(
        text=text,
        after=last.after,
        following=last.following,
        intact=intact,
        entities=first.entities if intact else (Entity(0, len(text), types[(first.tag - 1) // 2]),),
        length=len(words),
    )


def _units(words: Sequence[Word]) -> list[tuple[int, int]]:
    """Where each mention, and each word outside one, starts and ends."""

    def continues(place: int) -> bool:
        tag = words[place].tag
        return place > 0 and tag > 0 and tag % 2 == 0 and words[place - 1].tag in (tag - 1, tag)

    starts = itertools.filterfalse(continues, range(len(words)))
    return list(itertools.pairwise([*starts, len(words)]))
