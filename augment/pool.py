"""Mentions as arrays, and the kernel that puts them in the place of a row's own."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt32

from ..models.hf.tokenizer import Tokenizer
from .batch import Batch, Role
from .kernels import gather
from .tags import opens_unit, type_of

NO_TYPE = 2**30
"""The type of the entries that pad a table, and so come last."""

FIRST_ENTRY = -2
"""The `source_row` of a pool's first entry. Those of the others count down from it."""


class Mentions(NamedTuple):
    """Entries in order of their type's number, each a run of `tokens`."""

    tokens: dict[str, Int[Array, " piece"]]
    types: Int[Array, " entry"]
    starts: Int[Array, " entry"]
    lengths: Int[Array, " entry"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class MentionPool:
    """The mentions that `mention_replace` draws from, as `data.mention_pool` returns them.

    Attributes:
        characters: The entries' texts, end to end. As strings they would be static, and each pool
            would compile a program of its own.
        edges: Where each entry's text starts among them, and then where the last one ends.
    """

    mentions: Mentions
    characters: UInt32[Array | np.ndarray, " character"]
    edges: Int[Array | np.ndarray, " entry+1"]
    entity_types: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    tokenizer: Tokenizer = dataclasses.field(metadata={"static": True})

    def text(self, entry: int) -> str:
        """An entry as it was written."""
        start, end = np.asarray(self.edges)[entry : entry + 2]
        return "".join(map(chr, np.asarray(self.characters)[start:end]))


def mention_starts(row: Batch) -> Int[Array, " token"]:
    """For each token of a mention, that mention's first token; for any other, itself."""
    assert row.entities is not None
    opens = opens_unit(row.roles, row.entities) | (row.entities == 0)
    return jax.lax.cummax(jnp.where(opens, jnp.arange(len(opens)), 0))


def count_in_mentions(row: Batch, marked: Bool[Array, " token"]) -> Int[Array, " token"]:
    """At each mention's first token, how many of its tokens are `marked`; elsewhere 0."""
    assert row.entities is not None
    counted = (marked & (row.entities > 0)).astype(int)
    return jax.ops.segment_sum(counted, mention_starts(row), len(counted))


def free_types(row: Batch) -> Int[Array, " token"]:
    """At the first token of each mention that holds no protected word, its type; elsewhere -1."""
    assert row.entities is not None
    free = opens_unit(row.roles, row.entities) & (count_in_mentions(row, row.protected) == 0)
    return jnp.where(free, type_of(row.entities), -1)


def mentions_of(row: Batch) -> Mentions:
    """Those that a row can lend."""
    types = free_types(row)
    types = jnp.where(types < 0, NO_TYPE, types)
    starts = jnp.argsort(types)
    return Mentions(
        row.token_fields, types[starts], starts, count_in_mentions(row, row.mask)[starts]
    )


def are_alike(row: Batch, mentions: Mentions, entries: Int[Array, " token"]) -> Array:
    """At each mention's first token, whether it has the ids of the entry that is given there."""
    start = mention_starts(row)
    pieces = mentions.starts[entries[start]] + jnp.arange(len(start)) - start
    equal = count_in_mentions(row, mentions.tokens["ids"][pieces] == row.ids)
    return (equal == mentions.lengths[entries]) & (equal == count_in_mentions(row, row.mask))


def replace_mentions(row: Batch, mentions: Mentions, entries: Int[Array, " token"]) -> Batch:
    """Puts an entry in the place of each mention at whose first token one is given, and not -1.

    A result that is too long loses whole words and mentions from its end.
    """
    width, position = len(row.ids), jnp.arange(len(row.ids))
    replaced, special = entries >= 0, row.roles == Role.SPECIAL.value
    stays = row.mask & ~replaced[mention_starts(row)]
    wanted = jnp.where(replaced, mentions.lengths[entries], stays)

    unit = jnp.cumsum(opens_unit(row.roles, row.entities))
    over = jnp.cumsum(wanted * ~special) > width - special.sum()
    lengths = wanted * (special | (unit < jnp.where(over, unit, width + 1).min()))

    token = jnp.repeat(position, lengths, total_repeat_length=width)
    piece = position - (jnp.cumsum(lengths) - lengths)[token]
    lent = mentions.starts[entries[token]] + piece
    fields = {
        name: jnp.where(replaced[token], mentions.tokens[name][lent], field[token])
        for name, field in row.token_fields.items()
    }
    return gather(row, fields, position, lengths.sum()).replace(
        spans=None if row.spans is None else jnp.where(replaced.any(), 0, row.spans),
        changed=row.changed | replaced.any(),
        shortened=row.shortened | over.any(),
    )
