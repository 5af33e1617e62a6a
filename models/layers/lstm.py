"""An LSTM over lanes that may hold several rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Shaped


class State(NamedTuple):
    cell: Float[Array, "lane hidden"]
    hidden: Float[Array, "lane hidden"]


class LSTM(nnx.Module):
    """Unlike `nnx.RNN`, it multiplies all inputs in one product before the loop."""

    def __init__(self, inputs: int, hidden: int, reverse: bool, rngs: nnx.Rngs) -> None:
        self.reverse = reverse
        self.input = nnx.Linear(inputs, 4 * hidden, rngs=rngs)
        self.recurrent = nnx.Param(nnx.initializers.orthogonal()(rngs(), (hidden, 4 * hidden)))

    def __call__(
        self, x: Float[Array, "slot lane feature"], row: Shaped[Array, "slot lane"]
    ) -> Float[Array, "slot lane hidden"]:
        """The state after each slot. It starts afresh wherever `row` changes."""
        return self.run(self.input(x), row)

    def run(
        self, gates: Float[Array, "slot lane gate"], row: Shaped[Array, "slot lane"]
    ) -> Float[Array, "slot lane hidden"]:
        """The same, from the inputs' part in the gates."""

        def step(state: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
            gates, same_row = inputs
            state = self.step(State(*(jnp.where(same_row[:, None], x, 0) for x in state)), gates)
            return state, state.hidden

        same_row = row == jnp.roll(row, -1 if self.reverse else 1, axis=0)
        zeros = jnp.zeros_like(gates[0, :, : self.recurrent.shape[0]])
        return jax.lax.scan(step, State(zeros, zeros), (gates, same_row), reverse=self.reverse)[1]

    def step(self, state: State, gates: Float[Array, "lane gate"]) -> State:
        write, keep, read, new = jnp.split(gates + state.hidden @ self.recurrent[...], 4, axis=-1)
        cell = nnx.sigmoid(keep) * state.cell + nnx.sigmoid(write) * jnp.tanh(new)
        return State(cell, nnx.sigmoid(read) * jnp.tanh(cell))
