"""Runs any kind of config."""

import logging
from pathlib import Path
from typing import Any

from ... import augment, data, hosts
from ...augment import Augmentation, registry
from ...configs.learners import LEARNERS
from ...configs.overrides import override, refuse_update_settings
from ...configs.schema import Config, Experiment, ParserTrainingConfig, ScanConfig, TrainConfig
from ...data.examples import NO_CLASSES
from ...errors import UserError
from ..defaults import check_label_names
from ..evaluation.scored_rows import without_scored_texts, without_training_rows
from ..fingerprint import describe_run, with_pinned
from ..fit import check
from ..generators.budget import request_budget
from ..learners.saved_model import open_model
from ..loop.hooks import Callback, Hooks, Metrics, Optimiser
from ..loop.state import DiskStore
from ..parser import train_parser
from ..runtime.devices import Devices
from ..scan import train_scan
from ..workdir import gcs, records
from .overwrite import finish_replacing, replace_run
from .results import train_and_score

log = logging.getLogger(__name__)


def train(
    config: Experiment,
    workdir: str | Path,
    *,
    augmentation: Augmentation | None = None,
    optimiser: Optimiser | None = None,
    metrics: Metrics | None = None,
    metric: str | None = None,
    callback: Callback | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Runs an experiment, or resumes it, and returns what results.json in `workdir` holds.

    A run that has finished is not repeated, and a workdir that holds another run is refused. The
    code and the numbers of your augmentation, optimiser and metrics are part of what it compares.
    After `jax.distributed.initialize`, every process must make the same call.

    Args:
        workdir: A local folder, or `gs://BUCKET/FOLDER`.
        augmentation: Your own, for a config whose method is "none". It is applied as it is, so
            wrap it in `with_originals` to add rows.
        optimiser: Any of optax's, or a function from the number of updates to one. It takes the
            place of AdamW, with its schedule and its clipping.
        metrics: More scores for dev and test, by name. Each is a function of the true and the
            predicted class numbers, as scikit-learn's are.
        metric: The one that chooses the best model. It sets `config.validation.metric`.
        callback: Is called with each line of the log: {"step": 8, "train/loss": 0.69, ...}.
        overwrite: If the workdir holds another classifier's run, replace that once this one has
            finished. Your own files there stay.
    """
    hooks = Hooks.of(optimiser, metrics, callback)
    if not isinstance(config, Config):
        if any((augmentation, optimiser, metrics, metric, callback, overwrite)):
            raise UserError("Only a classifier's config takes arguments beside the workdir.")
        return _run(config, workdir, hooks)
    if overwrite and not _can_overwrite(workdir):
        raise UserError("--overwrite takes a local workdir and one host. Use another --workdir.")
    if metric:
        config = override(config, {"validation.metric": metric})
    if augmentation is None:
        return _run(config, workdir, hooks, overwrite)
    if config.augment.method != "none":
        raise UserError('A config that is given an augmentation must have the method "none".')
    with registry.naming(augment.chain(augmentation), adds=False) as name:
        return _run(override(config, {"augment.method": name}), workdir, hooks, overwrite)


def _can_overwrite(workdir: str | Path) -> bool:
    return hosts.count() == 1 and not gcs.address(workdir)


def _run(
    config: Experiment, workdir: str | Path, hooks: Hooks, overwrite: bool = False
) -> dict[str, Any]:
    with hosts.together():
        if isinstance(config, ParserTrainingConfig):
            if hosts.count() > 1 or gcs.address(workdir):
                raise UserError("The parser is trained on one host, in a local workdir.")
            return train_parser(config, Path(workdir).expanduser())
        if isinstance(config, ScanConfig) or LEARNERS[config.learner].updates:
            # One host may leave some devices idle, but those of a pod cost too much for that.
            config.train.check_devices(len(Devices()) if hosts.count() > 1 else 1)
        with gcs.working_copy(workdir) as local:
            if isinstance(config, ScanConfig):
                return train_scan(config, local)
            return _train_classifier(config, local, hooks, overwrite, _can_overwrite(workdir))


@request_budget()
def _train_classifier(
    config: Config, workdir: Path, hooks: Hooks, overwrite: bool, replaceable: bool
) -> dict[str, Any]:
    updates = LEARNERS[config.learner].updates
    if not updates:
        changed = (
            name
            for name, value in vars(config.train).items()
            if value != getattr(TrainConfig, name)
        )
        refuse_update_settings(config.learner, [f"train.{name}" for name in changed])
    if config.data.label_names:
        check_label_names(config, config.data.label_names)
    if replaceable:
        finish_replacing(workdir)
    stored = None if overwrite else records.read_json(workdir / "run.json")
    if stored and stored["format"] < records.FORMAT:
        log.info(
            f"The run in {workdir} is of an earlier release, and keeps the defaults that it began "
            "with. For the present ones, use another workdir."
        )
    config = with_pinned(config, stored)
    splits = data.load_splits(config.data, config.seed)
    schema = splits.train.schema
    if schema.entity_types and schema.classes != NO_CLASSES and not LEARNERS[config.learner].tags:
        log.warning(f"The {config.learner} learner learns the rows' labels, but no entities.")
        config = override(config, {"data.entities": False})
        splits = data.load_splits(config.data, config.seed)
    if config.validation.report:
        splits = without_training_rows(splits, config.data.duplicates)
    elif config.data.duplicates == "near":
        splits = without_scored_texts(splits, config.data.duplicates)
    chain = check(config, splits.train, hooks)
    run = describe_run(splits, chain)._replace(replaceable=replaceable)

    def run_in(folder: Path) -> dict[str, Any]:
        return records.run_once(
            folder,
            run,
            lambda: train_and_score(splits, chain, folder, DiskStore(folder, run.record)),
            lambda: _check_model(folder),
            checkpointed=updates,
        )

    if overwrite and records.changes(workdir, run):
        return replace_run(workdir, run, run_in)
    return run_in(workdir)


def _check_model(workdir: Path) -> None:
    if not (folder := workdir / "model").exists():  # Its user may have moved it away.
        return
    found = open_model(folder).checksum
    if found != (records.read_results(workdir) or {}).get("model_checksum", found):
        raise UserError(
            f"{folder} is not the model that this run trained and scored. Move it away, or use "
            "another --workdir."
        )
