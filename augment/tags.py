"""Reads a row's entity tags: where its mentions are, and which spans would cut one."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from .batch import Batch, Role


def is_inside(tags: Int[Array, "*token"]) -> Bool[Array, "*token"]:
    """Whether each tag is an I, which continues a mention."""
    return (tags > 0) & (tags % 2 == 0)


def type_of(tags: Int[Array, "*token"]) -> Int[Array, "*token"]:
    """The number of each tag's entity type, or -1 for O."""
    return (tags - 1) // 2


def opens_unit(roles: Int[Array, " token"], tags: Int[Array, " token"] | None) -> Array:
    """The first token of each mention, and of each word outside one. A row is cut only there."""
    first = roles == Role.FIRST_PIECE.value
    return first if tags is None else first & ~is_inside(tags)


def widened(
    row: Batch, start: Int[Array, "*span"], end: Int[Array, "*span"]
) -> tuple[Array, Array]:
    """The least spans of words that hold `start:end` and cut no mention.

    An empty span inside a mention stays empty, and moves to the mention's start.
    """
    if row.entities is None:
        return start, end
    fence = jnp.arange(len(row.ids) + 1)
    words = jnp.where(is_inside(row.entities), row.words, len(fence))
    inside = jnp.zeros(len(fence), bool).at[words].set(True, mode="drop")
    left = jax.lax.cummax(jnp.where(inside, 0, fence))
    right = jax.lax.cummin(jnp.where(inside, len(fence), fence), reverse=True)
    start, end = start.clip(0, len(row.ids)), end.clip(0, len(row.ids))
    return left[start], jnp.where(start < end, right[end], left[start])


def cuts_mention(row: Batch, start: Int[Array, "*span"], end: Int[Array, "*span"]) -> Array:
    """Whether the words `start:end` hold a part of a mention without the rest."""
    left, right = widened(row, start, end)
    return (left != start) | (right != end)
