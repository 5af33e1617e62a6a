"""Builds augmentations from augmentations. A plain `(key, batch) -> batch` function is one too."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from ..errors import UserError
from .base import NO_TAG, Augmentation, Function, Tags, choose, row_keys
from .batch import Batch, alike, select
from .labels import awaiting_teacher
from .options import Static, is_share, number, require


def chain(*augmentations: Function) -> Augmentation:
    """Applies each augmentation in turn. With none, it changes nothing.

    >>> texts = ["the cast is very warm"]
    >>> corpus = data.encode(texts, ["good"], data.word_tokenizer(texts))
    >>> both = augment.chain(augment.eda_swap(corpus.tokenizer), augment.aeda(corpus.tokenizer))
    >>> data.render(corpus, jax.jit(both)(jax.random.key(0), corpus.batch([0])))
    ['the is cast! very warm']
    """
    parts = _lift(augmentations)
    for place, part in enumerate(parts):
        for earlier in parts[:place]:
            if not earlier.yields_text:
                advice = f"Put {part.name} first" if part.yields_text else "Use one of the two"
                raise UserError(
                    f"{part.name} cannot follow {earlier.name}, which yields no text. {advice}."
                )
            if part.needs_spans and not earlier.keeps_spans:
                raise UserError(
                    f"{part.name} cannot follow {earlier.name}: it needs the parsed spans, which "
                    f"are lost when words move. Put {part.name} first, or use one_of. If "
                    f"{earlier.name} is your own and moves no word, say so with keeps_spans=True "
                    "in augment.per_row or augment.Augmentation."
                )
            if part.needs_saliency:
                raise UserError(
                    f"{part.name} cannot follow {earlier.name}: its saliency is that of the "
                    f"tokens as they were. Put {part.name} first, or use one_of."
                )
            if part.adds_rows and earlier.adds_rows:
                raise UserError("A chain can hold with_originals once: put both methods in one.")

    name = "+".join(part.name for part in parts) or "none"
    replaces = any(part.replaces_labels for part in parts)
    return _combine(name, Partial(_chain, parts), parts, replaces_labels=replaces)


def _chain(parts: list[Augmentation], key: PRNGKeyArray, batch: Batch) -> Batch:
    awaited = batch.awaits_teacher
    for place, part in enumerate(parts):
        unused = batch.synthetic & ~batch.changed
        taught = awaited or any(later.replaces_labels for later in parts[place + 1 :])
        batch = part(jax.random.fold_in(key, place), awaiting_teacher(batch, taught))
        batch = awaiting_teacher(batch, awaited)
        if any(earlier.adds_rows for earlier in parts[:place]):
            # A copy that came out as its original stays out of the loss, whatever follows.
            batch = batch.replace(changed=batch.changed & ~unused)
    return batch


def one_of(*augmentations: Function, weights: Sequence[float] | None = None) -> Augmentation:
    """Gives each row one of the augmentations, with chances in proportion to `weights`.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> either = augment.one_of(augment.label_smoothing(epsilon=0.5), augment.duplicate())
    >>> print(either(jax.random.key(1), batch).labels)
    [[1.   0.  ]
     [0.25 0.75]]
    """
    parts = _lift(augmentations)
    _refuse_added_rows("one_of or maybe", parts)
    weights = [1.0] * len(parts) if weights is None else list(map(number, weights))
    for holds in (len(weights) == len(parts), sum(weights) > 0, *(own >= 0 for own in weights)):
        require(
            holds,
            "one_of needs at least one augmentation and a weight for each, none negative and "
            f"not all 0. It got {len(parts)} augmentations and the weights {weights}.",
        )
    name = f"one_of({', '.join(part.name for part in parts)})"
    replaces = all(part.replaces_labels for part in parts)
    return _combine(name, Partial(_one_of, parts, weights), parts, replaces_labels=replaces)


def _one_of(parts: list[Augmentation], weights: Any, key: PRNGKeyArray, batch: Batch) -> Batch:
    draw, *keys = jax.random.split(key, len(parts) + 1)
    logits = jnp.log(jnp.array(weights, float))
    picks = jax.vmap(jax.random.categorical, (0, None))(row_keys(draw, batch), logits)
    result = batch
    for place, part in enumerate(parts):
        result = select(picks == place, part(keys[place], batch), result)
    return result


def maybe(augmentation: Function, probability: float) -> Augmentation:
    """Augments each row with `probability`, and otherwise leaves it as it is.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> print(augment.maybe(augment.duplicate(), 0.5)(jax.random.key(1), batch).changed)
    [False  True]
    """
    require(is_share(probability), f"maybe needs a probability from 0 to 1, not {probability}.")
    parts = _lift([augmentation, chain()])
    return dataclasses.replace(one_of(*parts), apply=Partial(_maybe, parts, number(probability)))


def _maybe(parts: list[Augmentation], probability: float, key: PRNGKeyArray, batch: Batch) -> Batch:
    return _one_of(parts, [probability, 1 - probability], key, batch)


def with_originals(augmentation: Function, copies: int = 1) -> Augmentation:
    """Returns the originals, and then so many augmented `copies` of them, flagged synthetic.

    >>> texts = ["the cast is very warm"]
    >>> corpus = data.encode(texts, ["good"], data.word_tokenizer(texts))
    >>> method = augment.with_originals(augment.eda_swap(corpus.tokenizer))
    >>> data.render(corpus, jax.jit(method)(jax.random.key(0), corpus.batch([0])))
    ['the cast is very warm', 'the is cast very warm']
    """
    part = _copied("with_originals", augmentation, copies)
    apply = Partial(_with_originals, part, Static(copies))
    return _combine(f"with_originals({part.name})", apply, [part], adds_rows=True)


def _with_originals(
    part: Augmentation, copies: Static[int], key: PRNGKeyArray, batch: Batch
) -> Batch:
    made = _copies(part, copies, key, batch)
    return jax.tree.map(lambda *both: jnp.concatenate(both), *alike(batch, made))


def without_originals(augmentation: Function, copies: int = 1) -> Augmentation:
    """Returns only the synthetic rows of `with_originals`.

    >>> texts = ["the cast is very warm"]
    >>> corpus = data.encode(texts, ["good"], data.word_tokenizer(texts))
    >>> method = augment.without_originals(augment.eda_swap(corpus.tokenizer), copies=2)
    >>> data.render(corpus, jax.jit(method)(jax.random.key(0), corpus.batch([0])))
    ['the is cast very warm', 'is cast the very warm']
    """
    part = _copied("without_originals", augmentation, copies)
    apply = Partial(_copies, part, Static(copies))
    return _combine(f"without_originals({part.name})", apply, [part], adds_rows=copies > 1)


def _copies(part: Augmentation, copies: Static[int], key: PRNGKeyArray, batch: Batch) -> Batch:
    """The first copy of every row, then the second, and so on. Each has draws of its own."""
    count = copies.value
    rows = jax.tree.map(lambda field: jnp.concatenate([field] * count), batch)
    numbers = count * rows.copy + jnp.arange(count).repeat(len(batch.ids))
    return part(key, rows.replace(copy=numbers, synthetic=jnp.ones_like(rows.synthetic)))


def _copied(combinator: str, augmentation: Function, copies: int) -> Augmentation:
    if not isinstance(copies, int | np.integer) or copies < 1:
        raise UserError(f"{combinator} needs a whole number of copies, at least 1, not {copies}.")
    (part,) = _lift([augmentation])
    _refuse_added_rows(combinator, [part])
    return part


def with_donors(augmentation: Function) -> Augmentation:
    """Draws each row's donor uniformly from the suitable rows of its own batch.

    This needs nothing from the host, but the result depends on how rows are batched and sharded.
    `data.Donors` draws from the whole corpus instead.

    >>> texts = ["the cast is very warm", "this plot drags on forever"]
    >>> corpus = data.encode(texts, ["good", "bad"], data.word_tokenizer(texts))
    >>> method = augment.with_donors(augment.randmix())
    >>> data.render(corpus, jax.jit(method)(jax.random.key(0), corpus.batch([0, 1])))
    ['the cast this very warm', 'the plot drags on forever']
    """
    (part,) = _lift([augmentation])
    if part.donor_tags is None:
        return part
    name, apply = f"with_donors({part.name})", Partial(_with_donors, part)
    return _combine(name, apply, [part], donor_tags=None, replaces_labels=part.replaces_labels)


def _with_donors(part: Augmentation, key: PRNGKeyArray, batch: Batch) -> Batch:
    assert part.donor_tags is not None
    draw, key = jax.random.split(key)
    rows = batch.replace(donor=None, row=_distinct_numbers(batch))
    tags = jax.vmap(part.donor_tags)(rows)
    allowed = jax.vmap(jax.vmap(_suits, (None, 0)), (0, None))(tags, tags)
    allowed &= rows.row[:, None] != rows.row
    drawn = jax.vmap(choose)(row_keys(draw, rows), allowed)
    drawn = jnp.where(allowed.any(axis=1), drawn, jnp.arange(len(drawn)))
    donors = jax.tree.map(lambda field: jnp.asarray(field)[drawn], rows)
    result = part(key, rows.replace(donor=donors))
    donor = None if part.adds_rows else batch.donor
    return result.replace(donor=donor, row=jnp.resize(batch.row, result.row.shape))


def _suits(row: Int[Array, "group tag"], donor: Int[Array, "group tag"]) -> Bool[Array, ""]:
    found = jax.vmap(lambda a, b: jnp.isin(a, b, method="binary_search"))(row, donor)
    tagged = row != NO_TAG
    return jnp.all((found & tagged).any(axis=1) == tagged.any(axis=1)) & tagged.any()


def _distinct_numbers(batch: Batch) -> Int[Array, " row"]:
    """The rows' numbers, with new ones where different rows, encoded apart, share a number."""
    names = jnp.stack([batch.row, batch.copy, batch.synthetic], axis=1)
    clash = (names[:, None] == names).all(axis=2) & (batch.ids[:, None] != batch.ids).any(axis=2)
    return jnp.where(clash.any(axis=1), -1 - jnp.arange(len(names)), batch.row)


def _lift(functions: Sequence[Function]) -> list[Augmentation]:
    """Wraps each plain function as an `Augmentation`, which is assumed to move words."""
    for function in functions:
        if not callable(function):
            raise UserError(
                f"An augmentation is a function (key, batch) -> batch: got {function!r}."
            )
    return [
        function
        if isinstance(function, Augmentation)
        else Augmentation(
            function if isinstance(function, Partial) else Partial(function),
            name=getattr(function, "__name__", "a function"),
        )
        for function in functions
    ]


def _refuse_added_rows(combinator: str, parts: list[Augmentation]) -> None:
    for part in parts:
        if part.adds_rows:
            raise UserError(
                f"{part.name} adds rows, so it cannot stand inside {combinator}. "
                "Put with_originals outermost."
            )


def _combine(name: str, apply: Partial, parts: list[Augmentation], **known: Any) -> Augmentation:
    """An augmentation with the needs of all `parts`. Fields that are `known` override those."""
    tokenizers = {part.tokenizer for part in parts} - {None}
    readouts = [part.readout for part in parts if part.readout is not None]
    if len(tokenizers) > 1:
        raise UserError(f"The models in {name} have different vocabularies, so no batch suits all.")
    if sum(not part.yields_text for part in parts) > 1:
        raise UserError(f"{name} has several methods that yield no text. It can hold one.")
    needs: dict[str, Any] = {
        "tokenizer": next(iter(tokenizers), None),
        "readout": next(iter(readouts), None),
        "mixes_at": sum((part.mixes_at for part in parts), ()),
        "needs_saliency": any(part.needs_saliency for part in parts),
        "donor_tags": _joined([part.donor_tags for part in parts if part.donor_tags]),
        "needs_spans": any(part.needs_spans for part in parts),
        "keeps_spans": all(part.keeps_spans for part in parts),
        "lengthens": any(part.lengthens for part in parts),
        "adds_rows": any(part.adds_rows for part in parts),
    }
    return Augmentation(apply, name, **needs | known)


def _joined(functions: list[Tags]) -> Tags | None:
    """Joins several methods' tags, since a row's one donor must suit them all."""
    return Partial(_all_tags, functions) if functions else None


def _all_tags(functions: list[Tags], row: Batch) -> Int[Array, "group tag"]:
    return jnp.concatenate([function(row) for function in functions])
