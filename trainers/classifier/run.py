"""Trains a classifier with augmentation: from a config to results.json."""

import functools
import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from ... import data
from ...augment import Augmentation
from ...configs.schema import Config, ModelConfig
from ...errors import UserError
from ...models.encoders.bert import Encoder
from ...models.encoders.load import Pretrained
from ...models.hf.hub import read_config
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from ..loop.evaluation import Evaluator, scores
from ..loop.loader import Loader
from ..loop.loop import Loop
from ..loop.objectives import ClassificationLoss
from ..loop.optimiser import adamw
from ..loop.state import OnDisk, Progress
from ..loop.step import State, TrainStep, on_host
from ..runtime.devices import Devices
from ..workdir import records
from .embedding import Embedder
from .fingerprint import defaults, describe_run, harmless_keys
from .inputs import TrainingInputs, encode
from .linear_probe import fit_frozen
from .saved_model import SavedModel, save_model

log = logging.getLogger(__name__)

_FEW_STEPS = 50


def train_classifier(config: Config, workdir: Path, custom: Augmentation | None) -> dict[str, Any]:
    """Trains on all devices. Weights are selected on dev, and only those are scored on test."""
    devices, splits = Devices(), data.load_splits(config.data, config.seed)
    check_model(config.model, splits.train.classes)
    inputs = TrainingInputs(config, splits.train, custom)
    run = describe_run(config, splits, inputs)

    def finish() -> dict[str, Any]:
        train = _regress if config.model.frozen else _fine_tune
        return {
            **train(config, workdir, splits, inputs, devices, run),
            "copies": inputs.copies,
            "devices": str(devices),
            "classes": run["classes"],
            "config": run["config"],
            "versions": records.versions(),
        }

    return records.run_once(workdir, run, finish, harmless_keys(config, inputs), defaults(config))


def check_model(model: ModelConfig, classes: Sequence[str]) -> None:
    name = model.name
    limit = math.inf if name in WORD_CLASSIFIERS else Pretrained(name).arch.max_length
    if model.max_length > limit:  # JAX would not raise on a position past its table.
        raise UserError(
            f"{name} reads at most {limit} tokens. "
            f"Lower --config.model.max_length from {model.max_length}."
        )
    if model.keep_head:
        labels = read_config(name).get("id2label", {})
        if (theirs := [labels[key] for key in sorted(labels, key=int)]) != [*classes]:
            raise UserError(
                f"The head of {name} cannot be kept: its labels are {theirs}, and the data's are "
                f"{[*classes]}."
            )


def new_classifier(
    config: Config, pieces: int, classes: int, load: Callable[..., Encoder] = Pretrained.encoder
) -> Any:
    """The weights that a run starts from. `load` may give an encoder that its caller keeps."""
    model = config.model
    if model.name in WORD_CLASSIFIERS:
        rate = 0.4 if model.dropout is None else model.dropout
        return WORD_CLASSIFIERS[model.name](pieces, classes, rate, nnx.Rngs(config.seed))
    base = Pretrained(model.name, model.dropout, model.precision)
    return base.classifier(None if model.keep_head else classes, config.seed, load(base))


def _regress(
    config: Config,
    workdir: Path,
    splits: data.Splits,
    inputs: TrainingInputs,
    devices: Devices,
    run: dict[str, Any],
) -> dict[str, Any]:
    began, rows = time.monotonic(), splits.train
    log.info(f"{config.model.name}, frozen: a regression on {len(rows)} rows, on {devices}.")
    embed = Embedder(config.model, Evaluator(devices))
    regression, progress, _ = fit_frozen(inputs, splits.dev, embed)
    records.write_json(workdir / "run.json", run)
    shape = len(rows.texts[0]), config.model.max_length
    saved = SavedModel(embed.model, embed.tokenizer, rows.classes, *shape, regression)
    save_model(workdir / "model", saved, config.model)
    seconds, test = {"preparing": 0.0, "training": time.monotonic() - began}, splits.test
    tested = test and scores(regression(embed(test.texts).vectors), test.probabilities)
    return _outcome(progress, tested, len(rows), int(embed(rows.texts).cut.sum()), seconds)


def _fine_tune(
    config: Config,
    workdir: Path,
    splits: data.Splits,
    inputs: TrainingInputs,
    devices: Devices,
    run: dict[str, Any],
) -> dict[str, Any]:
    began, settings = time.monotonic(), config.train
    augmentation, loader = inputs.prepare()
    corpus, classes = loader.corpus, splits.train.classes

    def held_out(name: str, rows: data.Examples) -> data.Corpus:
        return encode(config, name, rows.texts, rows.probabilities, corpus.tokenizer)

    dev = held_out("dev", splits.dev)
    steps = settings.updates(loader.rows)
    if settings.steps is None and steps < _FEW_STEPS:
        log.warning(
            f"With {loader.rows} rows this config makes only {steps} updates, too few to learn "
            "much. Consider --config.train.steps=200."
        )
    optimiser = adamw(settings, steps)
    objective = ClassificationLoss(augmentation, config.augment.gamma)
    train_step = TrainStep(
        objective, optimiser, devices, accumulation=settings.accumulation, seed=config.seed
    )
    evaluate = Evaluator(devices)
    new_model = functools.partial(new_classifier, config, len(corpus.tokenizer), len(classes))

    def start() -> State:
        model = new_model()
        # Recorded only now, so that a run that could not begin does not tie up its workdir.
        records.write_json(workdir / "run.json", run)
        return State(model, optimiser.init(model))

    if config.augment.show:
        _show(
            train_step, loader, lambda: devices.replicate(new_model()), classes, config.augment.show
        )
    log.info(f"{config.model.name}: {steps} updates on {loader.rows} rows, on {devices}.")
    prepared = time.monotonic() - began
    model, progress = Loop(
        store=OnDisk(workdir, settings.checkpoint_every),
        train_step=train_step,
        loader=loader,
        evaluate=lambda model: evaluate(model, dev),
        steps=steps,
        eval_every=settings.evaluation_interval(loader.rows),
        patience=settings.patience,
    ).run(start)
    saved = SavedModel(
        model, corpus.tokenizer, classes, len(corpus.texts[0]), config.model.max_length
    )
    save_model(workdir / "model", saved, config.model)

    tested = splits.test and evaluate(model, held_out("test", splits.test))
    cut = sum(row.cut for row in corpus.rows[: loader.rows])
    seconds = {"preparing": prepared, "training": progress.seconds}
    return _outcome(progress, tested, loader.rows, cut, seconds)


def _outcome(
    progress: Progress, test: Any, rows: int, cut: int, seconds: dict[str, float]
) -> dict[str, Any]:
    if synthetic := progress.counts["synthetic_rows"]:
        unchanged = progress.counts["unchanged_rows"]
        log.info(
            f"{unchanged} of {synthetic} synthetic rows were unchanged, and so not trained on."
        )
    return {
        "steps": progress.step,
        "best_step": progress.best_step,
        "dev": {name: value for name, value in progress.best.items() if name != "step"},
        **({"test": test} if test else {}),
        "history": progress.history,
        "train": {"rows": rows, "cut_rows": cut, **progress.counts},
        "seconds": seconds,
    }


def _show(
    train_step: TrainStep,
    loader: Loader,
    model: Callable[[], Any],
    classes: tuple[str, ...],
    count: int,
) -> None:
    """Prints some of the rows that the first step changes, as it will see them."""
    (packed,) = train_step.prepare(loader, [0], model)
    batch = on_host(packed.rows.batch)
    texts = data.render(loader.corpus, batch)

    def line(row: str | tuple[str, ...], label: np.ndarray) -> str:
        text = " ".join((row if isinstance(row, str) else " | ".join(row)).split())
        shares = ", ".join(f"{classes[i]} {label[i]:.2f}" for i in np.flatnonzero(label))
        return f"{text[:300]}{'…' * (len(text) > 300)}  [{shares}]"

    originals = [line(loader.corpus.texts[row], loader.corpus.labels[row]) for row in batch.row]
    pairs = zip(originals, map(line, texts, batch.labels), strict=True)
    for original, augmented in [pair for pair in pairs if pair[0] != pair[1]][:count]:
        log.info(f"  original:  {original}\n  augmented: {augmented}\n")
