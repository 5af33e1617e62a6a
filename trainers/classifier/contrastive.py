"""The learner `contrastive`: tunes a sentence encoder, and then fits a regression on its vectors.

These are the two stages of SetFit (Tunstall et al. 2022). SetFit draws pairs of rows, and encodes
both sides of each. Here a batch is encoded once, and the loss reads all of its pairs.
"""

import dataclasses
import functools
import logging
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ... import data
from ...augment import Batch
from ...configs.schema import TrainConfig
from ...errors import UserError
from ...models import Layout
from ...models.encoders.sentence import SentenceEncoder, join_pairs, unit_length
from ..loop.loader import GroupedLoader
from ..loop.loop import Loop
from ..loop.objectives import Objective, Prepared
from ..loop.state import Store
from ..runtime.devices import AXIS
from .embedding import Embedder
from .inputs import TrainingInputs
from .learner import Fit
from .linear_probe import fit_probe
from .linear_probe import load as load

log = logging.getLogger(__name__)

_TEMPERATURE = 0.1
_C = 100.0
_GROUP = 4  # Rows of one class that come together in a batch.


class WeightedTexts(NamedTuple):
    """Each text of a pair is a row of its own in `batch`, with the pair's label and weight."""

    batch: Batch
    weights: Float[Array | np.ndarray, " text"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ContrastiveLoss(Objective):
    """The supervised contrastive loss (Khosla et al. 2020), over the rows of all devices.

    The word table is not tuned. It is kept here, so that the optimiser never has to visit it.
    """

    words: nnx.Embed
    pairs: bool = dataclasses.field(metadata={"static": True})

    def prepare(self, key: PRNGKeyArray, batch: WeightedTexts, model: None) -> Prepared:
        texts, weights = batch
        return Prepared(texts, weights, jnp.where(weights > 0, texts.mask.sum(axis=1), 0), {})

    def loss(
        self, model: SentenceEncoder, rows: Prepared, layout: Layout, key: PRNGKeyArray | None
    ) -> Array:
        batch, labels, weights = rows.batch, rows.batch.labels, rows.targets
        vectors = model(batch.ids, batch.segments, layout, key, self.words(layout.place(batch.ids)))
        if self.pairs:
            vectors, labels, weights = unit_length(join_pairs(vectors)), labels[::2], weights[::2]
        everyone = jax.lax.all_gather((vectors, labels, weights), AXIS, tiled=True)
        return contrastive_loss(*everyone) / jax.lax.axis_size(AXIS)


def contrastive_loss(
    vectors: Float[Array, "row hidden"],
    labels: Float[Array, "row class"],
    weights: Float[Array, " row"],
) -> Float[Array, ""]:
    """Each row is to pick out, among the others, those of its own class.

    With soft labels, another row counts by the chance that the two share a class. A row of weight
    0 takes no part, and one that is alone in its class only serves as a wrong answer.
    """
    others = (weights > 0) & ~jnp.eye(len(weights), dtype=bool)
    scores = jnp.where(others, vectors @ vectors.T / _TEMPERATURE, -1e9)
    targets = others * weights * (labels @ labels.T)
    targets /= jnp.maximum(targets.sum(axis=1, keepdims=True), 1e-9)
    losses = -jnp.sum(targets * jax.nn.log_softmax(scores), axis=1)
    return weights @ losses / jnp.maximum(weights.sum(), 1e-9)


class _Rows:
    """The training rows. In a batch, each is followed by its copy for the epoch, if it has any."""

    def __init__(self, inputs: TrainingInputs, tokenizer: data.Tokenizer) -> None:
        rows, copies, config = inputs.rows, inputs.copies, inputs.config
        texts = [*rows.texts, *(copy.texts for copy in copies)]
        labels = np.array([*rows.probabilities, *(copy.labels for copy in copies)])
        weights = [float(config.augment.originals)] * len(rows)
        weights += [0 if copy.problem else config.augment.gamma for copy in copies]

        each, limit = len(texts[0]), config.model.max_length
        apart = [text for row in texts for text in row]
        self.corpus = data.encode(
            apart, labels.repeat(each, 0), tokenizer, max_length=limit
        ).narrowed()
        self.weights = np.array(weights, np.float32).repeat(each)
        numbers = np.arange(len(apart)).reshape(-1, len(rows), each)
        self.originals, self.copies = numbers[0], numbers[1:]

    def __len__(self) -> int:
        return len(self.originals)

    def batch(
        self, rows: list[int], *, donors: None, copy: Int[np.ndarray, " row"]
    ) -> WeightedTexts:
        texts = self.originals[rows]
        if len(self.copies):
            texts = np.hstack([texts, self.copies[copy % len(self.copies), rows]])
        return WeightedTexts(self.corpus.batch(texts.ravel()), self.weights[texts.ravel()])


def fit(inputs: TrainingInputs, dev: data.Examples | None, store: Store) -> Fit:
    began, config, pretrained = time.monotonic(), inputs.config, inputs.pretrained
    assert pretrained
    settings = _checked(config.train)
    if not (dev and settings.eval_every):  # Each evaluation embeds all rows, and fits a regression.
        settings = dataclasses.replace(settings, eval_every=settings.updates(len(inputs.rows)))
    rows, encoder = _Rows(inputs, pretrained.tokenizer), pretrained.encoder()
    words = encoder.words
    del encoder.words
    loader = GroupedLoader(rows, settings.batch_size, config.seed, inputs.rows.labels, _GROUP)
    objective = ContrastiveLoss(words, pairs=len(inputs.rows.texts[0]) == 2)
    loop = Loop(objective, loader, settings, config.seed)

    @functools.lru_cache(maxsize=1)  # The last evaluation has usually fitted the final model.
    def probe(model: SentenceEncoder) -> Fit:
        tuned = nnx.clone(model.encoder)
        tuned.words = words
        embedder = functools.partial(Embedder, pretrained, config.model.max_length, tuned=tuned)
        return fit_probe(inputs, dev, embedder, [_C])

    def evaluate(model: SentenceEncoder) -> dict[str, float]:
        return {k: v for k, v in probe(model).progress.best.items() if k not in ("step", "c")}

    if store.workdir:  # A run with no workdir is one of many.
        log.info(f"{pretrained.name}: {loop.steps} updates on {len(rows)} rows, on {loop.devices}.")
    preparing = time.monotonic() - began
    model, progress = loop.run(lambda: SentenceEncoder(encoder), evaluate, store)
    fitted = probe(model)
    progress.counts = fitted.progress.counts | progress.counts
    return fitted._replace(progress=progress, devices=loop.devices, preparing=preparing)


def _checked(settings: TrainConfig) -> TrainConfig:
    if settings.accumulation > 1:
        raise UserError(
            "The contrastive learner compares all rows of a batch, and cannot take micro-batches. "
            "Set --config.train.accumulation=1, and lower the batch size if memory is short."
        )
    if settings.batch_size <= _GROUP:
        raise UserError(
            f"The contrastive learner needs batches of over {_GROUP} rows, so that they hold "
            "several classes. Raise --config.train.batch_size."
        )
    return settings
