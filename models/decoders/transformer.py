"""The Transformers that write text: GPT-2, BART, Marian and T5. They differ only in `Design`.

Rows of ids are padded with `NO_TOKEN`. Dropout is on exactly when a call is given a key.
"""

import dataclasses
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from ..layers.attention import Attention, Memory
from ..layers.blocks import INIT, FeedForward, Key, dense, dropout, split, tied_logits
from ..layers.positions import distance_buckets, sinusoids
from ..packing import NO_TOKEN, Layout


@dataclasses.dataclass(frozen=True, kw_only=True)
class Design:
    """The shape of a model. The defaults are BART's.

    Attributes:
        width: That of all attention heads together.
        depths: The layers of the encoder, which GPT-2 lacks, and of the decoder.
        first_position: The row of a learned table that a first token uses.
        buckets: With relative positions, their number and their reach.
        norm: Where a stack's own norm is. At the end, each part also normalises its input,
            rather than its sum with its output.
        bare: As in T5: no biases, RMS norms, and attention scores that are not scaled.
        input_scale: Multiplies word vectors.
        output_scale: Multiplies the last states.
        tied: The output matrix is the word table.
    """

    vocabulary_size: int
    hidden: int
    inner: int
    width: int
    heads: int
    depths: tuple[int, int]
    max_length: int
    positions: Literal["learned", "sinusoidal", "relative"] = "learned"
    first_position: int = 0
    buckets: tuple[int, int] = (32, 128)
    norm: Literal["start", "end", "none"] = "start"
    bare: bool = False
    epsilon: float = 1e-5
    activation: str = "gelu"
    gated: bool = False
    input_scale: float = 1.0
    output_scale: float = 1.0
    tied: bool = True
    output_bias: bool = False
    dropout: float = 0.1
    attention_dropout: float = 0.1
    inner_dropout: float = 0.0


class View(NamedTuple):
    """What the queries may attend to, and for relative positions, where those slots are."""

    visible: Bool[Array, "lane query slot"]
    positions: Int[Array, "lane slot"] | None = None


class Cache(NamedTuple):
    """Each layer's keys and values: of the slots written so far, and of the source."""

    own: list[Memory]
    positions: Int[Array, "row slot"]
    source: list[Memory] | None
    source_mask: Bool[Array, "row token"]


def _norm(design: Design, rngs: nnx.Rngs) -> nnx.LayerNorm | nnx.RMSNorm:
    if design.bare:
        return nnx.RMSNorm(design.hidden, epsilon=design.epsilon, rngs=rngs)
    return nnx.LayerNorm(design.hidden, epsilon=design.epsilon, use_fast_variance=False, rngs=rngs)


class Block(nnx.Module):
    """Attention over its own stack's slots, then perhaps over a source, then a feed-forward."""

    def __init__(self, design: Design, crossing: bool, rngs: nnx.Rngs) -> None:
        def attention() -> Attention:
            shape = (design.hidden, design.heads, design.attention_dropout, "float32")
            return Attention(*shape, rngs, width=design.width, bare=design.bare)

        self.rate, self.norm_first = design.dropout, design.norm == "end"
        self.own, self.own_norm = attention(), _norm(design, rngs)
        self.cross = attention() if crossing else None
        self.cross_norm = _norm(design, rngs) if crossing else None
        self.feed_forward = FeedForward(
            *(design.hidden, design.inner, "float32", rngs),
            activation=design.activation,
            gated=design.gated,
            bare=design.bare,
            rate=design.inner_dropout,
        )
        self.output_norm = _norm(design, rngs)

    def __call__(
        self,
        x: Float[Array, "lane query hidden"],
        visible: Bool[Array, "lane query slot"],
        bias: Float[Array, "lane head query slot"] | None,
        past: tuple[Memory, Array | int] | None,
        source: tuple[Memory, Bool[Array, "lane query token"]] | None,
        key: Key,
    ) -> tuple[Float[Array, "lane query hidden"], Memory]:
        """`past` is a cache and the slot at which `x` goes. Also returns what was attended to."""
        keys = split(key, 6)

        def before(norm: nnx.Module, x: Array) -> Array:
            return norm(x) if self.norm_first else x

        def after(norm: nnx.Module, x: Array, change: Array, key: Key) -> Array:
            x += dropout(key, change, self.rate)
            return x if self.norm_first else norm(x)

        queries = before(self.own_norm, x)
        memory = self.own.memorise(queries)
        if past is not None:
            memory = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, past[1], axis=2),
                past[0],
                memory,
            )
        x = after(self.own_norm, x, self.own(queries, memory, visible, keys[0], bias), keys[1])
        if self.cross is not None and self.cross_norm is not None and source is not None:
            read = self.cross(before(self.cross_norm, x), *source, keys[2])
            x = after(self.cross_norm, x, read, keys[3])
        change = self.feed_forward(before(self.output_norm, x), keys[4])
        return after(self.output_norm, x, change, keys[5]), memory


class Stack(nnx.Module):
    """An encoder, or if `causal`, a decoder."""

    def __init__(self, design: Design, causal: bool, rngs: nnx.Rngs) -> None:
        def table(kind: str, rows: int, features: int) -> nnx.Embed | None:
            if design.positions != kind:
                return None
            return nnx.Embed(rows, features, embedding_init=INIT, rngs=rngs)

        self.design, self.causal = design, causal
        self.positions = table("learned", design.first_position + design.max_length, design.hidden)
        self.distances = table("relative", design.buckets[0], design.heads)
        self.norm = None if design.norm == "none" else _norm(design, rngs)
        crossing = causal and design.depths[0] > 0
        self.blocks = nnx.List(
            [Block(design, crossing, rngs) for _ in range(design.depths[causal])]
        )

    def __call__(
        self,
        words: Float[Array, "lane query hidden"],
        positions: Int[Array, "lane query"],
        view: View,
        *,
        past: tuple[list[Memory], Array | int] | None = None,
        source: tuple[list[Memory], Bool[Array, "lane query token"]] | None = None,
        key: Key = None,
    ) -> tuple[Float[Array, "lane query hidden"], list[Memory]]:
        design, keys, bias = self.design, split(key, len(self.blocks) + 2), None
        x, positions = words * design.input_scale, jnp.clip(positions, 0, design.max_length - 1)
        if self.positions is not None:
            x += self.positions(positions + design.first_position)
        elif self.distances is not None:
            slots = positions if view.positions is None else view.positions
            offsets = slots[:, None, :] - positions[:, :, None]
            buckets = distance_buckets(offsets, *design.buckets, self.causal)
            bias = jnp.moveaxis(self.distances(buckets), -1, 1)
        else:
            x += jnp.asarray(sinusoids(design.max_length, design.hidden))[positions]
        if self.norm is not None and design.norm == "start":
            x = self.norm(x)
        x, memories = dropout(keys[-1], x, design.dropout), []
        for depth, block in enumerate(self.blocks):
            own = past and (past[0][depth], past[1])
            cross = source and (source[0][depth], source[1])
            x, memory = block(x, view.visible, bias, own, cross, keys[depth])
            memories.append(memory)
        if self.norm is not None and design.norm == "end":
            x = dropout(keys[-2], self.norm(x), design.dropout * design.bare)
        return x, memories


class Transformer(nnx.Module):
    """`states` reads whole targets, for fitting. `begin` and `step` are for `decoding`."""

    def __init__(self, design: Design, rngs: nnx.Rngs) -> None:
        size, hidden = design.vocabulary_size, design.hidden
        self.design = design
        self.words = nnx.Embed(size, hidden, embedding_init=INIT, rngs=rngs)
        self.encoder = Stack(design, False, rngs) if design.depths[0] else None
        self.decoder = Stack(design, True, rngs)
        self.output = None if design.tied else dense(hidden, size, "float32", rngs, bias=False)
        self.bias = nnx.Param(jnp.zeros(size)) if design.output_bias else None

    def states(
        self,
        source: Int[Array, "row token"],
        target: Int[Array, "row token"],
        layout: Layout,
        key: Key = None,
    ) -> Float[Array, "lane slot hidden"]:
        """The state after each target token. A row's slots must hold its source too."""
        keys, positions = split(key, 2), jnp.asarray(layout.position)
        source = layout.place(source)
        reading = layout.together(source != NO_TOKEN)
        memories = self._read(source, positions, reading, keys[0])
        earlier = layout.together() & (positions[:, None, :] <= positions[:, :, None])
        crossing = None if memories is None else (memories, reading)
        words = self._embed(layout.place(target))
        return self.decoder(words, positions, View(earlier), source=crossing, key=keys[1])[0]

    def begin(self, source: Int[Array, "row token"], slots: int) -> Cache:
        """Reads the source, and makes room for `slots` tokens a row."""
        design, mask = self.design, source != NO_TOKEN
        empty = jnp.zeros((len(source), design.heads, slots, design.width // design.heads))
        memories = self._read(source, jnp.indices(source.shape)[1], mask[:, None], None)
        own = [Memory(empty, empty)] * design.depths[1]
        return Cache(own, jnp.zeros((len(source), slots), int), memories, mask)

    def step(
        self,
        cache: Cache,
        ids: Int[Array, "row query"],
        positions: Int[Array, "row query"],
        visible: Bool[Array, "row query slot"],
        slot: Array | int,
    ) -> tuple[Float[Array, "row query hidden"], Cache]:
        """Puts `ids` in the cache from `slot` on, and gives the state after each."""
        known = jax.lax.dynamic_update_slice_in_dim(cache.positions, positions, slot, axis=1)
        source = None if cache.source is None else (cache.source, cache.source_mask[:, None])
        states, own = self.decoder(
            self._embed(ids), positions, View(visible, known), past=(cache.own, slot), source=source
        )
        return states, cache._replace(own=own, positions=known)

    def head(self, x: Float[Array, "*shape hidden"]) -> Float[Array, "*shape vocabulary"]:
        x *= self.design.output_scale
        logits = tied_logits(self.words, x) if self.output is None else self.output(x)
        return logits if self.bias is None else logits + self.bias[...]

    def _embed(self, ids: Int[Array, "*shape"]) -> Float[Array, "*shape hidden"]:
        return self.words(jnp.maximum(ids, 0))

    def _read(
        self, source: Array, positions: Array, visible: Array, key: Key
    ) -> list[Memory] | None:
        """What each layer of the decoder attends to of the source."""
        if self.encoder is None:
            return None
        states, _ = self.encoder(self._embed(source), positions, View(visible), key=key)
        return [block.cross.memorise(states) for block in self.decoder.blocks if block.cross]
