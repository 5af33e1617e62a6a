"""Sequence packing: short rows are packed into one sequence, so no time goes on padding.

A packed sequence is called a `lane` in the axis names, and a position in it a `slot`. Attention is
masked to stay within each row, so every layer sees an ordinary dense array, and only the number of
lanes varies from batch to batch.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, Shaped

EMPTY = -1
NO_TOKEN = -1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Layout:
    """Where each token of a batch lies.

    Attributes:
        row: The row that a slot holds a token of, or `EMPTY`.
        position: That token's place in its row.
        first: The slot of each row's first token, counted through all lanes.
    """

    row: Int[Array | np.ndarray, "*group lane slot"]
    position: Int[Array | np.ndarray, "*group lane slot"]
    first: Int[Array | np.ndarray, "*group row"]

    @classmethod
    def padded(cls, mask: Bool[ArrayLike, "row token"]) -> "Layout":
        """One row a lane. Unlike `packed`, this works under jit."""
        row, position = jnp.indices(jnp.shape(mask))
        return cls(jnp.where(mask, row, EMPTY), position, row[:, 0] * row.shape[1])

    @classmethod
    def packed(cls, lengths: Int[np.ndarray, "*group row"], width: int, lanes: int = 1) -> "Layout":
        """Packs rows into at least so many `lanes` of `width` slots, on the host.

        Each group (a device's share, a micro-batch) is packed alone, and all get the same number
        of lanes, from a short ladder of sizes so that few programs are compiled. A row of length 0
        takes no room, and its outputs mean nothing.
        """
        if lengths.max(initial=0) > width:
            raise ValueError(f"A row of {lengths.max()} tokens does not fit a lane of {width}.")
        first = np.apply_along_axis(_first_fit, -1, lengths, width)
        lanes = _round_up(max(lanes, int(first.max()) // width + 1))

        groups = lengths.shape[:-1]
        row = np.full((*groups, lanes * width), EMPTY, np.int32)
        position = np.zeros_like(row)
        for (*group, index), length in np.ndenumerate(lengths):
            start = first[(*group, index)]
            row[(*group, slice(start, start + length))] = index
            position[(*group, slice(start, start + length))] = np.arange(length)
        grid = (*groups, lanes, width)
        return cls(row.reshape(grid), position.reshape(grid), first)

    @classmethod
    def traced(cls, lengths: Int[Array, " row"], width: int, lanes: int) -> "Layout":
        """`packed` under jit, for one group. Of at least a lane a row, the first ones are used."""

        def fit(used: Array, length: Array) -> tuple[Array, Array]:
            lane = jnp.argmax(used + length <= width)
            return used.at[lane].add(length), lane * width + used[lane]

        order = jnp.argsort(-lengths, stable=True)
        _, starts = jax.lax.scan(fit, jnp.zeros_like(lengths, shape=lanes), lengths[order])
        first = jnp.zeros_like(starts).at[order].set(starts)

        row, position = jnp.indices((len(lengths), width))
        slots = jnp.where(position < lengths[:, None], first[:, None] + position, lanes * width)

        def grid(values: Array, filler: int) -> Array:
            flat = jnp.full(lanes * width, filler).at[slots].set(values, mode="drop")
            return flat.reshape(lanes, width)

        return cls(grid(row, EMPTY), grid(position, 0), first)

    def place(self, values: Shaped[Array, "row token *rest"]) -> Shaped[Array, "lane slot *rest"]:
        """Moves per-token values into their slots. Empty slots get filler that nothing reads."""
        return jnp.asarray(values)[jnp.maximum(self.row, 0), self.position]

    def together(self, seen: Bool[Array, "lane slot"] | None = None) -> Array:
        """For each pair of slots in a lane, whether they share a row, and the second is `seen`."""
        same = jnp.equal(self.row[:, :, None], self.row[:, None, :])
        return same if seen is None else same & seen[:, None, :]


def lane_width(tokens: int) -> int:
    """A lane for rows of up to `tokens`. Narrower lanes would mean more sizes to compile."""
    return max(64, -(-tokens // 8) * 8)


def narrowed_width(room: int, longest: int) -> int:
    """A lane for rows that have `room` but need less. Attention's cost grows with the width.

    It narrows by halves only, since each width is another set of sizes to compile.
    """
    width = lane_width(max(room, longest))
    while width // 2 >= lane_width(longest):
        width = lane_width(width // 2)
    return width


def _first_fit(lengths: Int[np.ndarray, " row"], width: int) -> Int[np.ndarray, " row"]:
    """Each row's first slot, when rows go, longest first, into the first lane with room."""
    used = np.zeros(len(lengths), np.int32)
    first = np.zeros(len(lengths), np.int32)
    for row in np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]:
        lane = np.argmax(used + lengths[row] <= width)
        first[row] = lane * width + used[lane]
        used[lane] += lengths[row]
    return first


def _round_up(lanes: int) -> int:
    """Rounds up on the ladder 1, 2, ... 16, 18, ... 32, 36, ..., which wastes under an eighth."""
    step = 1 << max(0, lanes.bit_length() - 4)
    return -(-lanes // step) * step


def padded(rows: Sequence[Sequence[int]], width: int) -> Int[np.ndarray, "row token"]:
    table = np.full((len(rows), width), NO_TOKEN, np.int32)
    for place, row in enumerate(rows):
        table[place, : len(row)] = row
    return table
