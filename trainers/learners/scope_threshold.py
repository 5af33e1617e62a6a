"""The margin from which a text is in scope, chosen to keep most new rows of the classes."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Loads `stats`, which is slow to import, only in a run that uses it.
from jaxtyping import Bool

from ... import data
from ...configs.learners import LEARNERS
from ...configs.schema import Config
from ...data import sampling
from ...data.duplicates import duplicate_groups
from ...data.examples import Text
from ...models.encoders.load import Pretrained
from ..evaluation.cross_validation import HeldOut
from .base import pretrained_encoder
from .embedding import frozen_embedder
from .outliers import synthetic_outliers
from .scope import Margins, Pooling, Scope, scope_layer, scope_rows, vectors_of

_KEPT = 0.95
_FEW_ROWS = 19  # A new row falls below all of so many others with a chance of 1 - _KEPT.
_MANY_ROWS = 100
_MOST_UNLABELLED = 300
_FOLDS = 5
_GENERALISED = 0.5  # The share of a training row's gain from tuning that a new row gets.


class _Untuned(NamedTuple):
    """Margins on the encoder before it was tuned, where cross-validation is cheap.

    Attributes:
        testable: The training rows whose class has another row to be fitted on.
        held_out: For each of those, by a scope that was fitted without it.
        trained_on: For each of those, by one that was fitted on all rows.
        unlabelled: For a sample of the unlabelled rows, likewise.
    """

    testable: Bool[np.ndarray, " row"]
    held_out: Margins
    trained_on: Margins
    unlabelled: Margins


def with_threshold(
    scope: Scope, model: object, rows: data.Examples, held: HeldOut | None, config: Config
) -> Scope | None:
    """By the `held` rows, and where those are few, by the training rows too.

    None if no class has two rows that differ.
    """
    assert isinstance(model, Pooling)
    learner, margins = LEARNERS[config.learner], np.zeros(0)
    if held and held.margins is not None:
        margins = held.margins[held.rows.labels != scope.other]
    # Fine-tuning changes the vectors so much that an estimate is only a last resort.
    too_few = len(margins) < (_MANY_ROWS if learner.embeds else _FEW_ROWS)
    rows = scope_rows(model, rows, scope.other)
    pool = _sample(rows.unlabelled) if learner.updates else []
    untuned = _untuned(rows, pool, model, scope.other, config) if too_few or pool else None
    if untuned and too_few:
        # Tuning has given the training rows far higher margins than new ones will get.
        tuned = scope.margins(vectors_of(model, rows.texts))[untuned.testable]
        estimated = untuned.held_out + _GENERALISED * (tuned - untuned.trained_on)
        margins = np.append(margins, estimated)
    if len(margins) < 2:
        return None
    threshold = threshold_of(margins)
    if untuned and pool:
        # Rows that were chosen for labelling are no fair sample, and tuning on them can push usual
        # texts away. So no more of the unlabelled rows are left out than the untuned encoder would.
        left_out = np.mean(untuned.unlabelled < threshold_of(untuned.held_out))
        lowest = np.quantile(scope.margins(vectors_of(model, pool)), left_out)
        threshold = min(threshold, float(lowest))
    return dataclasses.replace(scope, threshold=threshold)


def threshold_of(margins: Margins) -> float:
    """A new row reaches it with a chance of 95%, if it is like those that have these margins."""
    if len(margins) >= _FEW_ROWS:
        return float(np.quantile(margins, 1 - _KEPT, method="weibull"))
    # So few rows do not reach into the tail, which a normal prediction interval then stands for.
    spread = margins.std(ddof=1) * np.sqrt(1 + 1 / len(margins))
    bound = margins.mean() - scipy.stats.t.ppf(_KEPT, len(margins) - 1) * spread
    return float(min(bound, margins.min()))


def _sample(unlabelled: Sequence[Text]) -> Sequence[Text]:
    """From all over the file. A few rows would say nothing of a share."""
    if len(unlabelled) < _FEW_ROWS:
        return []
    return unlabelled[:: math.ceil(len(unlabelled) / _MOST_UNLABELLED)]


def _untuned(
    rows: data.Examples, pool: Sequence[Text], model: Pooling, other: int | None, config: Config
) -> _Untuned | None:
    groups = duplicate_groups(rows, config.data.duplicates)
    testable = sampling.distinct_sizes(rows, groups)[rows.labels[groups]] > 1
    testable &= rows.labels != other
    if testable.sum() < 2:
        return None
    dealt = sampling.deal_folds(rows, groups, _FOLDS, np.random.default_rng(config.seed))
    dealt[~testable] = -1

    encoder = pretrained_encoder(config.model)
    if not LEARNERS[config.learner].embeds:
        encoder = Pretrained(config.model.name, dtype=config.model.precision, pooling="mean")
    texts = [*rows.texts, *pool, *synthetic_outliers(rows.texts, model.tokenizer)]
    embedded = frozen_embedder(encoder, config.model.max_length)(texts).vectors
    vectors, outliers = np.split(embedded, [len(rows) + len(pool)])

    def margins_by(trained: Bool[np.ndarray, " row"]) -> list[Margins]:
        """Those of the rows, and those of the pool."""
        layer = scope_layer(vectors[: len(rows)][trained], rows.labels[trained], outliers, other)
        return np.split(Scope(layer, other).margins(vectors), [len(rows)])

    held_out = np.zeros(len(rows))
    for fold in np.unique(dealt[testable]):
        held_out[dealt == fold] = margins_by(dealt != fold)[0][dealt == fold]
    trained_on, unlabelled = margins_by(np.ones(len(rows), bool))
    return _Untuned(testable, held_out[testable], trained_on[testable], unlabelled)
