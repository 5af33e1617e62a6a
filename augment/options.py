"""A method's options. Numbers are leaves, so they can be traced, vmapped over and scheduled."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..errors import UserError

Value = TypeVar("Value")

UNDIGESTED = {"static": True, "digested": False}
"""The metadata of a static field that the digest of a user's own method leaves out.

Stored runs hold that digest, so a field that follows from the others must not change it.
"""


def number(value: Any) -> Any:
    """An option as a leaf. A whole number becomes a float, so that it shares their program."""
    return float(value) if isinstance(value, int | float | np.number) else value


def require(holds: Any, message: str) -> None:
    """Checks options, unless they are traced and so cannot be known."""
    if not isinstance(holds, jax.core.Tracer) and not np.all(holds):
        raise UserError(message)


def is_share(value: Any) -> Any:
    return (value >= 0) & (value <= 1)


def check_rate(method: str, rate: Any) -> None:
    require(is_share(rate), f"{method} needs a rate from 0 to 1, not {rate}.")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Static(Generic[Value]):
    """An option that decides the program itself. Equal ones share it."""

    value: Value


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Schedule:
    """An option that passes through `values`, evenly spaced over so many `steps`.

    A method takes one in place of any float option, and `at_step` makes it a number again.
    A comparison such as `schedule < 1` is true if it holds at every step, so a method checks a
    schedule by the same code as a number.
    """

    values: Float[ArrayLike, " knot"]
    steps: int

    @property
    def knots(self) -> Float[Array, " knot"]:
        """The step at which it has each of its values."""
        return jnp.linspace(0, jnp.maximum(self.steps - 1, 1), np.size(self.values))

    def at(self, step: ArrayLike) -> Array:
        return jnp.interp(step, self.knots, self.values)

    def _always(self, compare: Callable[[Any, Any], Any], other: Any) -> Any:
        if not isinstance(other, Schedule):
            return compare(self.values, other).all()
        # Both are straight between these steps, so they cannot cross unseen.
        steps = jnp.concatenate([self.knots, other.knots])
        return compare(self.at(steps), other.at(steps)).all()

    def __lt__(self, other: Any) -> Any:
        return self._always(operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._always(operator.le, other)

    def __gt__(self, other: Any) -> Any:
        return self._always(operator.gt, other)

    def __ge__(self, other: Any) -> Any:
        return self._always(operator.ge, other)

    def __str__(self) -> str:
        return f"the schedule {self.values}"


def at_step(tree: Value, step: ArrayLike) -> Value:
    """`tree`, with each schedule in it replaced by its value at that step."""

    def is_schedule(node: Any) -> bool:
        return isinstance(node, Schedule)

    return jax.tree.map(lambda x: x.at(step) if is_schedule(x) else x, tree, is_leaf=is_schedule)
