"""Controls: what an augmentation has to beat."""

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from ..base import Augmentation, per_row
from ..batch import Batch
from ..options import number, require


def duplicate() -> Augmentation:
    """Edits nothing but counts as a change, so the loss sees each original a second time.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> augment.with_originals(augment.duplicate())(jax.random.key(0), batch).ids.tolist()
    [[1, 2, 3], [4, 5, 6], [1, 2, 3], [4, 5, 6]]
    """
    return per_row(_mark, name="duplicate", keeps_spans=True, lengthens=False)


def _mark(key: PRNGKeyArray, row: Batch) -> Batch:
    return row.replace(changed=jnp.ones_like(row.changed))


def label_smoothing(*, epsilon: float = 0.1) -> Augmentation:
    """Softens labels and edits nothing: y' = (1 - ε)·y + ε / classes (Szegedy et al. 2016).

    With several labels a row, each is a choice between two: y' = (1 - ε)·y + ε / 2.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> print(augment.label_smoothing(epsilon=0.5)(jax.random.key(0), batch).labels[0])
    [0.75 0.25]
    """
    message = f"label_smoothing needs an epsilon from 0 to below 1, not {epsilon}."
    require((epsilon >= 0) & (epsilon < 1), message)
    return per_row(
        _soften, number(epsilon), name="label_smoothing", keeps_spans=True, lengthens=False
    )


def _soften(epsilon: float, key: PRNGKeyArray, row: Batch) -> Batch:
    choices = 2 if row.multi_label else len(row.labels)
    return _mark(key, row.replace(labels=(1 - epsilon) * row.labels + epsilon / choices))
