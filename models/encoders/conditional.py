"""A masked LM that is told the label: Conditional BERT (Wu et al. 2018, arXiv 1812.06705), and
the variants of Kumar et al. 2020 (arXiv 2003.02245)."""

from collections.abc import Sequence
from typing import Literal

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from ...errors import UserError
from ..language import check_classes, prefix_lengths
from ..layers.blocks import INIT, Key, split
from ..packing import Layout
from ..shapes import ClassScores, Hidden, Ids, States
from .bert import MaskedLM

Conditioning = Literal["segment", "embedding", "prepend", "expand", "types"]

_NAME_PIECES = 32


class ConditionalLM(nnx.Module):
    """`lm`, with one way to read the label, or with none.

    "segment": the label's vector takes the place of the first segment's, as in C-BERT.
    "embedding": a label vector, at first zero, is added to every token's segment vector.
    "prepend": the label's name stands before the text.
    "expand": one new token for the label stands there. The model never predicts it.

    A soft label gives the weighted mix of the label vectors, or the likeliest label's name.
    """

    def __init__(
        self,
        lm: MaskedLM,
        conditioning: Conditioning | None = None,
        classes: Sequence[str] = (),
        key: PRNGKeyArray | None = None,
    ) -> None:
        self.lm, self.tokenizer, self.conditioning = lm, lm.tokenizer, conditioning
        self.classes = tuple(classes) if conditioning else ()
        self.max_length = lm.encoder.arch.max_length
        shape = (len(self.classes), lm.encoder.arch.hidden)
        prefixes: list[list[int]] = []
        vectors = jnp.zeros(shape) if conditioning == "embedding" else None
        if conditioning == "segment":
            assert key is not None
            vectors = _in_place_of_a_segment(lm, INIT(key, shape))
        elif conditioning == "prepend":
            names = self.tokenizer.encode([name.replace("_", " ") for name in self.classes])
            prefixes = [name.ids[:_NAME_PIECES] for name in names]
            _refuse_alike(self.classes, prefixes)
        elif conditioning == "expand":
            assert key is not None
            prefixes, vectors = [[self.tokenizer.pad_id]] * len(self.classes), INIT(key, shape)
        self.prefixes = nnx.static(tuple(map(tuple, prefixes)))
        self.label_vectors = None if vectors is None else nnx.Param(vectors)
        self.log_count_ratios: Array | None = nnx.data(None)

    def states(
        self, ids: Ids, segments: Ids, labels: ClassScores, layout: Layout, key: Key = None
    ) -> States:
        check_classes(self.classes, labels)
        encoder, keys = self.lm.encoder, split(key, 2)
        longest = max(map(len, self.prefixes), default=0)
        assert ids.shape[-1] + longest <= self.max_length
        row, position = jnp.maximum(layout.row, 0), jnp.asarray(layout.position)
        skipped = prefix_lengths(self.prefixes, labels)[row]
        token = jnp.maximum(position - skipped, 0)
        in_prefix = (position > 0) & (position <= skipped)

        placed = jnp.asarray(ids)[row, token]
        if longest:
            table = jnp.array([[*ids, *[0] * (longest - len(ids))] for ids in self.prefixes])
            names = table[jnp.argmax(labels, axis=-1)[row], jnp.clip(position - 1, 0, longest - 1)]
            placed = jnp.where(in_prefix, names, placed)
        words = encoder.words(placed)
        if self.label_vectors is not None:
            label = (labels @ self.label_vectors[...])[row]
            words = jnp.where(in_prefix[..., None], label, words) if longest else words + label
        x = encoder.embed_vectors(words, jnp.asarray(segments)[row, token], position, keys[0])
        return encoder.layers(x, layout, key=keys[1])

    def head(self, x: Hidden) -> Float[Array, "*shape vocabulary"]:
        return self.lm.head(x)


class TypeConditionalLM(ConditionalLM):
    """C-BERT for tags: a vector of each token's entity type, at first zero, is added to the token.

    It reads the types in the place of the segment ids, with 0 for none and t + 1 for the type t.
    """

    def __init__(self, lm: MaskedLM, entity_types: Sequence[str]) -> None:
        super().__init__(lm)
        self.conditioning, self.entity_types = "types", tuple(entity_types)
        shape = 1 + len(entity_types), lm.encoder.arch.hidden
        self.label_vectors = nnx.data(nnx.Param(jnp.zeros(shape)))

    def states(
        self, ids: Ids, segments: Ids, labels: ClassScores, layout: Layout, key: Key = None
    ) -> States:
        assert self.label_vectors is not None
        encoder, keys, types = self.lm.encoder, split(key, 2), layout.place(segments)
        words = encoder.words(layout.place(ids)) + self.label_vectors[...][types]
        x = encoder.embed_vectors(
            words, jnp.zeros_like(types), jnp.asarray(layout.position), keys[0]
        )
        return encoder.layers(x, layout, key=keys[1])


def _in_place_of_a_segment(
    lm: MaskedLM, drawn: Float[Array, "class hidden"]
) -> Float[Array, "class hidden"]:
    """Two labels start from BERT's two segment vectors, and more from those `drawn`.

    The first segment's vector is taken off, since the encoder adds it. So the texts of a pair stay
    as far apart as they were.
    """
    if lm.encoder.segments is None:
        return drawn
    table = lm.encoder.segments.embedding[...]
    return (table if len(table) == len(drawn) else drawn) - table[0]


def _refuse_alike(classes: tuple[str, ...], names: list[list[int]]) -> None:
    for place, name in enumerate(names):
        if (first := names.index(name)) != place:
            raise UserError(
                f"The labels {classes[first]!r} and {classes[place]!r} give this model the same "
                "tokens, so their names cannot tell them apart. Use cbert or bert_expand."
            )
