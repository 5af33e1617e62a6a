"""Makes copies as text, by any chain of methods that yield it.

A chain is cut into stages that pass text on: each generative method, each run of other methods,
and the label filter.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from ... import data
from ...augment.generative.filters import UNCHANGED
from ...augment.registry import MethodCall
from ...errors import UserError
from ..generators.provider import ModelProvider
from .copy import Copy
from .edit import EditStage
from .generate import GenerateStage
from .label_filter import LabelFilter


class Pipeline:
    """Checks the chain at once. A copy depends on the seed, its row and its number alone."""

    def __init__(
        self,
        provider: ModelProvider,
        calls: Sequence[MethodCall],
        parser: data.ParserConfig,
        protect: Sequence[Any] = (),
    ) -> None:
        self.rows, self.labels = provider.rows, provider.rows.probabilities
        self.stages: list[EditStage | GenerateStage | LabelFilter] = []
        for generative, run in itertools.groupby(calls, lambda call: call.method.generative):
            for part in [[call] for call in run] if generative else [list(run)]:
                seed, later = (provider.seed + len(self.stages)) % 2**32, bool(self.stages)
                self.stages.append(
                    GenerateStage(provider, part[0], seed, protect)
                    if generative
                    else EditStage(provider, part, seed, protect, None if later else parser)
                )
                if later and self.stages[-1].needs_donor:
                    name = "+".join(call.name for call in part)
                    raise UserError(f"{name} needs a second input row. Put that method first.")
        if provider.config.judge:
            self.stages.append(LabelFilter(provider, provider.config.judge))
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
        return [stage.identity for stage in self.stages if not isinstance(stage, EditStage)]

    def input_counts(self) -> tuple[int, int]:
        """The input rows so far that were unparsed, and those that a model read in windows."""
        first = self.stages[0]
        return (first.unparsed, first.over_long) if isinstance(first, EditStage) else (0, 0)
