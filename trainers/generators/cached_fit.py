"""Fits a model on labelled rows, as a stage that resumes and is done only once."""

import contextlib
import dataclasses
import logging
import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import optax

from ... import hosts
from ...configs.schema import TrainConfig
from ...data import Corpus
from ...errors import Damaged
from ...models.packing import lane_width
from ...storage import cache_dir, digest, lock, needing_room
from ..loop.loader import Loader, Rows
from ..loop.loop import Loop
from ..loop.objectives import Objective
from ..loop.optimiser import adamw
from ..loop.state import OnDisk, Progress
from ..loop.step import State, TrainStep
from ..runtime.devices import Devices
from ..runtime.memory import release_memory
from ..workdir import records
from ..workdir.checkpoints import Checkpoints
from .seq2seq_data import Seq2SeqData

log = logging.getLogger(__name__)

Model = TypeVar("Model")

_FEWEST_TO_HOLD_OUT = 100
_MOST_HELD_OUT = 256
_LABEL_SPEED = 20
"""Label vectors start from nothing, so they learn this much faster than pretrained weights."""


def fit_model(
    start: Callable[[], Model],
    abstract: Model,
    corpus: Corpus | Seq2SeqData,
    objective: Objective,
    settings: TrainConfig,
    seed: int,
    identity: Mapping[str, Any],
    title: str,
) -> Model:
    """Trains `start()` on `corpus`, or reads the result from the cache.

    A tenth of the rows is held out, and the weights with the lowest loss on it are returned.
    `abstract` is the model without its weights.
    `identity` must differ whenever the starting model or the corpus does.
    """
    description = {**identity, "train": dataclasses.asdict(settings), "seed": seed}
    workdir = cache_dir("generators") / f"v{records.FORMAT}-{digest(description)}"

    def fitted() -> Model:
        if record := records.read_json(workdir / "generator.json"):
            log.info(f"{title}: done before, in {workdir}.")
        else:
            progress = _train(start, corpus, objective, settings, seed, title, workdir)
            record = {**description, "best_step": progress.best_step, **vars(progress)}
            records.write_json(workdir / "generator.json", record)
            hosts.on_first(shutil.rmtree)(workdir / "checkpoints")
            release_memory()
        return Checkpoints(workdir / "best").restore(record["best_step"], abstract)

    with hosts.entered_on_first(_locked(workdir)), needing_room(workdir):
        try:
            return fitted()
        except Damaged:
            log.warning(f"The generator in {workdir} is damaged, and will be fitted again.")
        hosts.on_first((workdir / "generator.json").unlink)(missing_ok=True)
        for name in ("checkpoints", "best"):
            Checkpoints(workdir / name).keep()
        return fitted()


def _train(
    start: Callable[[], Model],
    corpus: Corpus | Seq2SeqData,
    objective: Objective,
    settings: TrainConfig,
    seed: int,
    title: str,
    workdir: Path,
) -> Progress:
    if isinstance(corpus, Corpus):  # As wide as its lanes, so that other samples share programs.
        corpus = dataclasses.replace(corpus, width=lane_width(corpus.narrowed().width))
    train, held = _hold_out(corpus, seed)
    epoch = len(train) / settings.batch_size
    steps = settings.updates(len(train))
    optimiser = optax.chain(adamw(settings, steps), _faster_labels())
    train_step = TrainStep(objective, optimiser, Devices.dividing(settings.batch_size), seed=seed)
    # The same masks at every evaluation, so that losses can be compared.
    batches = range(math.ceil(len(held) / settings.batch_size))
    dev = list(train_step.prepare(Loader(held, settings.batch_size, seed), batches))

    def begin() -> State:
        model = start()  # This may itself be a stage of fitting.
        log.info(f"{title}: up to {steps} updates on {len(train)} rows, in {workdir}.")
        if held is train:
            log.info("They are too few to hold any out, so its dev loss is that on the same rows.")
        return State(model, optimiser.init(model))

    def evaluate(model: Model) -> dict[str, float]:
        return {"loss": float(np.mean([train_step.measure(model, packed) for packed in dev]))}

    loop = Loop(
        store=OnDisk(workdir, settings.checkpoint_every),
        train_step=train_step,
        loader=Loader(train, settings.batch_size, seed),
        evaluate=evaluate,
        steps=steps,
        eval_every=steps if held is train else max(math.ceil(epoch), 10),
        patience=settings.patience,
        title=title,
        section="generator",
    )
    return loop.run(begin)[1]


@contextlib.contextmanager
def _locked(workdir: Path) -> Iterator[None]:
    """Two runs that need one model share it: the second waits for the first."""
    workdir.mkdir(exist_ok=True)
    busy = f"Waiting for another process, which is fitting {workdir}."
    with lock(workdir / ".lock", busy, wait=True):
        yield


def _hold_out(corpus: Corpus | Seq2SeqData, seed: int) -> tuple[Rows, Rows]:
    """Of few rows none can be spared, so nothing is selected: the last weights are kept."""
    if len(corpus) < _FEWEST_TO_HOLD_OUT:
        return corpus, corpus
    order = np.random.default_rng(seed).permutation(len(corpus))
    held, rest = np.split(order, [min(len(corpus) // 10, _MOST_HELD_OUT)])
    return corpus.select(rest), corpus.select(held)


def _faster_labels() -> optax.GradientTransformation:
    def scale(path: jax.tree_util.KeyPath, update: jax.Array) -> jax.Array:
        return update * _LABEL_SPEED if "label_vectors" in jax.tree_util.keystr(path) else update

    return optax.stateless(lambda updates, _: jax.tree.map_with_path(scale, updates))
