"""What a user can add to a run from Python: an optimiser, more metrics and a callback."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import optax

from ... import hosts
from ...data.examples import Schema
from ...errors import UserError
from ...models.tasks import NAMED_METRICS, Metric, Task, matthews

Callback = Callable[[dict[str, Any]], object]
Optimiser: TypeAlias = optax.GradientTransformation | Callable[[int], optax.GradientTransformation]
Metrics = Mapping[str, Metric] | Sequence[str | Metric]

_TAKEN = """accuracy macro_f1 loss rows step steps c seconds tokens edits curve runs against gains
outcome rival difference fidelity judged unchanged interval classes method trial seed learner
accuracies dev_accuracy typo_accuracy final_loss micro_f1 mean_average_precision exact_match
dev_micro_f1 typo_micro_f1 dev_mean_average_precision"""
"""The keys that stand beside a metric's in the results."""


@dataclasses.dataclass(frozen=True, eq=False)
class Hooks:
    """`textgraft.train` describes them."""

    optimiser: Optimiser | None = None
    metrics: Mapping[str, Metric] = dataclasses.field(default_factory=dict)
    callback: Callback | None = None
    usual_metrics: Sequence[str] = ()  # Those that were asked for, and that a task always gives.

    @classmethod
    def of(
        cls, optimiser: Optimiser | None, metrics: Metrics | None, callback: Callback | None
    ) -> Self:
        """Checks a user's arguments."""
        if not (optimiser is None or callable(optimiser) or hasattr(optimiser, "update")):
            raise UserError(
                "optimiser takes an optax optimiser, or a function from the number of updates to "
                f"one, not {type(optimiser).__name__}."
            )
        if callable(optimiser):  # So that equal runs share a compiled update.
            optimiser = functools.cache(optimiser)
        names = () if isinstance(metrics, Mapping) else metrics or ()
        usual = [name for name in names if isinstance(name, str) and name not in NAMED_METRICS]
        return cls(optimiser, _named(metrics or {}), callback, usual)

    def task(self, schema: Schema, metric: str | None) -> Task:
        """The schema's task, with these metrics, of which `metric` chooses the best model."""
        for name in self.usual_metrics:
            schema.task.scored_by(name, {})  # Refuses one that this task does not have.
        metric = metric or schema.task.main_metric
        more = {metric: NAMED_METRICS[metric]} if metric in NAMED_METRICS else {}
        more |= self.metrics
        if schema.multi_label and matthews in more.values():
            raise UserError("Matthews' correlation is for one label a row, and these have several.")
        return schema.task.scored_by(metric, more)

    def log(self, step: int, split: str, scalars: Mapping[str, Any]) -> None:
        """Gives the callback one line, on the first host."""
        if self.callback and not hosts.silent():
            numbers = {k: v for k, v in scalars.items() if isinstance(v, float)}
            self.callback({"step": step, **{f"{split}/{k}": v for k, v in numbers.items()}})


def _named(metrics: Metrics) -> dict[str, Metric]:
    named = dict(metrics) if isinstance(metrics, Mapping) else {}
    for metric in () if isinstance(metrics, Mapping) else metrics:
        if not isinstance(metric, str):
            named[getattr(metric, "__name__", "")] = metric
        elif metric in NAMED_METRICS:
            named[metric] = NAMED_METRICS[metric]
    for name, metric in named.items():
        if not (callable(metric) and re.fullmatch(r"\w+", name)) or name in _TAKEN.split():
            raise UserError(
                f"The metric {name!r} needs a plain name that results.json does not use yet, and a "
                "function of the true and the predicted class numbers."
            )
    return named
