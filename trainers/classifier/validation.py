"""Predictions for rows that a classifier was not trained on, and its calibration by them."""

import dataclasses
import logging
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from ... import data
from ...data.files.provenance import originals, with_their_copies
from ...data.sampling import deal_folds, distinct_sizes
from ...errors import UserError
from ..loop.state import Store
from ..runtime.memory import release_memory
from .inputs import TrainingInputs
from .learner import Fit, Logits, find_learner

log = logging.getLogger(__name__)

_HOLD_OUT_ONE_IN = 3
_SPREAD = 1.0  # Of the prior on a temperature's logarithm, which a few rows cannot outweigh.


class HeldOut(NamedTuple):
    """Labelled rows, each with its logits from a classifier that never saw it."""

    rows: data.Examples
    logits: Logits

    def temperature(self) -> float:
        """The one under which the labels are likeliest (Guo et al. 2017), with a prior around 1."""

        def loss(logarithm: float) -> float:
            logs = scipy.special.log_softmax(self.logits / np.exp(logarithm), axis=1)
            return (logarithm / _SPREAD) ** 2 / 2 - np.sum(self.rows.probabilities * logs)

        return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-4, 4)).x))

    def tempered(self, temperature: float) -> "HeldOut":
        return HeldOut(self.rows, self.logits / temperature)


def fit_validated(
    inputs: TrainingInputs, dev: data.Examples | None, store: Store
) -> tuple[Fit, HeldOut | None]:
    """Fits the config's learner to all rows, and validates it as `config.validation` says."""
    settings = inputs.config.validation
    if dev and settings.folds:
        raise UserError(
            "config.validation.folds takes the place of dev rows. Give no dev file, and set "
            "--config.data.dev_fraction=0."
        )
    if (inputs.rows.unlabelled or inputs.config.data.label_names) and not inputs.learner.embeds:
        log.warning(
            f"The {inputs.config.learner_name} learner uses neither label names nor unlabelled "
            "rows. The frozen and the contrastive learner do."
        )
    held = cross_validate(inputs, settings.folds) if settings.folds else None
    fit = find_learner(inputs.config.learner_name).fit(inputs, dev, store)
    if dev and (settings.calibrate or settings.report):
        held = HeldOut(dev, fit.model.logits(dev.texts))
    if held and settings.calibrate:
        temperature = held.temperature()
        return fit._replace(model=fit.model.tempered(temperature)), held.tempered(temperature)
    return fit, held


def cross_validate(inputs: TrainingInputs, folds: int) -> HeldOut | None:
    """With one fold, a third of the rows is held out. A class's only row never is."""
    rows, learner = originals(inputs.rows), find_learner(inputs.config.learner_name)
    rng = np.random.default_rng(inputs.config.seed)
    dealt = deal_folds(rows, folds if folds > 1 else _HOLD_OUT_ONE_IN, rng)
    dealt[distinct_sizes(rows)[rows.labels] < 2] = folds
    if not len(scored := np.flatnonzero(dealt < folds)):
        log.warning("There are too few rows to hold any out, so the classifier is not scored.")
        return None
    logits = np.zeros((len(rows), len(rows.classes)), np.float32)
    for fold in np.unique(dealt[scored]):
        held, kept = np.flatnonzero(dealt == fold), rows.select(np.flatnonzero(dealt != fold))
        own = inputs.on(with_their_copies(kept, inputs.rows))
        model = learner.fit(own, None, Store(f"Fold {fold + 1} of {folds}")).model
        logits[held] = model.logits(rows.select(held).texts)
        del model
        if inputs.learner.updates:
            release_memory()
    return HeldOut(rows.select(scored), logits[scored])


def without_training_rows(splits: data.Splits) -> data.Splits:
    """Leaves out the dev and test rows whose texts are trained on."""
    known = set(splits.train.folded)

    def unseen(name: str, rows: data.Examples | None) -> data.Examples | None:
        if not rows:
            return None
        new = np.flatnonzero([text not in known for text in rows.folded])
        if not len(new):
            raise UserError(
                f"All {len(rows)} {name} rows are training rows too, so a score on them would "
                f"mean nothing. Give other {name} rows, or none."
            )
        if seen := len(rows) - len(new):
            log.warning(f"{seen} of {len(rows)} {name} rows are training rows too, and not scored.")
        return rows.select(new)

    dev, test = unseen("dev", splits.dev), unseen("test", splits.test)
    return dataclasses.replace(splits, dev=dev, test=test)
