"""Makes copies as text, by any chain of methods that yield it.

A chain is cut into stages that pass text on: each generative method, each run of other methods,
and the label filter.
"""

import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ... import data, hosts
from ...augment.generative.filters import UNCHANGED
from ...augment.registry import MethodCall
from ...errors import UserError
from ...storage import cache_dir
from ..generators.provider import ModelProvider
from ..workdir import records
from .copy import Copy, Jobs, divide_copies
from .edit import EditStage
from .generate import GenerateStage
from .label_filter import FitJudge, LabelFilter

log = logging.getLogger(__name__)


class Pipeline:
    """Checks the chain at once. A copy depends on the seed, its row and its number alone."""

    def __init__(
        self,
        provider: ModelProvider,
        calls: Sequence[MethodCall],
        parser: data.ParserConfig,
        fit_judge: FitJudge,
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
            self.stages.append(LabelFilter(provider, provider.config.judge, fit_judge))
        self.needs_spans = self.stages[0].needs_spans

    def __call__(self, rows: Jobs, numbers: Jobs) -> Iterator[Copy]:
        """Yields the copies with these numbers of these rows, in any order, rejected or not."""
        going = [
            Copy(row, number, self.rows.texts[row], self.labels[row])
            for row, number in zip(rows.tolist(), numbers.tolist(), strict=True)
        ]
        for stage in self.stages:
            made, going = stage(going) if going else (), []
            for copy in made:
                if copy.problem:
                    yield copy
                elif stage is self.stages[-1]:
                    same = copy.texts == self.rows.texts[copy.row]
                    yield copy._replace(problem=UNCHANGED) if same else copy
                else:
                    going.append(copy)

    def copy_of_each_row(self, number: int, key: str) -> list[Copy]:
        """For training, which needs one draw of every row. They are cached on disk under `key`.

        A rejected copy has its source's text.
        """
        path = cache_dir("copies") / f"v{records.FORMAT}-{key}.json"
        try:
            stored = records.read_json(path)
        except UserError:
            log.warning(f"{path} is damaged, and will be made again.")
            stored = None
        if not stored:
            rows, title = np.arange(len(self.rows)), f"Making copy {number + 1} of each row"
            if hosts.count() > 1:
                self.load()
            made = divide_copies(self, rows, np.full_like(rows, number), title)
            columns = {
                "texts": [self.rows.texts[c.row] if c.problem else c.texts for c in made],
                "labels": [copy.labels.tolist() for copy in made],
                "faults": [copy.problem for copy in made],  # A stored key.
            }
            stored = records.write_json(path, columns)
        fields = zip(stored["texts"], stored["labels"], stored["faults"], strict=True)
        return [
            Copy(row, number, tuple(texts), np.array(labels, np.float32), problem=problem)
            for row, (texts, labels, problem) in enumerate(fields)
        ]

    def load(self) -> None:
        """Fits and parses now, which takes all hosts. Then each can make copies alone."""
        for stage in self.stages:
            stage.load()

    def identity(self) -> list[Any]:
        return [stage.identity for stage in self.stages if not isinstance(stage, EditStage)]
