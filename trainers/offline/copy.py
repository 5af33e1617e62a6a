"""An augmented row as text: what every offline stage takes and returns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ... import hosts
from ...data.entities import Entities, Entity
from ...data.examples import Text
from ...progress import progress_bar

Jobs = Int[np.ndarray, " job"]
"""A number for each copy that is asked for: its row, or which copy of that row it is."""

UNPARSED, OVER_LONG = "unparsed", "over-long"

MAX_COPIES = 1000
"""Of one row. A copy that is drawn again adds this to its number."""


class Copy(NamedTuple):
    """An augmented copy of a row.

    Attributes:
        row: The number of its source row.
        number: Which copy of that row it is.
        labels: A probability for each class. With several labels a row, each is independent.
        donor: The row that gave words to it, if any did.
        problem: Why it is rejected, if it is.
        notes: Whether its source was `UNPARSED`, or `OVER_LONG` for a method's model.
        entities: Those of its text, if the rows mark any.
    """

    row: int
    number: int
    texts: Text
    labels: Float[np.ndarray, " class"]
    donor: int | None = None
    problem: str | None = None
    notes: Sequence[str] = ()
    entities: Entities = ()

    @property
    def is_redraw(self) -> bool:
        return self.number >= MAX_COPIES

    def agrees(self, label: int | np.ndarray) -> bool:
        """Whether `label` is its likeliest label, or one of those that tie for that.

        With several labels a row, `label` has a 0 or 1 for each class, and all must agree.
        """
        if np.ndim(label):
            return bool(np.all(np.abs(self.labels - label) < 0.5 + 1e-6))
        return bool(self.labels[label] > self.labels.max() - 1e-6)


def divide_copies(
    make: Callable[[np.ndarray, np.ndarray], Iterator[Copy]], rows: Jobs, numbers: Jobs, title: str
) -> Sequence[Copy]:
    """The copies with these numbers of these rows, in that order. Each host makes a part."""

    def work(jobs: Sequence[int]) -> list[Copy]:
        made = make(rows[jobs], numbers[jobs])
        shown = progress_bar(made, title, total=len(jobs), unit="row", leave=True)
        found = {(copy.row, copy.number): copy for copy in shown}
        return [found[rows[job], numbers[job]] for job in jobs]

    def decode(fields: list[Any]) -> Copy:
        copy = Copy(*fields)
        return copy._replace(
            texts=tuple(copy.texts),
            labels=np.array(copy.labels, np.float32),
            entities=tuple(Entity(*entity) for entity in copy.entities),
        )

    return hosts.divide(work, range(len(rows)), decode)
