"""Methods for the mentions of entities: mention replacement (Dai and Adel 2020), and new words."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from ...errors import UserError
from ...models import ConditionalLM, MaskedLM
from ...models.encoders.conditional import TypeConditionalLM
from ..base import NO_TAG, Augmentation, per_row, row_keys, uniforms
from ..batch import Batch, Role, select
from ..combinators import chain
from ..kernels import replace_words
from ..lm_inference import Sampling, predict
from ..neighbours import MOST_NEIGHBOURS, Neighbours, plain_words
from ..options import Static, check_rate, number, require
from ..pool import MentionPool, are_alike, free_types, mentions_of, replace_mentions
from ..rules import needs_entities
from ..tags import type_of

_CHOICES = 30


def mention_replace(pool: MentionPool | None = None, *, rate: float = 0.5) -> Augmentation:
    """Swaps each mention, with probability `rate`, for another of its type.

    >>> texts, cities = ["Fly to Rome.", "Is New York far?"], [[(7, 11, "city")], [(3, 11, "city")]]
    >>> corpus = data.encode(texts, None, data.word_tokenizer(texts), entities=cities)
    >>> pool = data.mention_pool(corpus)
    >>> batch = jax.jit(augment.mention_replace(pool, rate=1))(jax.random.key(0), corpus.batch([0]))
    >>> data.render_entities(corpus, batch, pool)
    [('Fly to New York.', (Entity(start=7, end=15, type='city'),))]

    Args:
        pool: From `data.mention_pool`. Without one, the mentions are those of the row's donor,
            which shares at least one type with it.
        rate: One number, or an array with one for each entity type.
    """
    if not isinstance(pool, MentionPool | None):
        raise UserError(
            f"mention_replace takes what data.mention_pool returns, not {type(pool).__name__}."
        )
    return per_row(
        _replace,
        pool,
        _rates("mention_replace", rate),
        name="mention_replace",
        donor_tags=_types_to_share if pool is None else None,
        tokenizer=None if pool is None else pool.tokenizer,
    )


def replace_from_rows(
    pool: MentionPool, *, rate: float = 0.5, values: str | None = None
) -> Augmentation:
    """Swaps each mention, with probability `rate`, for another of its type from any of the rows.

    Args:
        values: A file of further mentions, which join those of the rows in the pool. It has a type
            and a value on each line, or is a JSON object with a list of values for each type.
    """
    return mention_replace(pool, rate=rate)


def _types_to_share(row: Batch) -> Int[Array, "1 token"]:
    _check("mention_replace", row)
    types = free_types(row)
    return jnp.where(types < 0, NO_TAG, types)[None]


def _replace(pool: MentionPool | None, rate: Any, key: PRNGKeyArray, row: Batch) -> Batch:
    _check("mention_replace", row, pool.entity_types if pool else ())
    if pool is None:
        assert row.donor is not None
        mentions, possible = mentions_of(row.donor), row.donor.row != row.row
    else:
        mentions, possible = jax.tree.map(jnp.asarray, pool.mentions), jnp.array(True)
    chance, first, second = (uniforms(part, len(row.ids)) for part in jax.random.split(key, 3))
    types = free_types(row)
    start, end = (jnp.searchsorted(mentions.types, types, side) for side in ("left", "right"))

    # A mention that draws itself draws again among the others.
    count = jnp.maximum(end - start, 1)
    drawn = (first * count).astype(int)
    other = (drawn + 1 + (second * (count - 1)).astype(int)) % count
    entries = start + jnp.where(are_alike(row, mentions, start + drawn), other, drawn)
    chosen = (start < end) & (chance < _rate_of_tokens(rate, row)) & possible
    chosen &= ~are_alike(row, mentions, entries)
    return replace_mentions(row, mentions, jnp.where(chosen, entries, -1))


def mention_fill(
    source: Neighbours | MaskedLM | TypeConditionalLM, *, rate: float = 0.4, k: int = _CHOICES
) -> Augmentation:
    """Replaces each word of a mention, with probability `rate`, by a new one with the same tag.

    >>> texts, cities = ["Fly to Rome.", "Oslo"], [[(7, 11, "city")], []]
    >>> corpus = data.encode(texts, None, data.word_tokenizer(texts), entities=cities)
    >>> table = jax.numpy.array([[w in ("rome", "oslo"), 1] for w in corpus.tokenizer.written])
    >>> method = augment.mention_fill(data.word_neighbours(corpus, table), rate=1, k=1)
    >>> data.render_entities(corpus, jax.jit(method)(jax.random.key(0), corpus.batch([0])))
    [('Fly to Oslo.', (Entity(start=7, end=11, type='city'),))]

    Args:
        source: With `data.word_neighbours`, the new word is any of the `k` nearest to the old
            one's first piece. A masked LM draws among its `k` likeliest, by their probabilities.
            One from `textgraft.fit`, for `mention_cbert`, also reads each token's entity type.
        rate: One number, or an array with one for each entity type.
        k: How many words there are to choose from.
    """
    rates = _rates("mention_fill", rate)
    require(k >= 1, f"mention_fill needs a k of at least 1, not {k}.")
    if isinstance(source, Neighbours):
        require(k <= MOST_NEIGHBOURS, f"A word has {MOST_NEIGHBOURS} neighbours, and k is {k}.")
        apply = per_row(_fill_by_neighbours, source, rates, Static(k)).apply
    elif isinstance(source, MaskedLM | TypeConditionalLM):
        model = ConditionalLM(source) if isinstance(source, MaskedLM) else source
        apply = Partial(_fill_by_lm, model, rates, Static(k))
    else:
        raise UserError(
            "mention_fill takes what data.word_neighbours, models.load_masked_lm or "
            f'textgraft.fit("mention_cbert", ...) returns, not {type(source).__name__}.'
        )
    return Augmentation(
        apply, "mention_fill", keeps_spans=True, lengthens=False, tokenizer=source.tokenizer
    )


class Blend(NamedTuple):
    """What `mention_blend` learns from the rows. The rates are those of `fill_rates`."""

    pool: MentionPool
    neighbours: Neighbours
    fill_rates: Float[ArrayLike, " type"]


def mention_blend(
    blend: Blend, *, rate: float = 0.7, fill: float = 0.7, values: str | None = None
) -> Augmentation:
    """`mention_replace`, and then `mention_fill` for the types whose context tells them.

    Args:
        rate: The chance that a mention is replaced.
        fill: The chance that a word is replaced, in a type all of whose words are new.
        values: As for `mention_replace`.
    """
    check_rate("mention_blend", fill)
    filling = per_row(_fill_by_type, blend.neighbours, number(fill), blend.fill_rates)
    filling = dataclasses.replace(mention_fill(blend.neighbours), apply=filling.apply)
    return chain(mention_replace(blend.pool, rate=rate), filling)


def _fill_by_type(
    neighbours: Neighbours, fill: Array, rates: Array, key: PRNGKeyArray, row: Batch
) -> Batch:
    """The product is taken in the step, since `fill` may have a schedule."""
    return _fill_by_neighbours(neighbours, fill * rates, Static(_CHOICES), key, row)


def _fill_by_neighbours(
    neighbours: Neighbours, rate: Any, k: Static[int], key: PRNGKeyArray, row: Batch
) -> Batch:
    _check("mention_fill", row)
    choosing, drawing = jax.random.split(key)
    ids = neighbours.draw(row.ids, uniforms(drawing, len(row.ids)), k.value)
    chosen = _chosen_words(rate, choosing, row) & (ids >= 0)
    return replace_words(row, chosen, ids, in_mentions=True)[0]


def _fill_by_lm(
    model: ConditionalLM, rate: Any, k: Static[int], key: PRNGKeyArray, batch: Batch
) -> Batch:
    types = model.entity_types if isinstance(model, TypeConditionalLM) else ()
    tokenizer = model.tokenizer
    _check("mention_fill", batch, types)
    choosing, drawing = (row_keys(part, batch) for part in jax.random.split(key))

    def choose_words(key: PRNGKeyArray, row: Batch) -> tuple[Batch, Array]:
        chosen = _chosen_words(rate, key, row) & jnp.asarray(tokenizer.kinds[0])[row.ids]
        return replace_words(row, chosen, row.ids, in_mentions=True)

    hidden, chosen = jax.vmap(choose_words)(choosing, batch)  # Of each, the first piece is left.
    assert tokenizer.mask_id is not None
    told = hidden.replace(ids=jnp.where(chosen, tokenizer.mask_id, hidden.ids))
    sampling = Sampling(1.0, k.value, None, hidden.ids, batch.labels.shape[-1], None)
    told = with_types_as_segments(told) if types else told
    ids = predict(model, drawing, told, chosen, sampling, plain_words(tokenizer))
    changed = chosen.any(axis=1)
    return select(changed, hidden.replace(ids=ids, changed=changed), batch)


def with_types_as_segments(batch: Batch) -> Batch:
    """As a `TypeConditionalLM` reads it."""
    assert batch.entities is not None
    return batch.replace(segments=type_of(batch.entities) + 1)


def _chosen_words(rate: Any, key: PRNGKeyArray, row: Batch) -> Bool[Array, " token"]:
    assert row.entities is not None
    free = (row.roles == Role.FIRST_PIECE.value) & (row.entities > 0) & ~row.protected
    return free & (uniforms(key, len(row.ids)) < _rate_of_tokens(rate, row))


def _rates(method: str, rate: Any) -> Any:
    rate = jnp.asarray(rate, float) if isinstance(rate, list | tuple) else number(rate)
    check_rate(method, rate)
    return rate


def _rate_of_tokens(rate: Any, row: Batch) -> Array:
    if jnp.ndim(rate) == 0:
        return rate
    if jnp.shape(rate) != (len(row.entity_types),):
        raise UserError(
            f"The rates have the shape {jnp.shape(rate)}. Give one number, or one for each of the "
            f"batch's entity_types, which are {list(row.entity_types)}."
        )
    assert row.entities is not None
    return jnp.asarray(rate)[type_of(row.entities)]


def _check(method: str, batch: Batch, entity_types: tuple[str, ...] = ()) -> None:
    """`entity_types` are those of the method's pool or model, which must number them alike."""
    if batch.entities is None:
        raise needs_entities(method)
    if entity_types and entity_types != batch.entity_types:
        raise UserError(
            f"{method} was made for the entity types {list(entity_types)}, but this batch has "
            f"{list(batch.entity_types)}. Give it the same `entity_types`."
        )
