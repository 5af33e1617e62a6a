"""Makes copies as text, by any chain of methods that yield it.

A chain is cut into stages that pass text on: each writer, each run of other methods, and a judge.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from ... import data
from ...augment.generative.filters import UNCHANGED
from ...augment.registry import Step
from ...errors import UserError
from ..generators.provider import Generators
from .copy import Copy
from .edit import Editing
from .generate import Drafting
from .label_filter import Judging


class Pipeline:
    """Checks the chain at once. A copy depends on the seed, its row and its number alone."""

    def __init__(
        self,
        generators: Generators,
        steps: Sequence[Step],
        parser: data.ParserConfig,
        protect: Sequence[Any] = (),
    ) -> None:
        self.rows, self.labels = generators.rows, generators.rows.probabilities
        self.stages: list[Editing | Drafting | Judging] = []
        for writes, run in itertools.groupby(steps, lambda step: step.method.writes):
            for part in [[step] for step in run] if writes else [list(run)]:
                seed, later = (generators.seed + len(self.stages)) % 2**32, bool(self.stages)
                self.stages.append(
                    Drafting(generators, part[0], seed, protect)
                    if writes
                    else Editing(generators, part, seed, protect, None if later else parser)
                )
                if later and self.stages[-1].needs_donor:
                    name = "+".join(step.name for step in part)
                    raise UserError(f"{name} needs a second input row. Put that method first.")
        if generators.config.judge:
            self.stages.append(Judging(generators, generators.config.judge))
        self.needs_spans = self.stages[0].needs_spans

    def __call__(
        self, rows: Int[np.ndarray, " job"], numbers: Int[np.ndarray, " job"]
    ) -> Iterator[Copy]:
        """Yields the copies with these numbers of these rows, in any order."""
        going = [
            Copy(row, number, self.rows.texts[row], self.labels[row])
            for row, number in zip(rows.tolist(), numbers.tolist(), strict=True)
        ]
        for stage in self.stages:
            made, going = stage(going) if going else (), []
            for copy in made:
                if copy.problem or stage is self.stages[-1]:
                    yield copy
                else:
                    going.append(copy)

    def load(self) -> None:
        """Fits and parses now, which takes all hosts. Then each can make copies alone."""
        for stage in self.stages:
            stage.load()

    def fault(self, copy: Copy) -> str | None:
        """Why a copy is of no use, if it is not."""
        return copy.problem or (UNCHANGED if copy.texts == self.rows.texts[copy.row] else None)

    def identity(self) -> list[Any]:
        return [stage.identity for stage in self.stages if not isinstance(stage, Editing)]

    def input_counts(self) -> tuple[int, int]:
        """The input rows so far that were unparsed, and those that a model read in windows."""
        first = self.stages[0]
        return (first.unparsed, first.over_long) if isinstance(first, Editing) else (0, 0)
