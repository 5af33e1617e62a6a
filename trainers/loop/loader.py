"""The batch of each step, as a pure function of the seed and the step's number."""

import functools
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from ... import hosts


class Rows(Protocol):
    """A `Corpus`, or other rows that come in batches."""

    def __len__(self) -> int: ...

    def batch(self, rows: Any, *, donors: Any, copy: Any) -> Any: ...


Source = TypeVar("Source", bound=Rows)


class Loader(Generic[Source]):
    """Cuts batches from an endless run of shuffled epochs, so that every batch is full.

    Each host makes only its own share of the `size` rows.

    Args:
        donors: Draws donors, as `Donors.draw` does.
        rows: Only so many of the corpus's first rows are loaded. The rest can still be donors.
    """

    def __init__(
        self,
        corpus: Source,
        size: int,
        seed: int,
        donors: Callable[..., np.ndarray] | None = None,
        rows: int | None = None,
    ) -> None:
        self.corpus, self.size, self.seed, self.donors = corpus, size, seed, donors
        self.rows = rows or len(corpus)
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)

    def __call__(self, step: int) -> Any:
        first = step * self.size
        epochs, places = np.divmod(first + hosts.own(np.arange(self.size)), self.rows)
        rows = [self._order(epoch)[place] for epoch, place in zip(epochs, places, strict=True)]
        donors = self.donors(rows, seed=self.seed, copy=epochs) if self.donors else None
        return self.corpus.batch(rows, donors=donors, copy=epochs)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch]).permutation(self.rows)


class GroupedLoader(Loader[Source]):
    """Rows of one class come `group` at a time, so that even among many classes they meet."""

    def __init__(
        self, corpus: Source, size: int, seed: int, classes: np.ndarray, group: int
    ) -> None:
        super().__init__(corpus, size, seed)
        self.classes, self.group = classes, group

    def _shuffle(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, epoch])
        by_class = np.lexsort((rng.random(self.rows), self.classes))
        groups = np.array_split(by_class, -(-self.rows // self.group))
        return np.concatenate([groups[place] for place in rng.permutation(len(groups))])
