"""The one type: an augmentation is a pure function `(key, batch) -> batch`, and a pytree."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..errors import UserError
from ..models.hf.tokenizer import Tokenizer
from ..models.packing import Layout
from ..models.shapes import ClassScores, States
from .batch import Batch
from .mixup_forward import layered_logits, mixed_logits
from .options import UNDIGESTED
from .protocols import Layered, as_pytree, check_classifier
from .sharding import by_row

Function = Callable[[PRNGKeyArray, Batch], Batch]

NO_TAG = -1

Tags = Callable[[Batch], Int[Array, "group tag"]]
"""Describes one row as a partner, in groups of tags that are padded with `NO_TAG`.

A donor suits a row if it shares a tag with it in each group where the row has any. A row with no
tags at all needs no donor.
"""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Augmentation:
    """A function `(key, batch) -> batch`, with what combinators and the host must know of it.

    Attributes:
        apply: The function. Arrays and numbers bound to it are leaves, so they are traced.
        name: For messages.
        donor_tags: Which rows suit each other, if the function reads `batch.donor`.
        needs_spans: It reads `batch.spans`.
        keeps_spans: Spans are still valid after it, because it moves no word.
        lengthens: It may make a row longer, so batches need room to spare.
        adds_rows: It returns more rows than it gets.
        tokenizer: That of its model, if it has one. Batches must share its vocabulary.
        readout: Computes `word_vectors`, if its result is more than token ids.
        mixes_at: The values that it may give to `batch.mixed.layer`, if it sets that.
        needs_saliency: It reads `batch.saliency`.
        replaces_labels: It gives every changed row new labels, whatever that row had.
    """

    apply: Partial
    name: str = dataclasses.field(metadata={"static": True})
    donor_tags: Tags | None = None
    needs_spans: bool = dataclasses.field(default=False, metadata={"static": True})
    keeps_spans: bool = dataclasses.field(default=False, metadata={"static": True})
    lengthens: bool = dataclasses.field(default=True, metadata={"static": True})
    adds_rows: bool = dataclasses.field(default=False, metadata={"static": True})
    tokenizer: Tokenizer | None = dataclasses.field(default=None, metadata={"static": True})
    readout: Partial | None = None
    mixes_at: tuple[int, ...] = dataclasses.field(default=(), metadata={"static": True})
    needs_saliency: bool = dataclasses.field(default=False, metadata={"static": True})
    replaces_labels: bool = dataclasses.field(default=False, metadata=UNDIGESTED)

    def __post_init__(self) -> None:
        object.__setattr__(self, "donor_tags", as_pytree(self.donor_tags))

    @property
    def yields_text(self) -> bool:
        """Whether token ids and labels are all of its result."""
        return self.readout is None and not self.mixes_at

    def __call__(self, key: PRNGKeyArray, batch: Batch) -> Batch:
        if self.tokenizer is not None and batch.vocabulary not in ("", self.tokenizer.vocabulary):
            raise UserError(
                f"The model of {self.name} has another vocabulary than this batch. Encode the "
                "texts with that model's `tokenizer`."
            )
        if self.needs_spans and batch.spans is None:
            raise UserError(
                f"{self.name} needs phrases. Pass `parses` to data.encode, or `spans` to "
                "Batch.from_ids."
            )
        if self.donor_tags is not None and batch.donor is None:
            raise UserError(
                f"{self.name} needs a donor for each row. Draw them on the host with "
                "data.Donors, or within the batch with augment.with_donors."
            )
        if self.needs_saliency and batch.saliency is None:
            raise UserError(f"{self.name} needs saliency. Add it with augment.with_saliency.")
        return by_row(batch.ids, _applied, self.apply, key, jax.tree.map(jnp.asarray, batch))

    def logits(
        self,
        model: Any,
        batch: Batch,
        layout: Layout | None = None,
        key: PRNGKeyArray | None = None,
    ) -> ClassScores:
        """A classifier's logits on a batch that this returned.

        >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
        >>> first_id = augment.Layered(lambda ids: ids[..., None] * 1.0, [], lambda x, _: x[:, 0])
        >>> method = augment.with_donors(augment.embedmix(alpha=4))
        >>> print(method.logits(first_id, jax.jit(method)(jax.random.key(0), batch))[0].round(2))
        [2.24]

        Args:
            model: One of textgraft's, or any other as a `Layered`.
            layout: For textgraft's. By default the rows are padded, and not packed.
            key: Turns the dropout of textgraft's on.
        """
        check_classifier(model, "logits")
        return by_row(batch.ids, _logits, self, model, batch, layout, key)

    def word_vectors(
        self, batch: Batch, table: Float[Array, "vocabulary hidden"], layout: Layout | None = None
    ) -> States:
        """The word vectors of a batch that this returned, from a classifier's word `table`.

        With no `layout`, they have the axes (row, token, hidden).

        >>> batch = augment.Batch.from_ids([[1, 2]], [1], pad_id=0)
        >>> augment.chain().word_vectors(batch, jax.numpy.eye(3)).tolist()
        [[[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]]
        """
        if batch.mixed is not None:
            raise UserError(f"{self.name} mixes more than word vectors. Call its `logits` instead.")
        return by_row(batch.ids, _word_vectors, self.readout, batch, table, layout)


def _applied(function: Function, key: PRNGKeyArray, batch: Batch) -> Batch:
    return function(key, batch)


def _logits(
    method: Augmentation, model: Any, batch: Batch, layout: Layout | None, key: PRNGKeyArray | None
) -> ClassScores:
    if isinstance(model, Layered):
        if batch.smoothed is not None:
            raise UserError(f"After {method.name}, give your model its `word_vectors` instead.")
        return layered_logits(model, batch, method.mixes_at)
    layout = layout or Layout.padded(batch.mask)
    if batch.mixed is not None:
        return mixed_logits(model, batch, layout, key, method.mixes_at)
    words = _word_vectors(method.readout, batch, model.word_table, layout)
    return model(batch.ids, batch.segments, layout, key, words)


def _word_vectors(readout: Any, batch: Batch, table: Array, layout: Layout | None) -> States:
    layout = layout or Layout.padded(batch.mask)
    return table[layout.place(batch.ids)] if readout is None else readout(batch, table, layout)


def per_row(
    function: Callable[..., Batch],
    *arrays: object,
    name: str | None = None,
    donor_tags: Tags | None = None,
    needs_spans: bool = False,
    keeps_spans: bool = False,
    lengthens: bool = True,
    **traits: Any,
) -> Augmentation:
    """Makes an augmentation of `function(*arrays, key, row)`, which edits a single row.

    `arrays` are pytrees, such as numbers or a frozen model. Each row gets a key of its own,
    whatever batch or device it is in. The keywords are fields of `Augmentation`.

    >>> batch = augment.Batch.from_ids([[1, 2, 3], [4, 5, 6]], [0, 1], pad_id=0)
    >>> backwards = lambda key, row: row.replace(ids=row.ids[::-1], changed=True)
    >>> augment.per_row(backwards)(jax.random.key(0), batch).ids.tolist()
    [[3, 2, 1], [6, 5, 4]]
    """
    return Augmentation(
        Partial(_over_rows, Partial(function, *arrays)),
        name=name or getattr(function, "__name__", "an augmentation"),
        donor_tags=donor_tags,
        needs_spans=needs_spans,
        keeps_spans=keeps_spans,
        lengthens=lengthens,
        **traits,
    )


def _over_rows(function: Function, key: PRNGKeyArray, batch: Batch) -> Batch:
    return jax.vmap(function)(row_keys(key, batch), batch)


def row_keys(key: PRNGKeyArray, batch: Batch) -> PRNGKeyArray:
    """A key for each row, that depends on which row it is and not on where it stands."""

    def fold(row: Array, copy: Array, synthetic: Array) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.fold_in(key, row), 2 * copy + synthetic)

    return jax.vmap(fold)(batch.row, batch.copy, batch.synthetic)


def uniforms(key: PRNGKeyArray, count: int) -> Float[Array, " position"]:
    """A number from U(0, 1) for each position. Padding does not change the others'."""
    return jax.vmap(lambda i: jax.random.uniform(jax.random.fold_in(key, i)))(jnp.arange(count))


def choose(key: PRNGKeyArray, allowed: Bool[Array, " option"]) -> Int[Array, ""]:
    """One allowed index, uniformly, or 0 if there is none. Padding does not change the draw."""
    rank = jax.random.randint(key, (), 0, allowed.sum())
    return jnp.argmax(jnp.cumsum(allowed) > rank)


def share_of(rate: float, words: Int[Array, ""]) -> Int[Array, ""]:
    """max(1, ⌊rate·words⌋), but 0 at the rate 0. The slack is for 1/7 * 7, which is not quite 1."""
    return jnp.maximum(rate > 0, (rate * words + 1e-3).astype(int))


def any_donor(row: Batch) -> Int[Array, "1 token"]:
    """The `donor_tags` that let any row be any other's donor, unless one has an empty text.

    >>> texts = ["the cast is very warm", "this plot drags on forever"]
    >>> corpus = data.encode(texts, ["good", "bad"], data.word_tokenizer(texts))
    >>> method = augment.per_row(lambda key, row: row.donor, donor_tags=augment.any_donor)
    >>> print(data.Donors(corpus, method).draw([0, 1]))
    [1 0]
    """
    return jnp.full((1, len(row.ids)), jnp.where(row.word_counts.all(), 0, NO_TAG))
