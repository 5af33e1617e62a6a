"""Trains a classifier with augmentation: from a config to results.json."""

import logging
from pathlib import Path
from typing import Any

from ... import data
from ...augment import Augmentation
from ...configs.schema import Config
from ..loop.evaluation import scores
from ..loop.state import DiskStore
from ..workdir import records
from .fingerprint import describe_run
from .inputs import TrainingInputs, count_copies
from .learner import find_learner
from .saved_model import open_model, save_model

log = logging.getLogger(__name__)


def train_classifier(config: Config, workdir: Path, custom: Augmentation | None) -> dict[str, Any]:
    """The model is selected on dev, and only that one is scored on test."""
    splits = data.load_splits(config.data, config.seed)
    inputs = TrainingInputs(config, splits.train, custom)
    run = describe_run(splits, inputs)

    def finish() -> dict[str, Any]:
        learner, store = find_learner(config.learner_name), DiskStore(workdir, run.record)
        fit = learner.fit(inputs, splits.dev, store)
        records.write_json(workdir / "run.json", run.record)  # A learner need not use the store.
        save_model(workdir / "model", fit.model, config, splits.train)
        results = fit.progress.summary(len(splits.train), cut_rows=fit.cut_rows)
        if test := splits.test:
            results["test"] = scores(fit.model.logits(test.texts), test.probabilities)
        if synthetic := fit.progress.counts.get("synthetic_rows"):
            unchanged = f"{fit.progress.counts['unchanged_rows']} of {synthetic} synthetic rows"
            log.info(f"{unchanged} were unchanged, and so not trained on.")
        return results | {
            "seconds": {"preparing": fit.preparing, "training": fit.progress.seconds},
            "copies": count_copies(inputs.copies),
            "devices": str(fit.devices),
            "classes": run.record["classes"],
        }

    def check_model() -> None:
        if (workdir / "model").exists():  # Its user may have moved it away.
            open_model(workdir / "model")

    return records.run_once(workdir, run, finish, check_model, checkpointed=inputs.learner.updates)
