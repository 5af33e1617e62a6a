"""Paired differences in accuracy: their errors, intervals and tests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Float

ALPHA = 0.05
POWER = 0.8

_LEAST_P = 1e-12
_DRAWS = 20_000


class Difference(NamedTuple):
    """A mean, and the parts of its variance, each estimated with its own degrees of freedom.

    Intervals are Banerjee's (1961), with the half-width √Σ t²·variance. Unlike Satterthwaite's,
    they keep their level when a part rests on as few as two or three runs.
    """

    mean: float
    variances: Sequence[float]
    freedoms: Sequence[int]

    @property
    def interval(self) -> tuple[float, float]:
        half = self._half_width(ALPHA)
        return max(self.mean - half, -1.0), min(self.mean + half, 1.0)

    @property
    def p(self) -> float:
        """The level at which the interval just reaches 0."""

        def excess(log_level: float) -> float:
            return self._half_width(np.exp(log_level)) - abs(self.mean)

        if excess(0) >= 0 or excess(np.log(_LEAST_P)) <= 0:
            return 1.0 if excess(0) >= 0 else _LEAST_P
        return float(np.exp(scipy.optimize.brentq(excess, np.log(_LEAST_P), 0)))

    def detectable(self, tried: int) -> float:
        """The true gain that would pass Holm's strictest level with the probability `POWER`.

        It is 1 if none would. The estimates of the variances vary too, so they are simulated.
        """
        rng = np.random.default_rng(0)
        luck = rng.chisquare(self.freedoms, (_DRAWS, len(self.freedoms))) / self.freedoms
        halves = np.sqrt(luck @ self._squares(ALPHA / tried))
        needed = halves + rng.normal(0, np.sqrt(sum(self.variances)), _DRAWS)
        return min(float(np.quantile(needed, POWER)), 1.0)

    def _half_width(self, level: float) -> float:
        return float(np.sqrt(self._squares(level).sum()))

    def _squares(self, level: float) -> Float[np.ndarray, " part"]:
        return scipy.special.stdtrit(self.freedoms, level / 2) ** 2 * self.variances


def over_seeds(gains: Float[np.ndarray, "seed row"]) -> Difference:
    """From runs on one test set. A gain is 1 where only the method is right, and -1 conversely.

    Both the seeds and the test rows are samples, so more seeds cannot shrink the error below that
    of the rows. With the mean squares of a two-way analysis of variance, and no component below 0,

        variance = (MS_seed + MS_row - MS_residual) / (seeds·rows)
    """
    (seeds, rows), mean = gains.shape, gains.mean()
    of_seeds, of_rows = gains.mean(axis=1), gains.mean(axis=0)
    left = gains - of_seeds[:, None] - of_rows + mean
    residual = np.sum(left**2) / ((seeds - 1) * (rows - 1))
    seed_part = max(rows * of_seeds.var(ddof=1), residual) / gains.size
    row_part = max(seeds * of_rows.var(ddof=1) - residual, 0) / gains.size
    return Difference(float(mean), [seed_part, row_part + _unseen(rows)], [seeds - 1, rows - 1])


def over_folds(gains: Sequence[Float[np.ndarray, " row"]], folds: int) -> Difference:
    """From repeated cross-validation, whose runs share rows (Nadeau and Bengio 2003).

    variance = (1 / runs + test rows / other rows) · the variance of the runs' differences
    """
    means, rows = np.array([run.mean() for run in gains]), sum(map(len, gains[:folds]))
    variance = (1 / len(means) + 1 / (folds - 1)) * means.var(ddof=1)
    return Difference(float(means.mean()), [variance, _unseen(rows)], [len(means) - 1, rows - 1])


def holm(p_values: Sequence[float], tried: int) -> list[float]:
    """Holm's adjusted p-values, in a family of `tried`. Those that are not given count as 1."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * (tried - np.arange(len(order)))
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def _unseen(rows: int) -> float:
    """The variance of 4 more rows that disagree, as in Agresti and Coull's interval.

    Without it, two methods that differ on few rows or none would seem to be proved equal.
    """
    return 4 / rows**2
