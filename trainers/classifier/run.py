"""Trains a classifier with augmentation: from a config to results.json."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from ... import data
from ...augment import Augmentation
from ...configs.schema import Config
from ..loop.evaluation import scores
from ..loop.state import DiskStore
from ..workdir import records
from .fingerprint import as_begun, describe_run, with_begun_precision
from .inputs import TrainingInputs
from .method import count_copies
from .report import beside_teacher, detailed_scores, suspect_labels
from .saved_model import open_model, save_model
from .validation import HeldOut, fit_validated, hold_out, without_training_rows

log = logging.getLogger(__name__)


def train_classifier(config: Config, workdir: Path, custom: Augmentation | None) -> dict[str, Any]:
    """The model is selected on dev, and only that one is scored on test."""
    config, validation = as_begun(config, workdir), config.validation
    config = dataclasses.replace(config, model=with_begun_precision(config.model, workdir))
    splits = data.load_splits(config.data, config.seed)
    splits = without_training_rows(splits) if validation.report else splits
    inputs = TrainingInputs(config, splits.train, custom)
    run = describe_run(splits, inputs)

    def score(held: HeldOut) -> dict[str, Any]:
        if validation.report:
            return detailed_scores(held)
        return scores(held.logits, held.rows.probabilities)

    def finish() -> dict[str, Any]:
        fit, held = fit_validated(inputs, splits.dev, DiskStore(workdir, run.record))
        records.write_json(workdir / "run.json", run.record)  # A learner need not use the store.
        save_model(workdir / "model", fit.model, config, splits.train)
        results = fit.progress.summary(len(splits.train), cut_rows=fit.cut_rows)
        if held:
            results["dev"] |= score(held)
        if test := hold_out(splits.test, fit.model, inputs) if splits.test else None:
            results["test"] = score(test)
        if validation.report and inputs.method.teacher:
            results |= beside_teacher(inputs, fit.model, test or held, workdir)
        if validation.report:
            results["suspect_labels"] = suspect_labels(inputs, None if splits.dev else held)
        results["train"] |= _weak_supervision(inputs)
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


def _weak_supervision(inputs: TrainingInputs) -> dict[str, Any]:
    """Which label names were used, and how many unlabelled rows."""
    rows = inputs.rows
    used: dict[str, Any] = {}
    if inputs.learner.embeds and any(rows.descriptions) and len(rows.texts[0]) == 1:
        used["label_names"] = [rows.classes[number] for number in inputs.names]
    return used | ({"unlabelled_rows": len(rows.unlabelled)} if rows.unlabelled else {})
