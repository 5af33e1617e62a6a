"""Mixup inside the classifier: EmbedMix (Guo et al. 2019) and TMix (Chen et al. 2020)."""

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from ...errors import UserError
from ..base import Augmentation, any_donor, per_row
from ..batch import Batch, Mixed, select
from ..labels import mix_labels
from ..mixup_forward import LAYERS
from ..options import Static, number, require
from ..rules import Marks, entity_refusal


def embedmix(*, alpha: float = 0.2) -> Augmentation:
    """Interpolates the embeddings of each row and its donor, and their labels.

        λ ~ Beta(α, α)      λ = max(λ, 1 - λ)      h = λ·h_row + (1 - λ)·h_donor

    Attention then reads the tokens of both. Get a classifier's logits from `logits` of this
    augmentation, or of a chain that ends in it.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> batch = jax.jit(augment.with_donors(augment.embedmix(alpha=4)))(jax.random.key(0), batch)
    >>> print(batch.ids[0], batch.mixed.ids[0], batch.labels[0].round(2))
    [1 2 3] [4 5 6] [0.59 0.41]
    """
    return _interpolating("embedmix", alpha, (0,))


def tmix(*, alpha: float = 0.2, layers: tuple[int, ...] = (7, 9, 12)) -> Augmentation:
    """`embedmix` after one of `layers`, drawn for each row.

    They count out of 12, and are scaled to the classifier's depth.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> print(jax.jit(augment.with_donors(augment.tmix()))(jax.random.key(1), batch).mixed.layer)
    [ 9 12]
    """
    if not layers or not all(0 <= layer <= LAYERS for layer in layers):
        raise UserError(f"tmix needs one or more layers from 0 to {LAYERS}, not {layers}.")
    return _interpolating("tmix", alpha, tuple(layers))


def _interpolating(name: str, alpha: float, layers: tuple[int, ...]) -> Augmentation:
    require(alpha > 0, f"{name} needs an alpha above 0, not {alpha}.")
    return per_row(
        _mix,
        number(alpha),
        Static(layers),
        name=name,
        donor_tags=any_donor,
        keeps_spans=True,
        lengthens=False,
        mixes_at=layers,
    )


def _mix(alpha: float, layers: Static[tuple[int, ...]], key: PRNGKeyArray, row: Batch) -> Batch:
    if row.entities is not None:
        raise entity_refusal("Mixup", Marks.MIXED)
    assert row.donor is not None
    donor, keys = row.donor, jax.random.split(key)
    drawn = jax.random.beta(keys[0], alpha, alpha)
    share = jnp.minimum(drawn, 1 - drawn)
    layer = jax.random.choice(keys[1], jnp.array(layers.value))
    mixed = row.replace(
        mixed=Mixed(donor.ids, donor.segments, donor.mask, share, layer),
        labels=mix_labels(row.labels, donor.labels, share),
        changed=jnp.ones_like(row.changed),
    )
    return select(donor.row != row.row, mixed, row)
