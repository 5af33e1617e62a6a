"""How far a run has come, and which of its evaluations was the best."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class Progress:
    """What a checkpoint records beside its arrays.

    Attributes:
        history: The step and dev scores of each evaluation.
        counts: Totals of rows and tokens.
        seconds: Time in the loop, over all the times it was started.
    """

    step: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    seconds: float = 0.0

    @property
    def best(self) -> dict[str, Any]:
        """The evaluation with the highest accuracy, if it has one, and then the lowest loss."""
        return max(self.history, key=lambda dev: (dev.get("accuracy", 0), -dev["loss"]), default={})

    @property
    def best_step(self) -> int:
        """That evaluation's step, or 0 before the first."""
        return self.best.get("step", 0)

    @property
    def since_best(self) -> int:
        """The evaluations after the best one."""
        return self.history[::-1].index(self.best) if self.history else 0
