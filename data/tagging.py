"""Checks the entities that are given to `encode`, and lines them up with words."""

import bisect
import itertools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import UserError
from ..words import Offsets
from .entities import Entities, Entity, types_of
from .examples import Text
from .parsing.parse import Parse, Span


def read_entities(
    rows: Sequence[Text], entities: Sequence[Iterable[Any]], types: Sequence[str] | None
) -> tuple[list[Entities], tuple[str, ...]]:
    """Each row's entities, in order and without spaces at their ends, and the entity types."""
    if len(rows[0]) > 1:
        raise UserError("Entities are for rows of one text, and these rows are pairs.")
    if len(entities) != len(rows):
        raise UserError(f"There are {len(rows)} texts, but entities for {len(entities)}.")
    if isinstance(types, str) or (types is not None and len(set(types)) < len(types)):
        raise UserError(f"entity_types is a list of different names, not {types!r}.")
    checked = list(map(_checked, itertools.count(), (text for (text,) in rows), entities))
    if types is None:
        return checked, tuple(types_of(checked))
    for number, own in enumerate(checked):
        if others := [entity.type for entity in own if entity.type not in types]:
            raise UserError(
                f"Row {number} has an entity of the type {others[0]!r}, which is not among the "
                f"entity_types: {', '.join(types) or 'none'}."
            )
    return checked, tuple(types)


def _checked(number: int, text: str, entities: Iterable[Any]) -> Entities:
    if not isinstance(entities, Iterable):
        raise UserError(f"Row {number} has {entities!r} as its entities. For none, give [].")
    found = []
    for entity in entities:
        match entity:
            case (numbers.Integral() as first, numbers.Integral() as last, str() as name):
                start, end = int(first), int(last)
            case _:
                raise UserError(f"Row {number} has the entity {entity!r}, not (start, end, type).")
        if not 0 <= start < end <= len(text):
            raise UserError(
                f"Row {number} has an entity from {start} to {end}, which is no span of its "
                f"{len(text)} characters."
            )
        if not (mention := text[start:end].strip()):
            raise UserError(f"Row {number} has an entity from {start} to {end} that is blank.")
        start = text.index(mention, start)
        found.append(Entity(start, start + len(mention), str(name)))
    for left, right in itertools.pairwise(sorted(found)):
        if right.start < left.end:
            raise UserError(
                f"Row {number} has entities that overlap: {text[left.start : left.end]!r} and "
                f"{text[right.start : right.end]!r}. A word can have only one tag."
            )
    return tuple(sorted(found))


def edges_of(entities: Entities) -> list[int]:
    """Where an entity starts or ends, in order."""
    return sorted({edge for entity in entities for edge in entity[:2]})


def split_at(text: str, parse: Parse, edges: Sequence[int]) -> Parse:
    """Splits each word that has one of `edges` inside it. Phrases keep their characters."""
    words: list[Offsets] = []
    firsts = []
    for start, end in parse.offsets:
        firsts.append(len(words))
        inner = edges[bisect.bisect_right(edges, start) : bisect.bisect_left(edges, end)]
        for left, right in itertools.pairwise([start, *inner, end]):
            if part := text[left:right].strip():  # A word such as "5 %" holds a space.
                left = text.index(part, left)
                words.append((left, left + len(part)))
    firsts.append(len(words))
    spans = [Span(firsts[start], firsts[end], name) for start, end, name in parse.spans]
    return Parse(words, spans, parse.problem)


def shifted(entities: Iterable[Entity], by: int) -> Entities:
    return tuple(Entity(start + by, end + by, name) for start, end, name in entities)


def within(entities: Entities, start: int, end: int) -> Entities:
    """The entities of the text's part from `start` to `end`, with offsets into that part."""
    return tuple(
        Entity(max(first, start) - start, min(last, end) - start, name)
        for first, last, name in entities
        if first < end and start < last
    )


def patched(
    text: str, entities: Entities, edits: Sequence[tuple[int, int, str]]
) -> tuple[str, Entities]:
    """Puts each edit's text from its start to its end. They are in order, and outside entities."""
    parts, moved, done, length = [], list[Entity](), 0, 0
    for start, end, new in [*edits, (len(text), len(text), "")]:
        moved += shifted(within(entities, done, start), length)
        parts += [text[done:start], new]
        done, length = end, length + start - done + len(new)
    return "".join(parts), tuple(moved)
