"""Builds what the methods for mentions draw from: a pool of mentions, and words' neighbours."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from ..augment.batch import Role
from ..augment.neighbours import Neighbours
from ..augment.pool import FIRST_ENTRY, NO_TYPE, MentionPool, Mentions
from ..augment.synonyms import in_round_size
from ..errors import UserError
from ..models.hf.tokenizer import Tokenizer
from .alignment import Row
from .corpus import Corpus, encode
from .entities import Entities
from .examples import Text

Values = Mapping[str, Sequence[str]]
"""Mentions, as a list for each entity type."""

_LEAST_ENTRIES, _LEAST_PIECES, _LEAST_CHARACTERS = 1024, 4096, 16384


def mention_pool(corpus: Corpus, values: Values | None = None) -> MentionPool:
    """The distinct mentions of a corpus, and further `values` of each type, for `mention_replace`.

    >>> corpus = data.encode(["Rome"], None, data.word_tokenizer([]), entities=[[(0, 4, "city")]])
    >>> pool = data.mention_pool(corpus, {"city": ["São Paulo"]})
    >>> pool.text(0), pool.text(1)
    ('Rome', 'São Paulo')
    """
    types = _entity_types("mention_pool", corpus)
    own = mentions_in(corpus.texts, [row.entities for row in corpus.rows])
    return pool_of(own | checked_values(values or {}, types, "`values`"), corpus.tokenizer, types)


def word_neighbours(
    corpus: Corpus, table: Float[ArrayLike, "vocabulary hidden"], pool: MentionPool | None = None
) -> Neighbours:
    """For `mention_fill`, the neighbours in a word `table` of the words in mentions.

    Give the `pool` too if `mention_replace` comes first, since it may hold other words.

    >>> tokenizer = data.word_tokenizer(["Rome Oslo"])
    >>> corpus = data.encode(["Rome"], None, tokenizer, entities=[[(0, 4, "city")]])
    >>> found = data.word_neighbours(corpus, jax.numpy.eye(len(tokenizer)))
    >>> tokenizer.written[found.ids[1]], tokenizer.written[found.nearest[1, 0]]
    ('rome', 'oslo')
    """
    _entity_types("word_neighbours", corpus)
    tokens = [_mention_tokens(row) for row in corpus.rows]
    tokens += [pool.mentions.tokens] if pool else []
    firsts = [np.asarray(own["ids"])[own["roles"] == Role.FIRST_PIECE.value] for own in tokens]
    return Neighbours.of(corpus.tokenizer, table, np.concatenate(firsts))


def mentions_in(texts: Sequence[Text], entities: Sequence[Entities]) -> set[tuple[str, str]]:
    """Each distinct (type, mention)."""
    rows = zip(texts, entities, strict=True)
    return {(name, text[start:end]) for (text,), own in rows for start, end, name in own}


def encode_mentions(
    mentions: Sequence[tuple[str, str]], tokenizer: Tokenizer, types: Sequence[str]
) -> Corpus:
    """Each (type, mention) as a row."""
    entities = [[(0, len(text), name)] for name, text in mentions]
    texts = [text for _, text in mentions]
    return encode(texts, None, tokenizer, entities=entities, entity_types=types)


def pool_of(
    mentions: Iterable[tuple[str, str]], tokenizer: Tokenizer, types: tuple[str, ...]
) -> MentionPool:
    """A mention of which the tokenizer reads nothing is no entry, since it could have no tag."""
    listed = sorted(mentions, key=lambda mention: (types.index(mention[0]), mention[1]))
    rows = encode_mentions(listed, tokenizer, types).rows if listed else []
    entries = [(*mention, row) for mention, row in zip(listed, rows, strict=True) if any(row.tags)]
    pieces = [_mention_tokens(row, FIRST_ENTRY - n) for n, (_, _, row) in enumerate(entries)]
    lengths, text = [len(own["ids"]) for own in pieces], "".join(text for _, text, _ in entries)

    def table(values: Iterable[Any], last: Any, least: int = _LEAST_ENTRIES) -> Any:
        return in_round_size(np.array([*values, last], np.int32), least)

    names = ("ids", "roles", "segments", "protected", "source_row", "source_word", "entities")
    tokens = {
        name: table((x for own in pieces for x in own[name]), 0, _LEAST_PIECES) for name in names
    }
    tokens["protected"] = tokens["protected"].astype(bool)
    kinds = table((types.index(name) for name, _, _ in entries), NO_TYPE)
    starts = table(np.cumsum([0, *lengths])[:-1], sum(lengths))
    edges = table(np.cumsum([0, *(len(text) for _, text, _ in entries)])[:-1], len(text))
    characters = table(map(ord, text), 0, _LEAST_CHARACTERS)
    found = Mentions(tokens, kinds, starts, table(lengths, 0))
    return MentionPool(found, characters, edges, types, tokenizer)


def _mention_tokens(row: Row, source_row: int = -1) -> dict[str, Any]:
    """The token fields of a row's mentions."""
    ids, roles, segments, protected, words = row.tokens
    tags = row.token_tags
    fields = {"ids": ids, "roles": roles, "segments": segments, "protected": protected}
    fields |= {"source_row": np.full_like(ids, source_row), "source_word": words, "entities": tags}
    return {name: field[tags > 0] for name, field in fields.items()}


def _entity_types(function: str, corpus: Corpus) -> tuple[str, ...]:
    if corpus.entity_types is None:
        raise UserError(f"{function} needs a corpus with entities. Pass `entities` to data.encode.")
    return corpus.entity_types


def read_values(file: str, types: Sequence[str]) -> set[tuple[str, str]]:
    """A JSON object of lists, or lines of a type and a value with a tab or a comma between."""
    try:
        text = Path(file).expanduser().read_text("utf-8-sig")
        values = json.loads(text) if text.lstrip().startswith("{") else _columns(file, text, types)
    except (OSError, ValueError, csv.Error) as error:
        raise UserError(f"Cannot read the values in {file}: {error}") from error
    if not (found := checked_values(values, types, file)):
        raise UserError(f"{file} has no values.")
    return found


def _columns(file: str, text: str, types: Sequence[str]) -> Values:
    tabs = "\t" in text.lstrip().partition("\n")[0]
    quoting: Any = csv.QUOTE_NONE if tabs else csv.QUOTE_MINIMAL
    reader = csv.reader(
        io.StringIO(text), delimiter="\t" if tabs else ",", quoting=quoting, strict=True
    )
    values: dict[str, list[str]] = {}
    for cells in filter(lambda cells: "".join(cells).strip(), reader):
        if len(cells) != 2:
            raise UserError(
                f"Line {reader.line_num} of {file} needs two cells, a type and a value, and has "
                f"{len(cells)}."
            )
        name = cells[0].strip()
        is_header = not values and name not in types and name.lower() in ("type", "label", "entity")
        if not is_header:
            values.setdefault(name, []).append(cells[1])
    return values


def checked_values(values: Values, types: Sequence[str], source: str) -> set[tuple[str, str]]:
    """Each distinct (type, value), without spaces at its ends."""
    if not isinstance(values, Mapping):
        raise UserError(f"{source} must map each entity type to a list of values.")
    for name, listed in values.items():
        if name not in types:
            raise UserError(
                f"{source} has values of the type {name!r}, which the rows do not mark. Their "
                f"types are {', '.join(types)}."
            )
        is_list = isinstance(listed, list | tuple | set)
        if not is_list or not all(isinstance(value, str) and value.strip() for value in listed):
            raise UserError(f"In {source}, {name!r} needs a list of texts, none of them blank.")
    return {(name, value.strip()) for name, listed in values.items() for value in listed}
