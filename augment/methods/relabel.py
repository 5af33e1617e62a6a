"""Relabelling by a frozen teacher: distillation (Hinton et al. 2015) on augmented rows."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ...errors import UserError
from ...models import Classifier
from ...models.hf.tokenizer import Tokenizer
from ...models.packing import Layout
from ...models.shapes import ClassScores, Ids
from ..base import Augmentation
from ..batch import Batch
from ..lm_inference import classify
from ..options import is_share, number, require
from ..protocols import CLASSIFIER, call, following


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Teacher:
    """A frozen classifier of token ids. `textgraft.load_teacher` makes one of a finished run.

    Attributes:
        network: A pytree that maps `(ids, segments, layout)` to logits, as a `Classifier` does.
        tokenizer: Batches must share its vocabulary.
        classes: The name of each class number, if they are known.
        max_length: It reads no more tokens of a row.
        columns: For each class, the network's output that stands for it. By default, the same.
    """

    network: Any
    tokenizer: Tokenizer | None = dataclasses.field(default=None, metadata={"static": True})
    classes: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})
    max_length: int | None = dataclasses.field(default=None, metadata={"static": True})
    columns: tuple[int, ...] = dataclasses.field(default=(), metadata={"static": True})

    def __call__(self, ids: Ids, segments: Ids, layout: Layout) -> ClassScores:
        logits = self.network(ids, segments, layout)
        return logits[:, self.columns] if self.columns else logits


def relabel(
    teacher: Teacher | Classifier | Callable[..., Array],
    *,
    temperature: float = 1.0,
    weight: float = 1.0,
) -> Augmentation:
    """Gives each row that an earlier method has changed the label that a teacher gives its text.

        label = (1 - weight)·label + weight·softmax(logits / temperature)

    With several labels a row, a sigmoid takes the place of the softmax. The teacher runs without
    dropout, on the changed rows only, and gets no gradient.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> undecided = lambda ids, mask: jax.numpy.zeros((2, 2))  # A stand-in teacher.
    >>> method = augment.chain(augment.duplicate(), augment.relabel(undecided, weight=0.5))
    >>> print(method(jax.random.key(0), batch).labels[0])
    [0.75 0.25]

    Args:
        teacher: From `textgraft.load_teacher`, or a classifier of the batch's own vocabulary:
            one of textgraft's, or any function `(ids, mask) -> logits[row, class]`.
        temperature: Below 1 it sharpens the teacher's labels, and above 1 it softens them.
        weight: The teacher's share, against the label that the earlier method gave.
    """
    if isinstance(teacher, Classifier):
        teacher = Teacher(teacher, max_length=teacher.encoder.arch.max_length)
    if not isinstance(teacher, Teacher):
        expected = "relabel takes what textgraft.load_teacher or models.load_classifier returns"
        teacher = following(CLASSIFIER, teacher, expected)
    require(
        (temperature > 0) & (temperature < math.inf) & is_share(weight),
        "relabel needs a temperature above 0 and a weight from 0 to 1, "
        f"not {temperature} and {weight}.",
    )
    apply = Partial(_relabel, teacher, number(temperature), number(weight))
    tokenizer = teacher.tokenizer if isinstance(teacher, Teacher) else None
    return Augmentation(
        apply,
        "relabel",
        keeps_spans=True,
        lengthens=False,
        tokenizer=tokenizer,
        replaces_labels=isinstance(weight, numbers.Real) and weight == 1,
    )


def _relabel(
    teacher: Any, temperature: float, weight: float, key: PRNGKeyArray, batch: Batch
) -> Batch:
    if isinstance(teacher, Teacher):
        lengths = batch.mask.sum(axis=1).clip(max=teacher.max_length)
        logits = classify(jax.lax.stop_gradient(teacher), batch, lengths * batch.changed)
    else:
        logits = jax.lax.stop_gradient(call(CLASSIFIER, teacher, batch))
    if logits.shape != batch.labels.shape:
        raise UserError(
            f"The teacher has {logits.shape[1]} classes, and the batch {batch.labels.shape[1]}."
        )
    taught = relabelled(batch.labels, logits, temperature, weight, batch.multi_label)
    return batch.replace(labels=jnp.where(batch.changed[:, None], taught, batch.labels))


def relabelled(
    labels: Float[ArrayLike, "row class"],
    logits: Float[ArrayLike, "row class"],
    temperature: float,
    weight: float,
    multi_label: bool = False,
) -> Float[Array, "row class"]:
    scaled = jnp.asarray(logits) / temperature
    taught = jax.nn.sigmoid(scaled) if multi_label else jax.nn.softmax(scaled)
    return (1 - weight) * jnp.asarray(labels) + weight * taught
