"""Controls: what an augmentation has to beat."""

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from ...errors import UserError
from ..base import Augmentation, per_row
from ..batch import Batch


def duplicate() -> Augmentation:
    """Edits nothing but counts as a change, so the loss sees each original a second time."""

    def mark(key: PRNGKeyArray, row: Batch) -> Batch:
        return row.replace(changed=jnp.ones_like(row.changed))

    return per_row(mark, name="duplicate", keeps_spans=True, lengthens=False)


def label_smoothing(*, epsilon: float = 0.1) -> Augmentation:
    """Softens labels and edits nothing: y' = (1 - ε)·y + ε / classes (Szegedy et al. 2016)."""
    if not 0 <= epsilon < 1:
        raise UserError(f"label_smoothing needs an epsilon from 0 to below 1, not {epsilon}.")

    def soften(key: PRNGKeyArray, row: Batch) -> Batch:
        labels = (1 - epsilon) * row.labels + epsilon / len(row.labels)
        return row.replace(labels=labels, changed=jnp.ones_like(row.changed))

    return per_row(soften, name="label_smoothing", keeps_spans=True, lengthens=False)
