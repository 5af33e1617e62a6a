"""The margin from which a text is in scope, chosen to keep most new rows of the classes."""

import dataclasses

import numpy as np
import scipy  # Loads `stats`, which is slow to import, only in a run that uses it.

from ... import data
from ...configs.learners import LEARNERS
from ...configs.schema import Config
from ...data import sampling
from ...data.duplicates import duplicate_groups
from ...models.encoders.load import Pretrained
from ..evaluation.cross_validation import HeldOut
from .base import pretrained_encoder
from .embedding import frozen_embedder
from .outliers import synthetic_outliers
from .scope import Margins, Pooling, Scope, scope_layer, scope_rows, vectors_of

_KEPT = 0.95
_FEW_ROWS = 19  # A new row falls below all of so many others with a chance of 1 - _KEPT.
_MANY_ROWS = 100
_FOLDS = 5
_GENERALISED = 0.5  # The share of a training row's gain from tuning that a new row gets.


def with_threshold(
    scope: Scope, model: object, rows: data.Examples, held: HeldOut | None, config: Config
) -> Scope | None:
    """By the `held` rows, and where those are few, by the training rows too.

    None if no class has two rows that differ.
    """
    assert isinstance(model, Pooling)
    margins = np.zeros(0)
    if held and held.margins is not None:
        margins = held.margins[held.rows.labels != scope.other]
    # Fine-tuning changes the vectors so much that the estimate is only a last resort.
    if len(margins) < (_MANY_ROWS if LEARNERS[config.learner].embeds else _FEW_ROWS):
        rows = scope_rows(model, rows, scope.other)
        margins = np.append(margins, _estimated_margins(scope, model, rows, config))
    if len(margins) < 2:
        return None
    return dataclasses.replace(scope, threshold=threshold_of(margins))


def threshold_of(margins: Margins) -> float:
    """A new row reaches it with a chance of 95%, if it is like those that have these margins."""
    if len(margins) >= _FEW_ROWS:
        return float(np.quantile(margins, 1 - _KEPT, method="weibull"))
    # So few rows do not reach into the tail, which a normal prediction interval then stands for.
    spread = margins.std(ddof=1) * np.sqrt(1 + 1 / len(margins))
    bound = margins.mean() - scipy.stats.t.ppf(_KEPT, len(margins) - 1) * spread
    return float(min(bound, margins.min()))


def _estimated_margins(
    scope: Scope, model: Pooling, rows: data.Examples, config: Config
) -> Margins:
    """What the model's training rows would get if they were new.

    Tuning has given them far higher margins than that. So they are cross-validated on the untuned
    encoder, where that is cheap, and then get a part of what tuning has gained them.
    """
    groups = duplicate_groups(rows, config.data.duplicates)
    testable = sampling.distinct_sizes(rows, groups)[rows.labels[groups]] > 1
    testable &= rows.labels != scope.other
    if not testable.any():
        return np.zeros(0)
    dealt = sampling.deal_folds(rows, groups, _FOLDS, np.random.default_rng(config.seed))
    dealt[~testable] = -1

    encoder = pretrained_encoder(config.model)
    if not LEARNERS[config.learner].embeds:
        encoder = Pretrained(config.model.name, dtype=config.model.precision, pooling="mean")
    texts = [*rows.texts, *synthetic_outliers(rows.texts, model.tokenizer)]
    untuned = frozen_embedder(encoder, config.model.max_length)(texts).vectors
    vectors, outliers = np.split(untuned, [len(rows)])

    def margins_by(trained: np.ndarray) -> Margins:
        layer = scope_layer(vectors[trained], rows.labels[trained], outliers, scope.other)
        return Scope(layer, scope.other).margins(vectors)

    gains = scope.margins(vectors_of(model, rows.texts)) - margins_by(np.arange(len(rows)))
    margins = _GENERALISED * gains
    for fold in np.unique(dealt[testable]):
        margins[dealt == fold] += margins_by(dealt != fold)[dealt == fold]
    return margins[testable]
