"""What a label is: how a model's logits are trained, turned into answers, and scored."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import jax
import numpy as np
import optax
import scipy.special
from jaxtyping import Array, Bool, Float, Int

from ..errors import unknown

Logits = Float[np.ndarray, "row class"]
Labels = Float[np.ndarray, "row class"]

Metric = Callable[[np.ndarray, np.ndarray], float]
"""From the true labels and the answers to a score, as scikit-learn's are. Higher is better."""


class Task(Protocol):
    """A kind of label. `loss` runs under jit, and the rest on the host."""

    @property
    def main_metric(self) -> str:
        """The one of its `metrics` by which the best model is chosen."""

    def loss(
        self, logits: Float[Array, "row class"], labels: Float[Array, "row class"]
    ) -> Float[Array, " row"]: ...

    def probabilities(self, logits: Logits) -> Labels: ...

    def decide(self, logits: Logits) -> np.ndarray:
        """Each row's answer, in the form of `Examples.labels`."""

    def metrics(
        self, logits: Logits, labels: Labels, answers: np.ndarray | None = None
    ) -> dict[str, float]:
        """Scores the `answers`, which by default are what `decide` gives."""

    def scored_by(self, main_metric: str, more: Mapping[str, Metric]) -> "Task":
        """The same task, with `more` metrics, and any one of them all as the main one."""

    def to_json(self, logits: Logits) -> list[Any]:
        return logits.tolist()

    def from_json(self, rows: list[Any]) -> Logits:
        return np.array(rows, np.float32)


@dataclasses.dataclass(frozen=True)
class SingleLabel(Task):
    """Each row has one class, or a distribution over the classes."""

    main_metric: str = "accuracy"
    more_metrics: tuple[tuple[str, Metric], ...] = ()

    def loss(
        self, logits: Float[Array, "row class"], labels: Float[Array, "row class"]
    ) -> Float[Array, " row"]:
        return optax.softmax_cross_entropy(logits, labels)

    def probabilities(self, logits: Logits) -> Labels:
        return scipy.special.softmax(logits, axis=1)

    def decide(self, logits: Logits) -> Int[np.ndarray, " row"]:
        return logits.argmax(axis=1)

    def metrics(
        self, logits: Logits, labels: Labels, answers: np.ndarray | None = None
    ) -> dict[str, float]:
        """Macro F1 is over the classes that the rows have, since no other has a recall."""
        # Not above, since it is slow to import, and `augment` has no use for it.
        from sklearn.metrics import f1_score

        truth, guess = labels.argmax(axis=1), self.decide(logits) if answers is None else answers
        losses = self.loss(*jax.device_put((logits, labels)))
        return {
            "accuracy": float(np.mean(truth == guess)),
            "macro_f1": float(f1_score(truth, guess, labels=np.unique(truth), average="macro")),
            **{name: float(metric(truth, guess)) for name, metric in self.more_metrics},
            "loss": float(jax.device_get(losses).mean()),
            "rows": len(labels),
        }

    def scored_by(self, main_metric: str, more: Mapping[str, Metric]) -> "SingleLabel":
        if main_metric not in (known := ["accuracy", "macro_f1", *more]):
            raise unknown("metric", main_metric, [*known, *NAMED_METRICS])
        return SingleLabel(main_metric, tuple(more.items()))


@dataclasses.dataclass(frozen=True)
class MultiLabel(Task):
    """Any number of the classes apply to a row, and each has a probability of its own.

    Attributes:
        thresholds: The probability from which each class is predicted. By default that is a half.
    """

    main_metric: str = "micro_f1"
    more_metrics: tuple[tuple[str, Metric], ...] = ()
    thresholds: tuple[float, ...] = ()

    def loss(
        self, logits: Float[Array, "row class"], labels: Float[Array, "row class"]
    ) -> Float[Array, " row"]:
        return optax.sigmoid_binary_cross_entropy(logits, labels).sum(axis=-1)

    def probabilities(self, logits: Logits) -> Labels:
        return scipy.special.expit(logits)

    def decide(self, logits: Logits) -> Bool[np.ndarray, "row class"]:
        return self.probabilities(logits) >= np.array(self.thresholds or 0.5)

    def metrics(
        self, logits: Logits, labels: Labels, answers: np.ndarray | None = None
    ) -> dict[str, float]:
        """Macro F1 and mean average precision are over the classes that the rows have.

        `labels` may have more classes than the model knows. Each of those counts as missed.
        """
        from sklearn.metrics import average_precision_score

        truth, known = labels >= 0.5, logits.shape[1]
        guess = widened(self.decide(logits) if answers is None else answers, truth.shape[1])
        hits, marked = np.sum(truth & guess, axis=0), truth.sum(axis=0) + guess.sum(axis=0)
        present = np.flatnonzero(truth.any(axis=0))
        precisions = [
            average_precision_score(truth[:, own], logits[:, own]) if own < known else 0.0
            for own in present
        ]
        losses = self.loss(*jax.device_put((logits, labels[:, :known])))
        return {
            "micro_f1": float(f1(hits.sum(), marked.sum())),
            "macro_f1": float(np.sum(f1(hits, marked)[present]) / max(len(present), 1)),
            "mean_average_precision": float(np.sum(precisions) / max(len(present), 1)),
            "exact_match": float(np.all(truth == guess, axis=1).mean()),
            **{name: float(metric(truth, guess)) for name, metric in self.more_metrics},
            "loss": float(jax.device_get(losses).mean()),
            "rows": len(labels),
        }

    def scored_by(self, main_metric: str, more: Mapping[str, Metric]) -> "MultiLabel":
        if main_metric not in (known := [*MULTI_LABEL_METRICS, *more]):
            raise unknown("metric for several labels a row", main_metric, known)
        return MultiLabel(main_metric, tuple(more.items()), self.thresholds)


MULTI_LABEL_METRICS = ("micro_f1", "macro_f1", "mean_average_precision", "exact_match")


def f1(hits: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """From the true positives, and the number of true labels plus that of predicted ones."""
    return 2 * hits / np.maximum(marked, 1)


def widened(answers: np.ndarray, classes: int) -> Bool[np.ndarray, "row class"]:
    """An indicator matrix with more classes, none of which is predicted."""
    return np.pad(answers.astype(bool), ((0, 0), (0, classes - answers.shape[1])))


def matthews(truth: np.ndarray, guess: np.ndarray) -> float:
    from sklearn.metrics import matthews_corrcoef

    return matthews_corrcoef(truth, guess)


NAMED_METRICS: dict[str, Metric] = {"matthews": matthews}
"""Those that are computed only when they are asked for."""
