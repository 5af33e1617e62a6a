"""BERT (Devlin et al. 2019) with classifier and masked-LM heads.

RoBERTa, XLM-R, DistilBERT, MiniLM and MPNet differ from it only in the fields of `Architecture`.
Dropout is on exactly when a call is given a key.

A classifier runs the last layer only for each row's first token. Layers are not scanned:
checkpoints and TMix address them one by one, and stacking them inside a step would copy every
weight and gradient.
"""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int

from ..hf.tokenizer import Tokenizer
from ..layers.attention import Attention
from ..layers.blocks import INIT, FeedForward, Key, dense, dropout, gelu, split, tied_logits
from ..layers.positions import distance_buckets
from ..packing import Layout
from ..shapes import (
    Bias,
    ClassScores,
    Hidden,
    Ids,
    PerSlot,
    Pooled,
    Queries,
    SlotMask,
    States,
    Visible,
)

_REACH = 128  # MPNet tells no larger distances apart.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """The shape of an encoder. The defaults are BERT-base's.

    Attributes:
        first_position: The row of the position table that a first token uses; 2 in RoBERTa.
        segments: Rows in the segment table; 0 in DistilBERT, which has none.
        distances: Rows in MPNet's table of attention biases, by the offset between two tokens.
        head_activation: The classifier's activation, by its name in `jax.nn`.
        dtype: The precision of matrix products. Weights, norms and softmaxes stay float32.
    """

    vocabulary_size: int = 30522
    hidden: int = 768
    inner: int = 3072
    depth: int = 12
    heads: int = 12
    positions: int = 512
    first_position: int = 0
    segments: int = 2
    distances: int | None = None
    epsilon: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    head_dropout: float = 0.1
    head_activation: str = "tanh"
    dtype: str = "float32"

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position


def _norm(arch: Architecture, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(arch.hidden, epsilon=arch.epsilon, use_fast_variance=False, rngs=rngs)


class Layer(nnx.Module):
    def __init__(self, arch: Architecture, rngs: nnx.Rngs) -> None:
        self.rate = arch.dropout
        self.attention = Attention(
            arch.hidden, arch.heads, arch.attention_dropout, arch.dtype, rngs
        )
        self.attention_norm = _norm(arch, rngs)
        self.feed_forward = FeedForward(arch.hidden, arch.inner, arch.dtype, rngs)
        self.output_norm = _norm(arch, rngs)

    def __call__(
        self, x: Queries, context: States, visible: Visible, key: Key, bias: Bias | None = None
    ) -> Queries:
        keys = split(key, 3)
        attended = self.attention(x, context, visible, keys[0], bias)
        x = self.attention_norm(x + dropout(keys[1], attended, self.rate))
        return self.output_norm(x + dropout(keys[2], self.feed_forward(x), self.rate))


class Encoder(nnx.Module):
    def __init__(self, arch: Architecture, rngs: nnx.Rngs) -> None:
        def table(rows: int) -> nnx.Embed:
            return nnx.Embed(rows, arch.hidden, embedding_init=INIT, rngs=rngs)

        self.arch = arch
        self.words = table(arch.vocabulary_size)
        self.positions = table(arch.positions)
        self.segments = table(arch.segments) if arch.segments else None
        self.norm = _norm(arch, rngs)
        self.stack = nnx.List([Layer(arch, rngs) for _ in range(arch.depth)])
        if arch.distances:
            self.distances = nnx.Embed(arch.distances, arch.heads, embedding_init=INIT, rngs=rngs)

    def embed(
        self, ids: Ids, segments: Ids, layout: Layout, key: Key = None, words: States | None = None
    ) -> States:
        """Embeds tokens. `segments` is 1 in the second text of a pair, and 0 elsewhere.

        `words`, if given, stand in for the word table's vectors.
        """
        if ids.shape[-1] > self.arch.max_length:
            raise ValueError(
                f"Rows of {ids.shape[-1]} tokens exceed this model's {self.arch.max_length}."
            )
        words = self.words(layout.place(ids)) if words is None else words
        return self.embed_vectors(words, layout.place(segments), layout.position, key)

    def embed_vectors(
        self, words: States, segments: PerSlot, positions: PerSlot, key: Key = None
    ) -> States:
        """Embeds word vectors that are already in their slots."""
        x = words + self.positions(jnp.add(positions, self.arch.first_position))
        if self.segments is not None:  # RoBERTa's table has one row, which both texts use.
            x += self.segments(jnp.minimum(segments, self.arch.segments - 1))
        return dropout(key, self.norm(x), self.arch.dropout)

    def layers(
        self,
        x: States,
        layout: Layout,
        start: int = 0,
        stop: int | None = None,
        key: Key = None,
        seen: SlotMask | None = None,
    ) -> States:
        """Runs the layers `start:stop`. Each draws the same dropout however the stack is cut.

        Attention reads only the slots that are `seen`, by default all of a row's.
        """
        visible, bias = layout.together(seen), self.bias(layout.position, layout.position)
        keys = split(key, self.arch.depth)
        for index in range(self.arch.depth)[start:stop]:
            x = self.stack[index](x, x, visible, keys[index], bias)
        return x

    def bias(self, queries: Int[ArrayLike, "lane query"], slots: PerSlot) -> Bias | None:
        """What every layer adds to its attention scores, for tokens at these positions."""
        if not self.arch.distances:
            return None
        offsets = jnp.expand_dims(slots, 1) - jnp.expand_dims(queries, 2)
        buckets = distance_buckets(offsets, self.arch.distances, _REACH, causal=False)
        return jnp.moveaxis(self.distances(buckets), -1, 1)


class Classifier(nnx.Module):
    """Classifies each row from its first token."""

    def __init__(self, arch: Architecture, classes: int, rngs: nnx.Rngs) -> None:
        self.encoder = Encoder(arch, rngs)
        self.pooler = dense(arch.hidden, arch.hidden, arch.dtype, rngs)
        self.output = dense(arch.hidden, classes, "float32", rngs)

    @property
    def depth(self) -> int:
        return self.encoder.arch.depth

    @property
    def word_table(self) -> Float[Array, "vocabulary hidden"]:
        return self.encoder.words.embedding[...]

    def __call__(
        self, ids: Ids, segments: Ids, layout: Layout, key: Key = None, words: States | None = None
    ) -> ClassScores:
        keys = split(key, 3)
        x = self.embed(ids, segments, layout, keys[0], words)
        return self.head(self.layers(x, layout, key=keys[1]), layout, keys[2])

    def embed(
        self, ids: Ids, segments: Ids, layout: Layout, key: Key = None, words: States | None = None
    ) -> States:
        return self.encoder.embed(ids, segments, layout, key, words)

    def layers(
        self,
        x: States,
        layout: Layout,
        start: int = 0,
        stop: int | None = None,
        key: Key = None,
        seen: SlotMask | None = None,
    ) -> States:
        """Runs the layers `start:stop` of all but the last, which is `pool`'s."""
        chosen = range(self.depth - 1)[start:stop]
        return self.encoder.layers(x, layout, chosen.start, chosen.stop, key, seen)

    def head(self, x: States, layout: Layout, key: Key = None) -> ClassScores:
        """Logits from the input of the last layer."""
        keys = split(key, 2)
        return self.classify(self.pool(x, layout, keys[0]), keys[1])

    def pool(
        self, x: States, layout: Layout, key: Key = None, seen: SlotMask | None = None
    ) -> Pooled:
        """The last layer, for first tokens alone."""
        context = x.reshape(1, -1, x.shape[-1])
        visible = jnp.arange(len(layout.first))[:, None] == layout.row.reshape(1, 1, -1)
        visible = visible if seen is None else visible & seen.ravel()
        bias = self.encoder.bias(jnp.zeros((1, 1), int), layout.position.reshape(1, -1))
        return self.encoder.stack[-1](context[:, layout.first], context, visible, key, bias)[0]

    def classify(self, pooled: Pooled, key: Key = None) -> ClassScores:
        arch = self.encoder.arch
        hidden = getattr(jax.nn, arch.head_activation)(self.pooler(pooled))
        return self.output(dropout(key, hidden, arch.head_dropout))


class Tagger(nnx.Module):
    """Gives each slot a tag, and each row an intent from the mean of its states."""

    def __init__(self, arch: Architecture, tags: int, intents: int, rngs: nnx.Rngs) -> None:
        self.encoder = Encoder(arch, rngs)
        self.output = dense(arch.hidden, tags, "float32", rngs)
        self.intent = dense(arch.hidden, intents, "float32", rngs)

    def __call__(
        self, ids: Ids, segments: Ids, layout: Layout, key: Key = None
    ) -> tuple[Float[Array, "lane slot tag"], ClassScores]:
        keys = split(key, 3)
        x = self.encoder.embed(ids, segments, layout, keys[0])
        x = self.features(self.encoder.layers(x, layout, key=keys[1])).astype(jnp.float32)
        x = dropout(keys[2], x, self.encoder.arch.head_dropout)
        own = jnp.arange(len(layout.first))[:, None] == jnp.ravel(layout.row)
        means = own @ x.reshape(-1, x.shape[-1]) / jnp.maximum(own.sum(axis=1, keepdims=True), 1)
        return self.output(x), self.intent(means)

    def features(self, x: States) -> States:
        """What a family puts between its encoder and the tags."""
        return x


class MaskedLM(nnx.Module):
    """Predicts the token at each slot. The output matrix is the word table itself."""

    def __init__(self, arch: Architecture, tokenizer: Tokenizer, rngs: nnx.Rngs) -> None:
        self.tokenizer = tokenizer
        self.encoder = Encoder(arch, rngs)
        self.transform = dense(arch.hidden, arch.hidden, arch.dtype, rngs)
        self.norm = _norm(arch, rngs)
        self.bias = nnx.Param(jnp.zeros(arch.vocabulary_size))

    def __call__(
        self, ids: Ids, segments: Ids, layout: Layout, key: Key = None
    ) -> Float[Array, "lane slot vocabulary"]:
        return self.head(self.states(ids, segments, layout, key))

    def states(self, ids: Ids, segments: Ids, layout: Layout, key: Key = None) -> States:
        keys = split(key, 2)
        return self.encoder.layers(
            self.encoder.embed(ids, segments, layout, keys[0]), layout, key=keys[1]
        )

    def features(self, x: Hidden) -> Hidden:
        """All of the head but its product with the word table."""
        return self.norm(gelu(self.transform(x)))

    def logits(self, features: Hidden) -> Float[Array, "*shape vocabulary"]:
        return tied_logits(self.encoder.words, features) + self.bias[...]

    def head(self, x: Hidden) -> Float[Array, "*shape vocabulary"]:
        return self.logits(self.features(x))
