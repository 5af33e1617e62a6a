"""SSMix (Yoon et al. 2021), and the saliency that it reads."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ...models.packing import Layout
from ...models.shapes import ClassScores
from ...models.tasks import MultiLabel, SingleLabel
from ..base import Augmentation, any_donor, per_row, share_of
from ..batch import Batch, Role, alike, select
from ..labels import check_mixing_by_length, mix_labels
from ..lm_inference import in_chunks, own_rows
from ..options import check_rate, number
from ..protocols import Layered, check_classifier, segments_of
from ..sharding import by_row


def ssmix(*, rate: float = 0.1) -> Augmentation:
    """Overwrites each row's least salient tokens with its donor's most salient ones.

    Of a text's n tokens, special ones left out, a window of m = max(1, ⌊rate·n⌋) is replaced, or
    of fewer if the donor's text has fewer. The donor's label gets the weight w = m / n. In a pair
    each text has its own window, and m and n count both. Batches come from `with_saliency`.
    Windows hold no token of a mention.

    >>> batch = augment.Batch.from_ids([[1, 2, 3, 4], [5, 6, 7, 8]], [0, 1], pad_id=0)
    >>> batch = batch.replace(saliency=jax.numpy.array([[0, 1, 1, 1], [1, 1, 9, 1]], float))
    >>> batch = jax.jit(augment.with_donors(augment.ssmix()))(jax.random.key(0), batch)
    >>> print(batch.ids[0], batch.labels[0])
    [7 2 3 4] [0.75 0.25]
    """
    check_rate("ssmix", rate)
    return per_row(
        _mix, number(rate), name="ssmix", donor_tags=any_donor, lengthens=False, needs_saliency=True
    )


def _mix(rate: float, key: PRNGKeyArray, row: Batch) -> Batch:
    check_mixing_by_length("ssmix", row)
    donor, place = row.donor, jnp.arange(len(row.ids))
    assert donor is not None and row.saliency is not None and donor.saliency is not None
    source, possible = place, donor.row != row.row
    for text in range(row.text_count):
        own, theirs = _pieces(row, text), _pieces(donor, text)
        size = jnp.minimum(share_of(rate, own.sum()), theirs.sum())
        out, found = _best_window(-row.saliency, own & ~row.locked, size)
        into, offered = _best_window(donor.saliency, theirs & ~donor.locked, size)
        inside = (out <= place) & (place < out + size)
        source = jnp.where(inside, len(place) + into + place - out, source)
        possible &= found & offered & (size > 0)
    fields = jax.tree.map(
        lambda *both: jnp.append(*both)[source], row.token_fields, donor.token_fields
    )

    # Windows hold tokens, so one may begin in mid-word. It must not fuse with what is fixed.
    lent = source != place
    after_fixed = jnp.roll(row.locked | (row.roles == Role.SPECIAL.value), 1)
    fields["roles"] = jnp.where(lent & after_fixed, Role.FIRST_PIECE.value, fields["roles"])
    share = lent.sum() / jnp.maximum(jnp.sum(row.roles >= Role.FIRST_PIECE.value), 1)
    mixed = row.replace(
        **fields,
        labels=mix_labels(row.labels, donor.labels, share),
        spans=None if row.spans is None else jnp.zeros_like(row.spans),
        changed=jnp.ones_like(row.changed),
    )
    return select(possible, mixed, row)


def with_saliency(model: Any, batch: Batch) -> Batch:
    """Gives each token, the donors' too, the L2 norm of its row's loss gradient at its embedding.

    `model` is one of textgraft's classifiers, which runs without dropout and on real tokens only,
    or any other as a `Layered`. It gets no gradient.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> head = lambda states, mask: states[:, 0]  # It reads the first token only.
    >>> model = augment.Layered(lambda ids: jax.nn.one_hot(ids % 2, 2), [], head)
    >>> print(augment.with_saliency(model, batch).saliency[0].round(2))
    [1.03 0.   0.  ]
    """
    check_classifier(model, "with_saliency")
    return by_row(batch.ids, _with_saliency, jax.lax.stop_gradient(model), batch)


def _with_saliency(model: Any, batch: Batch) -> Batch:
    rows, count = batch.replace(donor=None), len(batch.ids)
    if batch.donor is not None:
        rows = jax.tree.map(lambda *both: jnp.concatenate(both), *alike(rows, batch.donor))
    norms = _padded_norms if isinstance(model, Layered) else _packed_norms
    own, theirs = jnp.split(jnp.where(rows.mask, norms(model, rows), 0), [count])
    return batch.replace(saliency=own, donor=batch.donor and batch.donor.replace(saliency=theirs))


def _padded_norms(model: Layered, rows: Batch) -> Float[Array, "row token"]:
    def loss(x: Float[Array, "row token hidden"]) -> Array:
        return _losses(model.from_embeddings(x, rows.mask), rows).sum()

    gradient = jax.grad(loss)(model.embed(rows.ids, *segments_of(rows)))
    return jnp.linalg.norm(gradient.astype(jnp.float32), axis=-1)


def _packed_norms(model: Any, rows: Batch) -> Float[Array, "row token"]:
    ids, segments, mask = map(jnp.asarray, (rows.ids, rows.segments, rows.mask))

    def norms(chunk: Layout) -> Float[Array, "lane slot 1"]:
        layout, held = own_rows(chunk)

        def loss(x: Float[Array, "lane slot hidden"]) -> Array:
            x = model.layers(x, layout) if model.depth else x
            losses = _losses(model.classify(model.pool(x, layout)), rows)
            return jnp.sum(losses, where=held)

        gradient = jax.grad(loss)(model.embed(ids, segments, layout))
        return jnp.linalg.norm(gradient.astype(jnp.float32), axis=-1, keepdims=True)

    slots, first = in_chunks(norms, mask.sum(axis=1), ids.shape[1])
    return slots[first[:, None] + jnp.arange(ids.shape[1]), 0]


def _losses(logits: ClassScores, rows: Batch) -> Float[Array, " row"]:
    task = MultiLabel() if rows.multi_label else SingleLabel()
    return task.loss(logits, jnp.asarray(rows.labels))


def _pieces(row: Batch, text: int) -> Bool[Array, " token"]:
    return (row.roles >= Role.FIRST_PIECE.value) & (row.segments == text)


def _best_window(
    scores: Float[Array, " token"], allowed: Bool[Array, " token"], size: Int[Array, ""]
) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """The start of the run of `size` allowed tokens with the highest sum, and if there is one."""
    offsets = jnp.arange(len(scores)) - jnp.arange(len(scores))[:, None]
    windows = (offsets >= 0) & (offsets < size) & allowed
    whole = windows.sum(axis=1) == size
    return jnp.argmax(jnp.where(whole, jnp.sum(windows * scores, axis=1), -jnp.inf)), whole.any()
