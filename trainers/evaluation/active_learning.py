"""Which unlabelled rows would teach a classifier the most."""

import warnings
from collections.abc import Callable

import numpy as np
import scipy.special
from jaxtyping import Float, Int

from ...data.examples import Schema
from ...models.tasks import Logits

Rows = Int[np.ndarray, " chosen"]

_CANDIDATES = 8  # For each row that is asked for.


def most_informative(
    logits: Logits,
    schema: Schema,
    vectors_of: Callable[[Rows], Float[np.ndarray, "chosen hidden"]],
    count: int,
) -> Rows:
    """Clusters the least certain rows, and takes the middle one of each cluster (Zhdanov 2019).

    The least certain rows alone would be much alike, or be oddities. The result has the row of the
    largest cluster first.
    """
    from sklearn.cluster import KMeans  # Not above, since it is slow to import.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.preprocessing import normalize

    order = np.argsort(_margins(logits, schema), stable=True)
    candidates = order[: max(count, min(_CANDIDATES * count, len(order) // 2))]
    if len(candidates) <= count:
        return candidates
    clusters = KMeans(count, n_init=1, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        distances = clusters.fit_transform(normalize(vectors_of(candidates)))
    # Texts that the model cannot tell apart leave clusters empty, which still need a row each.
    chosen = []
    for cluster in np.argsort(-np.bincount(clusters.labels_, minlength=count), stable=True):
        chosen.append(distances[:, cluster].argmin())
        distances[chosen[-1]] = np.inf
    return candidates[chosen]


def _margins(logits: Logits, schema: Schema) -> Float[np.ndarray, " row"]:
    """How far each row's logits are from giving another answer."""
    if schema.multi_label:
        return np.abs(logits - scipy.special.logit(schema.thresholds or 0.5)).min(axis=1)
    second, first = np.sort(logits, axis=1)[:, -2:].T
    return first - second
