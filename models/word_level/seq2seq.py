"""An LSTM sequence-to-sequence model with attention (Luong et al. 2015), for SCAN."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from ..layers.blocks import Key, dropout, split
from ..layers.lstm import LSTM, State
from ..packing import NO_TOKEN, Layout
from ..shapes import Hidden, Ids, States

_FEATURES = 64


class Source(NamedTuple):
    """What the decoder is given of each row. `summary` is its part in the decoder's gates."""

    states: Float[Array, "*row token hidden"]
    words: Float[Array, "*row token feature"]
    mask: Bool[Array, "*row token"]
    summary: Float[Array, "*row gate"]


class AttentiveLSTM(nnx.Module):
    """A bidirectional encoder, and a decoder that gets its last states at every step.

    Attention reads the encoder's states and its word vectors. It has `Transformer`'s methods, but
    decodes with one beam and a prefix of one token.
    """

    def __init__(self, vocabulary_size: int, hidden: int, rate: float, rngs: nnx.Rngs) -> None:
        self.rate = rate
        self.words = nnx.Embed(
            vocabulary_size, _FEATURES, embedding_init=nnx.initializers.normal(1), rngs=rngs
        )
        self.forward = LSTM(_FEATURES, hidden // 2, False, rngs)
        self.backward = LSTM(_FEATURES, hidden // 2, True, rngs)
        self.summary = nnx.Linear(hidden, 4 * hidden, use_bias=False, rngs=rngs)
        self.decoder = LSTM(_FEATURES, hidden, False, rngs)
        self.query = nnx.Linear(hidden, hidden, rngs=rngs)
        self.join = nnx.Linear(2 * hidden + _FEATURES, hidden, rngs=rngs)
        self.output = nnx.Linear(hidden, vocabulary_size, rngs=rngs)

    def states(
        self, source: Int[Array, "row word"], target: Ids, layout: Layout, key: Key = None
    ) -> States:
        keys, row = split(key, 3), jnp.maximum(layout.row, 0)
        read = jax.tree.map(lambda x: x[row], self._read(source, keys[0]))
        gates = self.decoder.input(self._embed(layout.place(target), keys[1])) + read.summary
        hidden = self.decoder.run(gates.swapaxes(0, 1), jnp.transpose(layout.row))
        return self._attend(hidden.swapaxes(0, 1), read, keys[2])

    def begin(self, source: Int[Array, "row word"], slots: int) -> tuple[Source, State]:
        zeros = jnp.zeros((len(source), self.query.in_features))
        return self._read(source, None), State(zeros, zeros)

    def step(
        self,
        cache: tuple[Source, State],
        ids: Int[Array, "row 1"],
        positions: Array,
        visible: Array,
        slot: Array | int,
    ) -> tuple[Float[Array, "row 1 hidden"], tuple[Source, State]]:
        read, state = cache
        words = self._embed(ids.squeeze(1), None)
        state = self.decoder.step(state, self.decoder.input(words) + read.summary)
        return self._attend(state.hidden, read, None)[:, None], (read, state)

    def head(self, x: Hidden) -> Float[Array, "*shape vocabulary"]:
        return self.output(x)

    def _embed(self, ids: Int[Array, "*shape"], key: Key) -> Float[Array, "*shape feature"]:
        return dropout(key, self.words(jnp.maximum(ids, 0)), self.rate)

    def _read(self, source: Int[Array, "row word"], key: Key) -> Source:
        mask, words = source != NO_TOKEN, self._embed(source, key)
        # To the LSTMs the padding is another row, so they start afresh where it ends.
        left, right = (
            lstm(words.swapaxes(0, 1), mask.T).swapaxes(0, 1)
            for lstm in (self.forward, self.backward)
        )
        ends = left[jnp.arange(len(source)), mask.sum(axis=1) - 1], right[:, 0]
        summary = self.summary(jnp.concatenate(ends, axis=-1))
        return Source(jnp.concatenate([left, right], axis=-1), words, mask, summary)

    def _attend(self, hidden: Hidden, read: Source, key: Key) -> Hidden:
        scores = jnp.sum(self.query(hidden)[..., None, :] * read.states, axis=-1)
        weights = jax.nn.softmax(jnp.where(read.mask, scores, -1e9))[..., None]
        parts = [hidden, jnp.sum(weights * read.states, -2), jnp.sum(weights * read.words, -2)]
        return jnp.tanh(self.join(dropout(key, jnp.concatenate(parts, axis=-1), self.rate)))
