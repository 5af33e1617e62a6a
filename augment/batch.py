"""`Batch`: rows of text as arrays, with all that an augmentation may need to know about them."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from ..errors import UserError
from .options import UNDIGESTED, is_share, require


class Role(enum.IntEnum):
    """What a token is."""

    PADDING = 0
    SPECIAL = 1
    FIRST_PIECE = 2
    LATER_PIECE = 3


TOKEN_FIELDS = ("ids", "roles", "segments", "protected", "source_row", "source_word", "entities")
"""The fields with one entry a token. Whatever moves a token moves all that a batch has."""


class Smoothed(NamedTuple):
    """Tokens as distributions, in a form far smaller than their probabilities.

    Attributes:
        features: What a language model's output matrix turns into each token's logits.
        share: The weight of their softmax against the token's own id; 0 leaves it one-hot.
    """

    features: Float[Array, "*row token hidden"]
    share: Float[Array, "*row token"]


class Mixed(NamedTuple):
    """A second row, whose states the classifier mixes into the row's own.

    Attributes:
        share: Its weight; 0 leaves the row as it is.
        layer: After how many twelfths of the classifier's layers the two are mixed.
    """

    ids: Int[Array, "*row token"]
    segments: Int[Array, "*row token"]
    mask: Bool[Array, "*row token"]
    share: Float[Array, "*row"]
    layer: Int[Array, "*row"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Batch:
    """Tokenised rows. Under `vmap` the same class holds one row, without the leading axis.

    Words are numbered from 0 through the whole row, from its first text into its second.

    Attributes:
        ids: Token ids: special tokens, whole words, and then padding.
        roles: Each token's `Role`, and with that the word boundaries.
        segments: 1 in the second text of a pair and its closing token, and 0 elsewhere.
        protected: The tokens of words that no method may edit.
        source_row: The row of the corpus that each token's word came from, or -1.
        source_word: That word's number in that row, or -1.
        labels: A probability for each class.
        spans: Phrases as (start, end, category) over words, padded with zeros; None if the corpus
            was not parsed. Category 0 is unknown.
        row: The row's number in the corpus.
        copy: Which copy of that row this is; in training, the epoch. With `row`, it keys draws.
        synthetic: Whether the row was added beside its original.
        changed: Whether any method edited the row.
        shortened: Whether an edit made the row too long, so that it lost its last words.
        entities: The IOB2 tag of each token's word, in all its pieces; None if the rows mark no
            entities. O is 0, as are special tokens and padding. The entity type with the number t
            has the tags 2t + 1 (B) and 2t + 2 (I).
        donor: A partner for each row. A row without one has itself.
        smoothed: Set by Text Smoothing, and read by `Augmentation.word_vectors`.
        mixed: Set by EmbedMix and TMix, and read by `Augmentation.logits`.
        saliency: How much the loss depends on each token. Set by `with_saliency`, for SSMix.
        text_count: Texts in a row: 1, or 2 for pairs.
        vocabulary: Names the tokenizer's vocabulary; empty if that is unknown.
        pad_id: The id of padding.
        multi_label: Any number of classes apply to a row, so its `labels` need not add up to 1.
        entity_types: The name of each type in `entities`; empty if they are unknown.
        awaits_teacher: Set by `chain`, with several labels a row, for the methods before a
            `relabel` that will replace the labels of every changed row.
    """

    ids: Int[Array, "*row token"]
    roles: Int[Array, "*row token"]
    segments: Int[Array, "*row token"]
    protected: Bool[Array, "*row token"]
    source_row: Int[Array, "*row token"]
    source_word: Int[Array, "*row token"]
    labels: Float[Array, "*row class"]
    spans: Int[Array, "*row span 3"] | None
    row: Int[Array, "*row"]
    copy: Int[Array, "*row"]
    synthetic: Bool[Array, "*row"]
    changed: Bool[Array, "*row"]
    shortened: Bool[Array, "*row"]
    entities: Int[Array, "*row token"] | None = dataclasses.field(
        default=None, metadata={"digested": False}
    )
    donor: "Batch | None" = None
    smoothed: Smoothed | None = None
    mixed: Mixed | None = None
    saliency: Float[Array, "*row token"] | None = None
    text_count: int = dataclasses.field(metadata={"static": True})
    vocabulary: str = dataclasses.field(metadata={"static": True})
    pad_id: int = dataclasses.field(metadata={"static": True})
    multi_label: bool = dataclasses.field(default=False, metadata=UNDIGESTED)
    entity_types: tuple[str, ...] = dataclasses.field(default=(), metadata=UNDIGESTED)
    awaits_teacher: bool = dataclasses.field(default=False, metadata=UNDIGESTED)

    @classmethod
    def from_ids(
        cls,
        ids: Int[ArrayLike, "row token"],
        labels: ArrayLike | None,
        *,
        pad_id: int,
        classes: int | None = None,
        special_ids: Sequence[int] = (),
        word_starts: Bool[ArrayLike, "row token"] | None = None,
        segments: Int[ArrayLike, "row token"] | None = None,
        spans: ArrayLike | None = None,
        protected: Bool[ArrayLike, "row token"] | None = None,
        row: Int[ArrayLike, " row"] | None = None,
        width: int | None = None,
        multi_label: bool = False,
        entities: Int[ArrayLike, "row token"] | None = None,
        entity_types: Sequence[str] = (),
    ) -> "Batch":
        """A batch of your own token ids, padded on the right. It also works under jit.

        A row can grow only into its padding. One that would outgrow it loses its last words, and is
        flagged `shortened`.

        >>> ids = [[101, 7, 8, 102, 0]]
        >>> batch = augment.Batch.from_ids(ids, [1], pad_id=0, special_ids=[101, 102])
        >>> print(batch.words, batch.word_counts, batch.mask.sum(), batch.labels)
        [[-1  0  1 -1 -1]] [[2]] 4 [[0. 1.]]

        Args:
            labels: Class numbers from 0, or a row of probabilities for each row.
            classes: Their number. By default it is one more than this batch's largest label.
                It must be given if every label is 0.
            special_ids: Such as those of [CLS] and [SEP], which no method edits.
            word_starts: The first token of each word. By default every token is a word.
            segments: For text pairs: 1 in the second text and its closing token, and 0 elsewhere.
            spans: For TreeMix, each row's phrases as (start, end) or (start, end, category), in
                word numbers, padded with zeros.
            protected: The tokens of words that no method may edit.
            row: Each row's number, which keys its draws. By default it is its place in the batch.
            width: Pads the rows to so many tokens, to give them room.
            multi_label: A row may have any number of labels. Each then has a 0 or 1 for every
                class, or a probability.
            entities: Each word's tag number, at its first token. What other tokens hold, such as
                -100, is ignored. With these, `labels` may be None.
            entity_types: Their names in order, which a pool of mentions or a rate for each needs.
        """
        given = (ids, labels, word_starts, segments, spans, protected, row, entities)
        # NumPy's arrays stay on the host, as in a loader's worker.
        xp: Any = jnp if any(isinstance(x, jax.Array) for x in given) else np
        own = xp.asarray(ids)
        if own.ndim != 2 or own.dtype.kind not in "iu":
            raise UserError(
                f"ids are whole numbers with the axes (row, token), not {own.dtype}{own.shape}."
            )
        rows, length = own.shape
        if width and length > width:
            raise UserError(f"The rows have {length} tokens, which is over the width of {width}.")

        def padded(name: str, values: Any, default: int = 0, padding: int = 0) -> Any:
            values = xp.full(own.shape, default) if values is None else values
            if np.shape(values) != own.shape:
                raise UserError(f"{name} has the shape {np.shape(values)}, and ids {own.shape}.")
            room = [(0, 0), (0, (width or length) - length)]
            return xp.pad(xp.asarray(values).astype(np.int32), room, constant_values=padding)

        starts, texts = padded("word_starts", word_starts, default=1), padded("segments", segments)
        fixed, tokens = padded("protected", protected), padded("ids", own, padding=pad_id)
        real = tokens != pad_id
        require(
            real[:, 1:] <= real[:, :-1], f"Rows must be padded on the right only, with {pad_id}."
        )
        require((texts == 0) | (texts == 1), "segments must be 0 or 1.")
        piece = real & ~xp.isin(tokens, xp.array(list(special_ids), np.int32))
        first = piece & ((starts > 0) | ~xp.pad(piece, [(0, 0), (1, 0)])[:, :-1])
        roles = [Role.FIRST_PIECE.value, Role.LATER_PIECE.value, Role.SPECIAL.value]
        words = xp.where(piece, xp.cumsum(first, axis=1) - 1, -1).astype(np.int32)
        numbers = xp.asarray(xp.arange(rows) if row is None else row).astype(np.int32)
        if numbers.shape != (rows,):
            raise UserError(f"row has the shape {numbers.shape}, and there are {rows} rows.")
        read = _indicators if multi_label else _probabilities
        pairs = segments is not None and (isinstance(texts, jax.core.Tracer) or texts.any())
        tags = None
        if entities is not None:
            require(texts == 0, "Entities are for rows of one text, and these rows are pairs.")
            tags = _tags(xp, padded("entities", entities), first, piece)
            most = 2 * len(entity_types) or np.inf
            require(tags <= most, f"These entity_types have the tags 0 to {most}, and no others.")
            labels = xp.ones((rows, 1)) if labels is None else labels
        return cls(
            ids=tokens,
            roles=xp.select([first, piece, real], roles, 0).astype(np.int32),
            segments=texts * real,
            protected=(fixed > 0) & piece,
            source_row=xp.where(piece, numbers[:, None], -1).astype(np.int32),
            source_word=words,
            labels=read(xp, _as_array(xp, labels), classes, rows),
            spans=None if spans is None else _spans(xp, xp.asarray(spans), words),
            row=numbers,
            copy=xp.zeros_like(numbers),
            synthetic=xp.zeros(rows, bool),
            changed=xp.zeros(rows, bool),
            shortened=xp.zeros(rows, bool),
            entities=tags,
            entity_types=tuple(entity_types),
            text_count=2 if pairs else 1,
            vocabulary="",
            pad_id=int(pad_id),
            multi_label=bool(multi_label),
        )

    def replace(self, **fields: Any) -> "Batch":
        return dataclasses.replace(self, **fields)

    @property
    def token_fields(self) -> dict[str, Array]:
        """Those of `TOKEN_FIELDS` that it has."""
        fields = {name: getattr(self, name) for name in TOKEN_FIELDS}
        return {name: jnp.asarray(field) for name, field in fields.items() if field is not None}

    @property
    def locked(self) -> Bool[Array, "*row token"]:
        """The tokens that an edit of words leaves alone: protected ones, and those of mentions."""
        return self.protected if self.entities is None else self.protected | (self.entities > 0)

    @property
    def mask(self) -> Bool[Array, "*row token"]:
        """True for all but padding. A mixed row reaches as far as either of its two."""
        own = self.roles != Role.PADDING.value
        return own if self.mixed is None else own | self.mixed.mask

    @property
    def words(self) -> Int[Array, "*row token"]:
        """The number of each token's word, or -1 for special tokens and padding."""
        number = jnp.cumsum(self.roles == Role.FIRST_PIECE.value, axis=-1) - 1
        return jnp.where(self.roles >= Role.FIRST_PIECE.value, number, -1)

    @property
    def word_counts(self) -> Int[Array, "*row text"]:
        """The words in each text."""
        firsts = self.roles == Role.FIRST_PIECE.value
        counts = [
            jnp.sum(firsts & (self.segments == text), axis=-1) for text in range(self.text_count)
        ]
        return jnp.stack(counts, axis=-1)


def select(condition: Bool[Array, "*row"], chosen: Batch, otherwise: Batch) -> Batch:
    """Row by row, `chosen` where `condition` holds."""

    def where(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, tuple(range(condition.ndim, a.ndim))), a, b)

    return jax.tree.map(where, *alike(chosen, otherwise))


def alike(*batches: Batch) -> list[Batch]:
    """Batches of one shape: an optional field that any of them has is neutral in the rest."""
    for name in ("smoothed", "mixed"):
        given = next(filter(None, (getattr(batch, name) for batch in batches)), None)
        batches = tuple(b.replace(**{name: getattr(b, name) or _zeros(given, b)}) for b in batches)
    return list(batches)


def _zeros(field: Any, batch: Batch) -> Any:
    """`field` in zeros, for as many rows as `batch` has."""
    rows = batch.row.shape
    return jax.tree.map(lambda x: jnp.zeros_like(x, shape=rows + x.shape[len(rows) :]), field)


def _as_array(xp: Any, labels: Any) -> Any:
    try:
        return xp.asarray(labels)
    except (TypeError, ValueError) as error:
        raise UserError(
            "from_ids takes labels as an array of numbers, with a row of the same length for each "
            "text. data.encode also takes names."
        ) from error


def _indicators(xp: Any, labels: Any, classes: int | None, rows: int) -> Any:
    numbers = labels.ndim == 2 and labels.dtype.kind not in "OSU"
    if not numbers or labels.shape != (rows, classes or labels.shape[1]):
        raise UserError(
            f"With several labels a row, each of the {rows} rows needs a 0 or 1 for every class, "
            f"but the labels are {labels.dtype}{labels.shape}."
        )
    require(is_share(labels), "With several labels a row, each must be from 0 to 1.")
    return labels.astype(np.float32)


def _probabilities(xp: Any, labels: Any, classes: int | None, rows: int) -> Any:
    if labels.shape == (rows,) and labels.dtype.kind in "iub":
        if classes is None and isinstance(labels, jax.core.Tracer):
            raise UserError("Under jit, from_ids has to be told the number of `classes`.")
        if classes is None and not labels.any():
            # Labels of one column would be broadcast over a model's logits, with no error.
            raise UserError("Every label is 0, so from_ids has to be told the number of `classes`.")
        classes = classes or int(labels.max()) + 1
        require((labels >= 0) & (labels < classes), f"Labels must be from 0 to {classes - 1}.")
        return (labels[:, None] == xp.arange(classes)).astype(np.float32)
    if labels.ndim != 2 or labels.shape != (rows, classes or labels.shape[1]):
        raise UserError(
            f"Each of the {rows} rows needs a class number or a row of probabilities, but the "
            f"labels are {labels.dtype}{labels.shape}."
        )
    whole = (labels >= 0).all(axis=1) & (abs(labels.sum(axis=1) - 1) < 1e-3)
    advice = "For several labels a row, pass multi_label=True."
    require(whole, f"Each row of soft labels must be a distribution. {advice}")
    return labels.astype(np.float32)


def _tags(xp: Any, given: Any, first: Any, piece: Any) -> Any:
    """Gives every piece the tag of its word's first."""
    starts = xp.maximum.accumulate(first * xp.arange(first.shape[1]), axis=1)
    tags = xp.take_along_axis(given, starts, axis=1) * piece
    require(tags >= 0, "entities needs a tag number, from 0, at the first token of every word.")
    before = xp.pad(tags, [(0, 0), (1, 0)])[:, :-1]
    stray = (tags > 0) & (tags % 2 == 0) & (before != tags) & (before != tags - 1)
    require(
        ~stray,
        "entities has an I tag that continues no mention of its type. The type with the number t "
        "has the tags 2t + 1 (B) and 2t + 2 (I), and every mention begins with B.",
    )
    return tags


def _spans(xp: Any, spans: Any, words: Any) -> Any:
    rows, width = words.shape
    if (
        spans.ndim != 3
        or len(spans) != rows
        or spans.shape[2] not in (2, 3)
        or spans.shape[1] > width
    ):
        raise UserError(
            f"spans must have the shape ({rows}, up to {width}, 2 or 3), not {spans.shape}."
        )
    start, end = spans[..., 0], spans[..., 1]
    inside = (start >= 0) & (start <= end) & (end <= words.max(axis=1)[:, None] + 1)
    require(inside, "A span must be (start, end) within its row's words, or zeros as padding.")
    room = [(0, 0), (0, width - spans.shape[1]), (0, 3 - spans.shape[2])]
    return xp.pad(spans.astype(np.int32), room)
