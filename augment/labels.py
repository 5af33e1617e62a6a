"""The labels of a row that is made of two."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from .batch import Batch
from .rules import Labels, refusal


def mix_labels(
    labels: Float[Array, " class"], donor_labels: Float[Array, " class"], share: Float[Array, ""]
) -> Float[Array, " class"]:
    """(1 - share)·labels + share·donor_labels.

    >>> print(augment.mix_labels(jax.numpy.array([1, 0]), jax.numpy.array([0, 1]), 0.25))
    [0.75 0.25]
    """
    return (1 - share) * labels + share * donor_labels


def join_labels(row: Batch, donor: Batch, share: Float[Array, ""]) -> Float[Array, " class"]:
    """The labels of a text that holds all of `row` and `donor`, which has a `share` of its words.

    With several labels a row, they are the union of both rows' labels: the larger probability of
    each class. With one, they are mixed by that share.

    >>> labels = [[1, 1, 0], [0, 1, 1]]
    >>> batch = augment.Batch.from_ids([[1], [2]], labels, pad_id=0, multi_label=True)
    >>> row, donor = (jax.tree.map(lambda field: field[i], batch) for i in (0, 1))
    >>> print(augment.join_labels(row, donor, 0.5))
    [1. 1. 1.]
    """
    if row.multi_label:
        return jnp.maximum(row.labels, donor.labels)
    return mix_labels(row.labels, donor.labels, share)


def awaiting_teacher(batch: Batch, awaits: bool) -> Batch:
    """Says whether a teacher will replace the labels. That matters only with several a row."""
    if not batch.multi_label:
        return batch
    donor = batch.donor and awaiting_teacher(batch.donor, awaits)
    return batch.replace(awaits_teacher=awaits, donor=donor)


def check_mixing_by_length(method: str, batch: Batch) -> None:
    if batch.multi_label and not batch.awaits_teacher:
        raise refusal(method, Labels.BY_LENGTH)
