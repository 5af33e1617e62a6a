"""The learner `finetune`: trains all weights of a pretrained encoder, or of a CNN or an LSTM."""

import dataclasses
import itertools
import json
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.tree_util import Partial
from jaxtyping import Float

from ... import data
from ...augment import Teacher
from ...configs.schema import Config, ConsistencyConfig, ModelConfig
from ...data.examples import Schema, Text
from ...data.files.provenance import originals
from ...data.vocabulary import WordTokenizer
from ...models import load_classifier
from ...models.encoders.load import Pretrained
from ...models.encoders.save import save_classifier
from ...models.hf.weights import read_tensors, write_tensors
from ...models.layers.abstract import abstract_network
from ...models.tasks import Logits
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from ..evaluation.calibration import Calibration
from ..loop.consistency import ConsistencyLoss
from ..loop.evaluation import Evaluator, encode_for_inference, warn_of_cuts
from ..loop.flat import flat
from ..loop.loader import SemiSupervisedLoader
from ..loop.loop import Loop
from ..loop.objectives import Objective
from ..loop.state import Store
from ..loop.step import on_host
from ..offline.diff import shortened
from ..runtime.devices import Devices
from ..workdir.checkpoints import by_path
from .base import (
    Fit,
    TrainingData,
    chunked_logits,
    is_large,
    pretrained_encoder,
    prior_logits,
    rows_in_an_epoch,
)
from .logistic import Regression
from .private_words import without_private_words

log = logging.getLogger(__name__)

_FEW_STEPS = 50
_MULTI_LABEL_STEPS, _STUDENT_STEPS = 300, 400
_NARROW = 256  # A student that is no wider takes a higher learning rate.
_WEIGHTS = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class FineTuned:
    """An encoder is saved as a Hugging Face classifier, with the files of `config.name`."""

    network: Any
    tokenizer: data.Tokenizer
    schema: Schema
    config: ModelConfig

    @property
    def head(self) -> Regression:
        output = self.network.output
        return Regression(*jax.device_get((output.kernel[...], output.bias[...])))

    def logits(self, rows: Sequence[Text]) -> Logits:
        return self._outputs(self.network, np.asarray, rows)

    def vectors(self, rows: Sequence[Text]) -> Float[np.ndarray, "row hidden"]:
        return self.through(np.asarray, rows)

    def through(self, layer: Callable[[np.ndarray], Logits], rows: Sequence[Text]) -> Logits:
        network = nnx.clone(self.network)
        network.output = nnx.data(Partial(nnx.identity))
        return self._outputs(network, layer, rows)

    def _outputs(
        self, network: Any, layer: Callable[[np.ndarray], Logits], rows: Sequence[Text]
    ) -> Logits:
        devices, limit = Devices(), self.config.max_length
        network, evaluator = devices.replicate(network), Evaluator(devices)

        def compute(chunk: Sequence[Text]) -> tuple[Logits, int]:
            corpus = encode_for_inference(chunk, self.tokenizer, limit)
            return layer(evaluator.logits(network, corpus)), sum(row.cut for row in corpus.rows)

        return chunked_logits(compute, rows, limit)

    def calibrated(self, calibration: Calibration) -> "FineTuned":
        network = nnx.clone(self.network)
        output = network.output
        output.kernel = nnx.Param(output.kernel[...] / calibration.temperature)
        output.bias = nnx.Param(calibration.scaled(output.bias[...]))
        schema = calibration.recorded_in(self.schema)
        return dataclasses.replace(self, network=network, schema=schema)

    def on_tokens(self) -> Teacher:
        return Teacher(self.network, self.tokenizer, max_length=self.config.max_length)

    def save(self, folder: Path) -> Mapping[str, Any]:
        name, limit = self.config.name, self.config.max_length
        if name not in WORD_CLASSIFIERS:
            classes, several = self.schema.classes, self.schema.multi_label
            save_classifier(folder, self.network, Pretrained(name), classes, limit, several)
            return {}
        write_tensors(folder / _WEIGHTS, by_path(jax.device_get(self.network)))
        if isinstance(self.tokenizer, WordTokenizer):
            return {"network": name, "words": self.tokenizer.written}
        self.tokenizer.backend.save(str(folder / "tokenizer.json"))
        (folder / "config.json").write_text(json.dumps({"model_type": name}))
        return {"network": name}


def load(folder: Path, schema: Schema, record: Mapping[str, Any]) -> FineTuned:
    config = ModelConfig(name=record.get("network", str(folder)), max_length=record["max_length"])
    words, classes = record.get("words"), schema.classes
    tokenizer = WordTokenizer.of(words) if words else data.load_tokenizer(str(folder))
    if not (kind := WORD_CLASSIFIERS.get(config.name)):
        classifier = load_classifier(config.name, dtype=record["dtype"])
        return FineTuned(classifier, tokenizer, schema, config)
    abstract = abstract_network(lambda rngs: kind(len(tokenizer), len(classes), 0.0, rngs))
    weights = jax.device_put(read_tensors(folder / _WEIGHTS, list(by_path(abstract))))
    network = jax.tree.unflatten(jax.tree.structure(abstract), weights)
    return FineTuned(network, tokenizer, schema, config)


def defaults(config: Config, rows: data.Examples) -> dict[str, Any]:
    """Enough updates for a model to fit its rows, however few they are.

    A student gets more, since each of its updates brings rows with new labels.
    """
    name, count = config.model.name, rows_in_an_epoch(config, rows)
    size = 8 if count < 256 else 16 if count < 2048 else 32
    if name in WORD_CLASSIFIERS:
        steps, rate = max(300, math.ceil(10 * count / size)), 1e-3
    else:
        epoch = count / size
        steps = math.ceil(max(100, min(6 * epoch, 300), 3 * epoch))
        rate = 5e-5 if is_large(name) else 2e-4
    if rows.schema.multi_label:  # A row says less about each of several labels.
        steps = max(steps, _MULTI_LABEL_STEPS)
    if config.augment.has_teacher:
        size = max(16, size)
        steps = max(_STUDENT_STEPS, math.ceil(6 * count / size))
        if name not in WORD_CLASSIFIERS and Pretrained(name).arch.hidden <= _NARROW:
            rate = 5e-4
    return {"train.batch_size": size, "train.steps": steps, "train.learning_rate": rate}


def fit(training: TrainingData, dev: data.Examples | None, config: Config, store: Store) -> Fit:
    began, rows, loader = time.monotonic(), training.rows, training.loader
    assert loader is not None
    task = training.task
    corpus, settings = loader.corpus, config.train
    limit = config.model.max_length
    held = encode_for_inference(dev.texts, corpus.tokenizer, limit) if dev else None
    if held:
        warn_of_cuts("dev", [row.cut for row in held.rows], limit)
    else:  # One evaluation, at the end, so that the last weights are the best.
        settings = dataclasses.replace(settings, eval_every=settings.updates(loader.rows))

    loop = Loop(
        _objective(training, config.consistency),
        loader,
        settings,
        config.seed,
        hooks=training.hooks,
    )
    evaluator = Evaluator(loop.devices)

    def new_network() -> Any:
        network = _new_network(config.model, len(rows.classes), corpus.tokenizer, config.seed)
        if rows.schema.multi_label and not config.model.keep_head:
            # From 0, most of a short run would go on learning that labels are rare.
            network.output.bias = nnx.Param(jnp.asarray(prior_logits(rows)))
        return network

    def evaluate(network: Any) -> dict[str, float]:
        if not (dev and held):
            return {}
        return task.metrics(evaluator.logits(network, held), dev.probabilities)

    if settings.steps is None and loop.steps < _FEW_STEPS:
        log.warning(
            f"With {loader.rows} rows this config makes only {loop.steps} updates, too few to "
            "learn much. Consider --config.train.steps=200."
        )
    if store.workdir and not store.finished():  # A run with no workdir is one of many.
        if config.augment.show:
            _show(loop, new_network, rows.classes, config.augment.show)
        log.info(
            f"{config.model.name}: {loop.steps} updates on {loader.rows} rows, on {loop.devices}."
        )
    preparing = time.monotonic() - began
    network, progress = loop.run(new_network, evaluate, store, task.main_metric)
    tokenizer = corpus.tokenizer
    if isinstance(tokenizer, WordTokenizer):
        own = [*originals(rows).texts, *rows.unlabelled]
        network, tokenizer = without_private_words(network, tokenizer, own)
    model = FineTuned(network, tokenizer, rows.schema, config.model)
    cut = sum(row.cut for row in corpus.rows[: loader.rows])
    return Fit(model, progress, loop.devices, cut, preparing)


def _objective(training: TrainingData, config: ConsistencyConfig) -> Objective:
    rows, supervised = training.rows, training.classification_loss()
    if not isinstance(training.loader, SemiSupervisedLoader):
        return supervised
    ends, shares = np.cumsum([len(rows), len(rows.unlabelled)]), rows.probabilities.mean(axis=0)
    return ConsistencyLoss(supervised, ends, shares, config.threshold, config.weight)


def _new_network(model: ModelConfig, classes: int, tokenizer: data.Tokenizer, seed: int) -> Any:
    if model.name not in WORD_CLASSIFIERS:
        return pretrained_encoder(model).classifier(None if model.keep_head else classes, seed)
    rate = 0.4 if model.dropout is None else model.dropout
    network = WORD_CLASSIFIERS[model.name](len(tokenizer), classes, rate, nnx.Rngs(seed))
    if isinstance(tokenizer, WordTokenizer):  # Methods that bring other words start alike.
        network.draw_by_spelling(jax.random.key(seed), tokenizer.written)
    return network


def _show(loop: Loop, network: Callable[[], Any], classes: tuple[str, ...], count: int) -> None:
    """Prints some of the rows that the first step changes, as it will see them."""
    step = loop.train_step
    (packed,) = step.prepare(loop.loader, [0], lambda: flat(loop.devices.replicate(network())))
    batch, corpus = on_host(packed.rows.batch), loop.loader.corpus
    texts = data.render(corpus, batch)

    def line(row: str | tuple[str, ...], label: np.ndarray) -> str:
        text = " ".join((row if isinstance(row, str) else " | ".join(row)).split())
        shares = ", ".join(f"{classes[i]} {label[i]:.2f}" for i in np.flatnonzero(label >= 0.005))
        return f"{shortened(text, 300)}  [{shares}]"

    sources = [line(corpus.texts[row], corpus.labels[row]) for row in batch.row]
    every = zip(sources, map(line, texts, batch.labels), strict=True)
    pairs = itertools.compress(every, batch.row < loop.loader.rows)  # Others have no label yet.
    for original, augmented in [pair for pair in pairs if pair[0] != pair[1]][:count]:
        log.info(f"  original:  {original}\n  augmented: {augmented}\n")
