"""An augmented row as text: what every offline stage takes and returns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ... import hosts
from ...progress import progress_bar


class Copy(NamedTuple):
    """`donor` is None unless another row gave words to this one. A `problem` rules it out."""

    row: int
    number: int
    texts: tuple[str, ...]
    labels: Float[np.ndarray, " class"]
    donor: int | None = None
    problem: str | None = None


def divide_copies(
    make: Callable[[np.ndarray, np.ndarray], Iterator[Copy]],
    rows: Int[np.ndarray, " job"],
    numbers: Int[np.ndarray, " job"],
    title: str,
) -> Sequence[Copy]:
    """The copies with these numbers of these rows, in that order. Each host makes a part."""

    def work(jobs: Sequence[int]) -> list[Copy]:
        made = make(rows[jobs], numbers[jobs])
        shown = progress_bar(made, title, total=len(jobs), unit="row", leave=True)
        found = {(copy.row, copy.number): copy for copy in shown}
        return [found[rows[job], numbers[job]] for job in jobs]

    def decode(fields: list[Any]) -> Copy:
        copy = Copy(*fields)
        return copy._replace(texts=tuple(copy.texts), labels=np.array(copy.labels, np.float32))

    return hosts.divide(work, range(len(rows)), decode)


def agrees(guess: int, labels: Float[np.ndarray, " class"]) -> bool:
    """Whether a judge's guess is a copy's likeliest label, or one of those that tie for it."""
    return bool(labels[guess] > labels.max() - 1e-6)
