"""What a comparison asks of a task: its metrics, what a cell keeps, and a score for each row."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ...data.examples import MULTI_LABEL, SINGLE_LABEL, Examples
from ...models.tasks import Logits, Metric
from .jackknife import RowScores
from .one_label import OneLabel
from .several_labels import SeveralLabels


class Scoring(Protocol):
    """A `prefix` is "" for a cell's test rows, and "validation_" for its validation rows.

    Attributes:
        reported: The metrics that every table has. The first is the task's main one.
        testable: All that `--metric` may name.
        curve: The metric of the learning curves.
        guessing: What `majority_score` is the score of, in words.
    """

    reported: tuple[str, ...]
    testable: tuple[str, ...]
    curve: str
    guessing: str

    def default_metric(self, rows: Examples) -> str:
        """What is tested, for a dataset with these training rows."""

    def record(
        self, prefix: str, rows: Examples, logits: Logits, answers: np.ndarray
    ) -> dict[str, str]:
        """What a cell keeps of a model's output. It has at least the key `prefix` + "guesses"."""

    def recorded(
        self, prefix: str, rows: Examples, cell: Mapping[str, Any], metric: str | Metric
    ) -> np.ndarray:
        """What `by_row` needs of that for `metric`. The first axis is the rows."""

    def by_row(self, metric: str | Metric, truth: np.ndarray, recorded: np.ndarray) -> RowScores:
        """Scores whose mean is the metric, and whose spread gives its error."""

    def unit(self, metric: str | Metric, truth: np.ndarray) -> float | None:
        """How far one row can move the metric, if not by 1 / rows."""

    def dev_score(self, cell: Mapping[str, Any], metric: str) -> float: ...

    def majority_score(self, train: Examples, test: Examples) -> float:
        """The main metric of the best answer that reads no text."""

    def entropy(self, shares: Sequence[float]) -> float:
        """The loss of a model that knows only the share of the rows that have each class."""


SCORINGS: dict[str, Scoring] = {SINGLE_LABEL: OneLabel(), MULTI_LABEL: SeveralLabels()}
"""By `Schema.task_name`."""
