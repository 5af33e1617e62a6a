"""Fits a model on labelled rows, as a stage that resumes and is done only once."""

import contextlib
import dataclasses
import functools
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
from ...configs.schema import TrainConfig, for_cache_key
from ...data import Corpus
from ...errors import Damaged
from ...models.packing import lane_width
from ...storage import cache_dir, digest, lock, needing_room
from ..loop.loader import Loader, Rows
from ..loop.loop import Loop
from ..loop.objectives import Objective
from ..loop.optimiser import adamw
from ..loop.state import DiskStore, Progress
from ..runtime.memory import release_memory
from ..workdir import records
from .seq2seq_data import Seq2SeqData

log = logging.getLogger(__name__)

Model = TypeVar("Model")

_FEWEST_TO_HOLD_OUT = 100
_MOST_HELD_OUT = 256
_LABEL_SPEED = 20
"""Label vectors start from nothing, so they learn this much faster than pretrained weights."""


class CacheStore(DiskStore):
    """A fit in the cache folder. Once it finishes, generator.json and its best weights are left."""

    section = "generator"

    def __init__(self, workdir: Path, description: Mapping[str, Any], title: str) -> None:
        super().__init__(workdir, description["train"]["checkpoint_every"])
        self.title, self._description = title, description

    def finished(self) -> Progress | None:
        record = records.read_json(self.workdir / "generator.json")
        return Progress(record["step"], record["history"]) if record else None

    def finish(self, progress: Progress) -> None:
        super().finish(progress)
        record = {**self._description, "best_step": progress.best_step, **vars(progress)}
        records.write_json(self.workdir / "generator.json", record)
        hosts.on_first(shutil.rmtree)(self.workdir / "checkpoints")

    def clear(self) -> None:
        hosts.on_first((self.workdir / "generator.json").unlink)(missing_ok=True)
        self._latest.keep()
        self._best.keep()


def cached_fit(
    fit: Callable[[CacheStore], Model],
    settings: TrainConfig,
    seed: int,
    identity: Mapping[str, Any],
    title: str,
) -> Model:
    """Calls `fit` with its store in the cache folder, and again if that turns out to be damaged.

    `identity` must differ whenever the starting model or the rows do.
    """
    description = {**identity, "train": for_cache_key(settings), "seed": seed}
    workdir = cache_dir("generators") / f"v{records.FORMAT}-{digest(description)}"
    with hosts.entered_on_first(_locked(workdir)), needing_room(workdir):
        store = CacheStore(workdir, description, title)
        try:
            log.info(f"{title}: {'done before, in' if store.finished() else 'in'} {workdir}.")
            return fit(store)
        except Damaged:
            log.warning(f"The generator in {workdir} is damaged, and will be fitted again.")
        store.clear()
        return fit(store)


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
    """Trains the language model `start()` on `corpus`, or reads the result from the cache.

    A tenth of the rows is held out, and the weights with the lowest loss on it are returned.
    `abstract` is the model without its weights.
    """

    def fit(store: CacheStore) -> Model:
        progress = store.finished() or _train(start, corpus, objective, settings, seed, store)
        release_memory()
        return store.best(progress, abstract)

    return cached_fit(fit, settings, seed, identity, title)


def _train(
    start: Callable[[], Model],
    corpus: Corpus | Seq2SeqData,
    objective: Objective,
    settings: TrainConfig,
    seed: int,
    store: CacheStore,
) -> Progress:
    if isinstance(corpus, Corpus):  # As wide as its lanes, so that other samples share programs.
        corpus = dataclasses.replace(corpus, width=lane_width(corpus.narrowed().width))
    (train, held), size = _hold_out(corpus, seed), settings.batch_size
    every = settings.updates(len(train)) if held is train else max(math.ceil(len(train) / size), 10)
    settings = dataclasses.replace(settings, eval_every=every)
    loop = Loop(objective, Loader(train, size, seed), settings, seed, _optimiser)
    # The same masks at every evaluation, so that losses can be compared.
    dev = list(
        loop.train_step.prepare(Loader(held, size, seed), range(math.ceil(len(held) / size)))
    )

    def new_model() -> Model:
        model = start()  # This may itself be a stage of fitting.
        log.info(f"{store.title}: up to {loop.steps} updates on {len(train)} rows.")
        if held is train:
            log.info("They are too few to hold any out, so its dev loss is that on the same rows.")
        return model

    def evaluate(model: Model) -> dict[str, float]:
        return {"loss": float(np.mean([loop.train_step.measure(model, packed) for packed in dev]))}

    return loop.run(new_model, evaluate, store)[1]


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


@functools.lru_cache  # As `adamw` is, so that equal fits share a compiled update.
def _optimiser(settings: TrainConfig, steps: int) -> optax.GradientTransformation:
    def scale(path: jax.tree_util.KeyPath, update: jax.Array) -> jax.Array:
        return update * _LABEL_SPEED if "label_vectors" in jax.tree_util.keystr(path) else update

    faster_labels = optax.stateless(lambda updates, _: jax.tree.map_with_path(scale, updates))
    return optax.chain(adamw(settings, steps), faster_labels)
