"""Paired differences in accuracy: their errors, intervals and tests."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.stats
from jaxtyping import Float

ALPHA = 0.05
POWER = 0.8


class Difference(NamedTuple):
    """A mean, whose ratio to its standard `error` follows Student's t with `freedom` degrees."""

    mean: float
    error: float
    freedom: float

    @property
    def interval(self) -> tuple[float, float]:
        half = float(scipy.stats.t.isf(ALPHA / 2, self.freedom)) * self.error
        return max(self.mean - half, -1.0), min(self.mean + half, 1.0)

    @property
    def p(self) -> float:
        return float(2 * scipy.stats.t.sf(abs(self.mean) / self.error, self.freedom))

    def detectable(self, tried: int) -> float:
        """The true gain that would pass Holm's strictest level with the probability `POWER`.

        It is 1 if none would.
        """
        critical = scipy.stats.t.isf(ALPHA / 2 / tried, self.freedom)

        def shortfall(shift: float) -> float:
            return POWER - scipy.stats.nct.sf(critical, self.freedom, shift)

        return min(scipy.optimize.brentq(shortfall, 0, 2 * critical + 4) * self.error, 1.0)


def over_seeds(gains: Float[np.ndarray, "seed row"]) -> Difference:
    """From runs on one test set. A gain is 1 where only the method is right, and -1 conversely.

    Both the seeds and the test rows are samples, so more seeds cannot shrink the error below that
    of the rows. With the mean squares of a two-way analysis of variance, and no component below 0,

        error² = (MS_seed + MS_row - MS_residual) / (seeds·rows)

    The degrees of freedom are Satterthwaite's.
    """
    (seeds, rows), mean = gains.shape, gains.mean()
    of_seeds, of_rows = gains.mean(axis=1), gains.mean(axis=0)
    left = gains - of_seeds[:, None] - of_rows + mean
    residual = np.sum(left**2) / ((seeds - 1) * (rows - 1))
    seed_part = max(rows * of_seeds.var(ddof=1), residual) / gains.size
    row_part = max(seeds * of_rows.var(ddof=1) - residual, 0) / gains.size
    variance = seed_part + row_part
    spread = seed_part**2 / (seeds - 1) + row_part**2 / (rows - 1)
    freedom = variance**2 / spread if variance else rows - 1
    return Difference(float(mean), _error(variance, rows), float(freedom))


def over_folds(gains: Sequence[Float[np.ndarray, " row"]], folds: int) -> Difference:
    """From repeated cross-validation, whose runs share rows (Nadeau and Bengio 2003).

    error² = (1 / runs + test rows / other rows) · the variance of the runs' differences
    """
    means = np.array([run.mean() for run in gains])
    variance = (1 / len(means) + 1 / (folds - 1)) * means.var(ddof=1)
    rows = sum(map(len, gains[:folds]))
    return Difference(float(means.mean()), _error(variance, rows), len(means) - 1)


def holm(p_values: Sequence[float], tried: int) -> list[float]:
    """Holm's adjusted p-values, in a family of `tried`. Those that are not given count as 1."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * (tried - np.arange(len(order)))
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def _error(variance: float, rows: int) -> float:
    """At least one row's worth: two methods that agree on all rows are not proved equal."""
    return max(math.sqrt(variance), 1 / rows)
