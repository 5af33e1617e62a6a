"""Runs a frozen language model or classifier in mid-chain, on real tokens only.

Shapes are static but the number of tokens is not, so the work is a loop over fixed chunks that
stops when the tokens run out.

In mid-chain the host cannot pack the rows, so they are packed here, under `jit`. Dropout is keyed
by token, so packing cannot change the result.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from ..models.language import LanguageModel, prefix_lengths, text_room
from ..models.layers.hardware import chunk_size
from ..models.packing import Layout, lane_width
from ..models.sampling import sample
from ..models.shapes import ClassScores, Ids, States
from .batch import Batch
from .protocols import FILLER, MaskFiller, call

_SLOTS = 256  # In one pass of a model. Fewer would waste less of the last, but multiply slower.
_DRAWS = 64
_PLAUSIBLE = 1e-3  # Of the likeliest word's probability. Guidance draws no word that has less.


def in_chunks(
    function: Callable[[Layout], States], lengths: Int[Array, " row"], longest: int
) -> tuple[Float[Array, "slot hidden"], Int[Array, " row"]]:
    """Packs rows, and calls `function` on a few lanes at a time. Also gives each row's slot."""
    width = lane_width(longest)
    lanes = min(max(1, chunk_size(_SLOTS) // width), len(lengths))
    chunks = -(-len(lengths) // lanes)
    layout = Layout.traced(lengths, width, chunks * lanes)
    rows, positions = (x.reshape(chunks, lanes, width) for x in (layout.row, layout.position))

    def run(chunk: int | Array) -> Array:
        return function(Layout(rows[chunk], positions[chunk], layout.first))

    like = jax.eval_shape(run, 0)
    states = jax.lax.fori_loop(
        0,
        layout.first.max() // (lanes * width) + 1,
        lambda chunk, states: states.at[chunk].set(run(chunk)),
        jnp.zeros_like(lengths, like.dtype, (chunks, *like.shape)),
    )
    return states.reshape(-1, like.shape[-1]), jnp.asarray(layout.first)


def own_rows(chunk: Layout) -> tuple[Layout, Bool[Array, " row"]]:
    """A chunk as a layout that a classifier can pool by, and which rows it holds."""
    holds = jnp.ravel(chunk.row) == jnp.arange(len(chunk.first))[:, None]
    return Layout(chunk.row, chunk.position, holds.argmax(axis=1)), holds.any(axis=1)


def classify(
    model: Callable[[Ids, Ids, Layout], ClassScores], batch: Batch, lengths: Int[Array, " row"]
) -> ClassScores:
    """The logits of each row's first `lengths` tokens. A row of length 0 costs nothing."""

    def at_slots(chunk: Layout) -> Float[Array, "lane slot class"]:
        logits = model(batch.ids, batch.segments, own_rows(chunk)[0])
        return logits.astype(jnp.float32)[jnp.maximum(chunk.row, 0)]

    slots, first = in_chunks(at_slots, lengths, batch.ids.shape[1])
    return slots[first]


@dataclasses.dataclass(frozen=True)
class _Windows:
    """Cuts rows of `width` tokens into runs of `size`, each between two special tokens."""

    size: int
    width: int

    @property
    def count(self) -> int:
        return -(-(self.width - 2) // self.size)

    def inner(self, values: Shaped[Array, "row token"]) -> Shaped[Array, "window inner"]:
        padded = jnp.pad(values[:, 1:-1], [(0, 0), (0, -(self.width - 2) % self.size)])
        return padded.reshape(-1, self.size)

    def cut(self, batch: Batch) -> tuple[Array, Array, Int[Array, " window"]]:
        """The ids, segments and length of each window. A row that fits is its first, as it is."""
        tokens = batch.mask.sum(axis=1, keepdims=True)
        lengths = (tokens - self.size * jnp.arange(self.count)).clip(0, self.size + 2).ravel()

        def framed(values: Array) -> Array:
            ends = values[:, :1], jnp.take_along_axis(values, tokens - 1, axis=1)
            opening, closing = (jnp.repeat(end, self.count, axis=0) for end in ends)
            return jnp.concatenate([opening, self.inner(values), closing], axis=1)

        return framed(batch.ids), framed(batch.segments), lengths


class Sampling(NamedTuple):
    """How a word is drawn at a chosen token.

    Attributes:
        guidance: Adds this many times the difference between the logits under a row's label and
            their mean under all labels. With None, the model's second run is spared.
        excluded: At each token, an id that is not drawn there.
        bias: What each row adds to its logits.
    """

    temperature: float
    top_k: int | None
    guidance: float | None
    excluded: Ids
    classes: int
    bias: Float[Array, "row vocabulary"] | None

    def labels(self, keys: PRNGKeyArray, own: ClassScores) -> Float[Array, "run row class"]:
        """The labels of each run. One other label, drawn for each row, stands for all others."""
        if self.guidance is None:
            return jnp.asarray(own)[None]
        shift = jax.vmap(lambda key: jax.random.randint(key, (), 1, self.classes))(keys)
        other = (jnp.argmax(own, axis=1) + shift) % self.classes
        return jnp.stack([own, jax.nn.one_hot(other, self.classes)])

    def draw(
        self, keys: PRNGKeyArray, row: Array, token: Array, runs: Array, allowed: Array
    ) -> Int[Array, ""]:
        """An id for one token, from its logits in each of the `runs`."""
        logits, other = (runs[run, : len(allowed)].astype(jnp.float32) for run in (0, -1))
        allowed &= jnp.arange(len(allowed)) != self.excluded[row, token]
        if self.guidance is not None or self.bias is not None:
            steered = logits + (0 if self.bias is None else self.bias[row])
            if self.guidance is not None:
                steered += self.guidance * (1 - 1 / self.classes) * (logits - other)
            least = logits.max(where=allowed, initial=-jnp.inf) + math.log(_PLAUSIBLE)
            allowed &= (logits >= least) | jnp.all(steered == logits)
            logits = steered
        logits = jnp.where(allowed, logits / self.temperature, -jnp.inf)
        return sample(jax.random.fold_in(keys[row], token), logits, self.top_k)


def predict(
    model: LanguageModel,
    keys: PRNGKeyArray,
    batch: Batch,
    chosen: Bool[Array, "row token"],
    sampling: Sampling,
    words: Bool[ArrayLike, " vocabulary"] | None = None,
) -> Ids:
    """The batch's ids, with a whole word drawn at each chosen token. `keys` has one for each row.

    The model runs without dropout, and only chosen tokens are projected on the vocabulary. It reads
    a row that is too long for it in windows. If `words` are given, it draws only those.
    """
    model, width = jax.lax.stop_gradient(model), batch.ids.shape[1]
    windows = _Windows(max(1, min(width, text_room(model)) - 2), width)
    runs = len(labels := sampling.labels(keys, batch.labels))
    labels = jnp.repeat(jnp.concatenate(labels), windows.count, axis=0)
    ids, segments, lengths, read = (
        jnp.concatenate([x] * runs) for x in (*windows.cut(batch), windows.inner(chosen))
    )
    skipped = prefix_lengths(model.prefixes, labels)
    states, first = in_chunks(
        lambda layout: model.states(ids, segments, labels, layout),
        jnp.where(read.any(axis=1), lengths + skipped, 0),
        ids.shape[1] + model.max_length - text_room(model),
    )
    starts = (first + skipped).reshape(runs, -1).T
    draws = min(chunk_size(_DRAWS), max(_DRAWS, chosen.size))
    places = jnp.flatnonzero(chosen, size=chosen.size + draws, fill_value=chosen.size)
    whole = jnp.asarray(model.tokenizer.whole_words if words is None else words)

    def draw(chunk: Array, ids: Array) -> Array:
        row, token = jnp.divmod(jax.lax.dynamic_slice(places, [chunk * draws], [draws]), width)
        window, inner = jnp.divmod(token - 1, windows.size)
        logits = model.head(states[starts[window + row * windows.count] + inner[:, None] + 1])
        drawn = jax.vmap(sampling.draw, (None, 0, 0, 0, None))(keys, row, token, logits, whole)
        return ids.at[row, token].set(drawn, mode="drop")

    return jax.lax.fori_loop(0, -(-chosen.sum() // draws), draw, jnp.asarray(batch.ids))


def fill(
    model: MaskFiller,
    keys: PRNGKeyArray,
    batch: Batch,
    chosen: Bool[Array, "row token"],
    sampling: Sampling,
) -> Ids:
    """`predict`, for a model that gives the logits of all tokens at once."""
    runs = [
        call(FILLER, model.predict, batch, labels) for labels in sampling.labels(keys, batch.labels)
    ]
    logits = jax.lax.stop_gradient(jnp.stack(runs, axis=2)).reshape(chosen.size, len(runs), -1)
    banned = jnp.array([batch.pad_id, model.mask_id, *model.banned_ids])
    allowed = jnp.ones(logits.shape[-1], bool).at[banned].set(False)
    row, token = jnp.divmod(jnp.arange(chosen.size), chosen.shape[1])
    drawn = jax.vmap(sampling.draw, (None, 0, 0, 0, None))(keys, row, token, logits, allowed)
    return jnp.where(chosen, drawn.reshape(chosen.shape), batch.ids)
