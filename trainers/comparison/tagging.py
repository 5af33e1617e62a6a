"""How a comparison scores rows with entities."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.stats
from jaxtyping import Int

from ...data.entity_task import entity_counts
from ...data.examples import Examples
from ...models.tasks import Logits, Metric
from . import jackknife
from .jackknife import RowScores
from .one_label import unselected

ENTITIES, ENTITIES_AND_INTENTS = TAGGING_TASKS = ("entities", "entities_and_intents")
ENTITY_F1, INTENT_ACCURACY = "entity_f1", "intent_accuracy"

Pairs = Int[np.ndarray, "row 2"]
Triples = Int[np.ndarray, "row 3"]


class EntityScoring:
    """A `Scoring`. A cell keeps each row's right entities and predicted ones, and its intent."""

    curve = ENTITY_F1
    guessing = "marking no entities"

    def __init__(self, *metrics: str) -> None:
        self.reported = self.testable = metrics

    def default_metric(self, rows: Examples) -> str:
        return ENTITY_F1

    def truth(self, rows: Examples) -> Pairs:
        """Each row's number of entities, and its intent."""
        assert rows.entities is not None
        return np.column_stack([list(map(len, rows.entities)), rows.labels])

    def record(
        self, prefix: str, rows: Examples, logits: Logits, answers: np.ndarray
    ) -> dict[str, str]:
        hits, _, predicted = entity_counts(rows.truth, answers, rows.schema.entity_types).sum(2)
        intents = [answer.intent for answer in answers]
        return {f"{prefix}guesses": " ".join(map("{},{},{}".format, hits, predicted, intents))}

    def recorded(
        self, prefix: str, rows: Examples, cell: Mapping[str, Any], metric: str | Metric
    ) -> Triples:
        return np.array([row.split(",") for row in cell[f"{prefix}guesses"].split()], int)

    def by_row(self, metric: str | Metric, truth: Pairs, recorded: Triples) -> RowScores:
        (true, intents), (hits, predicted, guesses) = truth.T, recorded.T
        if metric == INTENT_ACCURACY:
            return (guesses == intents) * 1.0
        return jackknife.micro_f1(hits, true + predicted)

    def unit(self, metric: str | Metric, truth: Pairs) -> float | None:
        """Rows with no entity add nothing to the F1."""
        marked = np.count_nonzero(truth[:, 0])
        return 1 / marked if metric == ENTITY_F1 and marked else None

    def dev_score(self, cell: Mapping[str, Any], metric: str) -> float:
        return unselected(cell["history"], metric)

    def majority_score(self, train: Examples, test: Examples) -> float:
        return 0.0

    def entropy(self, shares: Sequence[float]) -> float:
        """That of the intents."""
        return float(scipy.stats.entropy(shares))
