"""What a comparison asks of a task: its metrics, what a cell keeps, and a score for each row."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ...data.examples import MULTI_LABEL, SINGLE_LABEL, Examples
from ...models.tasks import Logits, Metric
from .jackknife import RowScores
from .one_label import OneLabel
from .several_labels import SeveralLabels
from .tagging import ENTITIES, ENTITIES_AND_INTENTS, ENTITY_F1, INTENT_ACCURACY, EntityScoring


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

    def truth(self, rows: Examples) -> np.ndarray:
        """What `by_row` and `unit` need of the true answers. The first axis is the rows."""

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


SCORINGS: dict[str, Scoring] = {
    SINGLE_LABEL: OneLabel(),
    MULTI_LABEL: SeveralLabels(),
    ENTITIES: EntityScoring(ENTITY_F1),
    ENTITIES_AND_INTENTS: EntityScoring(ENTITY_F1, INTENT_ACCURACY),
}
"""By the name that `task_of` gives."""


def task_of(train: Examples, *scored: Examples | None) -> str:
    """Beside entities, intents are compared only if every split has them."""
    if not train.schema.entity_types:
        return train.schema.task_name
    has_intents = all(len(rows.classes) > 1 for rows in (train, *scored) if rows)
    return ENTITIES_AND_INTENTS if has_intents else ENTITIES
