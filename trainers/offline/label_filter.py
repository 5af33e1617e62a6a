"""Rules out the copies whose label a classifier, trained on the originals, disagrees with."""

import functools
from collections.abc import Iterator, Sequence

import jax
from flax import nnx
from numpy.typing import ArrayLike

from ... import augment, data, hosts, models
from ...configs.schema import TrainConfig
from ...errors import UserError
from ...models.encoders.load import Pretrained
from ...models.hf.hub import model_digest
from ..generators.cached_fit import fit_model
from ..generators.provider import ModelProvider
from ..loop.evaluation import Evaluator
from ..loop.objectives import ClassificationLoss
from ..runtime.devices import Devices
from .copy import Copy, agrees

_MAX_LENGTH = 128
_BATCH = 16
_FEWEST_STEPS = 100


class LabelFilter:
    """The classifier is fitted as a generator is, when the first copy comes."""

    needs_donor = needs_spans = False

    def __init__(self, provider: ModelProvider, name: str) -> None:
        if len(provider.rows.classes) < 2:
            raise UserError("generator.judge needs rows of two or more labels.")
        self.provider, self.name = provider, name
        self.arch, self.tokenizer = Pretrained(name).arch, Pretrained(name).tokenizer
        self.identity = {"judge": model_digest(name), "rows": provider.rows_digest}
        self.evaluator = Evaluator(Devices(jax.local_devices()))

    def __call__(self, copies: Sequence[Copy]) -> Iterator[Copy]:
        corpus = self._encode([copy.texts for copy in copies], [copy.labels for copy in copies])
        guesses = self.evaluator.logits(self.model, corpus).argmax(axis=1)
        for copy, guess in zip(copies, guesses, strict=True):
            agreed = agrees(guess, copy.labels)
            yield copy if agreed else copy._replace(problem="that the judge disagrees with")

    def load(self) -> None:
        _ = self.model

    @functools.cached_property
    def model(self) -> models.Classifier:
        rows, seed = self.provider.rows, self.provider.seed
        size = _BATCH + -_BATCH % hosts.count()
        settings = TrainConfig(
            batch_size=size,
            steps=max(_FEWEST_STEPS, 3 * len(rows) // size),
            learning_rate=0.04 / self.arch.hidden,  # 1e-4 for MiniLM, and half that for BERT-base.
        )
        return fit_model(
            lambda: models.load_classifier(self.name, len(rows.classes), seed=seed),
            nnx.eval_shape(lambda: models.Classifier(self.arch, len(rows.classes), nnx.Rngs(0))),
            self._encode(rows.texts, rows.probabilities),
            ClassificationLoss(augment.chain(), 1.0),
            settings,
            seed,
            self.identity,
            "Training the judge",
        )

    def _encode(self, texts: Sequence[tuple[str, ...]], labels: ArrayLike) -> data.Corpus:
        limit = min(_MAX_LENGTH, self.arch.max_length)
        return data.encode(texts, labels, self.tokenizer, max_length=limit)
