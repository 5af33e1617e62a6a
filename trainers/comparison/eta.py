"""How long a comparison has yet to run."""

import collections
import logging
import statistics

from ...configs.learners import LEARNERS
from .plan import Arm

log = logging.getLogger(__name__)

_ADDING, _FROZEN = 1.7, 0.3  # A first guess at such an arm's time, as a multiple of a plain one's.
_OVERHEAD = 1.2  # Compiling and evaluating, beside the updates.


class Eta:
    """An arm is expected to take as long as it has done, or else in proportion to the others.

    With `same_rows` in all runs, an arm's first cell fits and embeds for the rest, and is no guide.
    """

    def __init__(self, same_rows: bool) -> None:
        self._skipped = int(same_rows)
        self.waiting: list[Arm] = []
        self._seconds: dict[Arm, list[float]] = collections.defaultdict(list)
        self._plain: list[float] = []

    def paced(self, seconds: float) -> None:
        """The first waiting cell's updates will take so long."""
        self._plain.append(_OVERHEAD * seconds / _weight(self.waiting[0]))
        if len(self._plain) == 1:
            log.info(f"{self} Fitting a generator takes more.")

    def finished(self, arm: Arm, seconds: float) -> None:
        self.waiting.remove(arm)
        self._seconds[arm].append(seconds)

    def drop(self, arm: Arm) -> None:
        self.waiting = [other for other in self.waiting if other != arm]

    def __str__(self) -> str:
        if not self.waiting:
            return "That was the last."
        plain, runs = statistics.median(self._plain or [0]), len(self.waiting)
        # An arm's first cell compiles, so its latest says more of the next.
        seconds = sum(
            [plain * _weight(arm), *self._seconds[arm][self._skipped :]][-1] for arm in self.waiting
        )
        return f"About {max(1, round(seconds / 60))} min left, for {runs} run{'s' * (runs > 1)}."


def _weight(arm: Arm) -> float:
    return _FROZEN if not LEARNERS[arm.learner].updates else _ADDING if arm.adds else 1
