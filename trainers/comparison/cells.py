"""Runs one arm on one trial. A cell is short, so it writes no checkpoint and keeps no model."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from ... import data
from ...configs.schema import Config, TrainConfig
from ...models.encoders.load import Pretrained
from ..classifier.embedding import Embedder
from ..classifier.inputs import TrainingInputs, encode
from ..classifier.linear_probe import fit_frozen
from ..classifier.run import new_classifier
from ..loop.evaluation import Evaluator, scores
from ..loop.loop import Loop
from ..loop.objectives import ClassificationLoss
from ..loop.optimiser import adamw
from ..loop.state import InMemory, Progress, copied
from ..loop.step import Metrics, PackedBatch, State, TrainStep
from ..runtime.devices import Devices
from ..runtime.memory import release_memory
from .fidelity import Edit, EditCounter, describe_edits
from .plan import Arm, Plan
from .trials import Trial

_PACED_BY = 20  # Updates.


class _Trained(NamedTuple):
    """`loss` is the mean training loss between the last two evaluations."""

    progress: Progress
    test_logits: np.ndarray
    edits: list[Edit]
    unchanged: float
    loss: float | None


class CellRunner:
    """What cells share: compiled programs, pretrained weights and the frozen encoder's vectors.

    `paced` is told, once in each cell, how many seconds its updates will take.
    """

    def __init__(self, plan: Plan, paced: Callable[[float], None]) -> None:
        self.plan, self.paced = plan, paced
        self.embed = Embedder(plan.frozen_model, Evaluator(Devices()))
        self._encoder = functools.cache(Pretrained.encoder)
        self._masked_lm = functools.cache(Pretrained.masked_lm)
        self._machines: dict[TrainConfig, tuple[Any, TrainStep, Evaluator]] = {}

    def inputs(self, arm: Arm, trial: Trial) -> TrainingInputs:
        """It is given the trial's training rows, and no others."""
        config = dataclasses.replace(self.plan.config(arm), seed=trial.seed)
        return TrainingInputs(
            config, trial.splits.train, seed=trial.generator_seed, load=self._masked_lm
        )

    def run(self, arm: Arm, trial: Trial) -> dict[str, Any]:
        began, splits = self._clock(), trial.splits
        assert splits.test is not None
        inputs = self.inputs(arm, trial)
        if arm.frozen:
            trained = self._regress(inputs, splits.dev, splits.test)
        else:
            trained = self._fine_tune(inputs, splits.dev, splits.test, f"{arm.name}, {trial.name}")
        seconds, progress = self._clock() - began, trained.progress
        if arm.frozen:  # It pays for its vectors, whichever cell made them.
            texts = [text for rows in vars(splits).values() for text in rows.texts]
            seconds += self.embed([*texts, *(edit.texts for edit in trained.edits)]).seconds.sum()
        release_memory()
        right = trained.test_logits.argmax(axis=1) == splits.test.probabilities.argmax(axis=1)
        return {
            "steps": 0 if arm.frozen else progress.step,
            "dev": progress.best,
            "test": scores(trained.test_logits, splits.test.probabilities),
            "right": "".join(map(str, right.astype(int))),
            "history": progress.history,
            "final_loss": trained.loss,
            "tokens": progress.counts["tokens"],
            "seconds": seconds,
            "unchanged": trained.unchanged if arm.edits else None,
            **describe_edits(trained.edits, splits.train),
        }

    def _clock(self) -> float:
        return time.monotonic() - self.embed.seconds

    def _regress(self, inputs: TrainingInputs, dev: data.Examples, test: data.Examples) -> _Trained:
        regression, progress, copies = fit_frozen(inputs, dev, self.embed)
        unchanged = progress.counts["unchanged_rows"] / max(progress.counts["synthetic_rows"], 1)
        edits = [Edit(*copy) for copy in copies]
        return _Trained(
            progress, regression(self.embed(test.texts).vectors), edits, unchanged, None
        )

    def _fine_tune(
        self, inputs: TrainingInputs, dev: data.Examples, test: data.Examples, title: str
    ) -> _Trained:
        config, settings = inputs.config, inputs.config.train
        steps, every = settings.steps, settings.eval_every
        assert steps and every
        augmentation, loader = inputs.prepare()
        loader.corpus = corpus = _widened(loader.corpus, config)
        held, tested = (
            _widened(encode(config, name, rows.texts, rows.probabilities, corpus.tokenizer), config)
            for name, rows in (("dev", dev), ("test", test))
        )
        objective = ClassificationLoss(augmentation, config.augment.gamma)
        optimiser, train_step, evaluate = self._machine(settings, objective)
        train_step = train_step.again(objective, config.seed)
        model = new_classifier(config, len(corpus.tokenizer), len(dev.classes), self._encoder)
        counter, losses, times = EditCounter(corpus), [], []

        def watch(packed: PackedBatch, metrics: Metrics) -> None:
            counter.add(packed.rows.batch)
            losses.append(metrics.loss)
            times.append(time.monotonic())
            if len(times) == min(_PACED_BY, steps) > 1:
                self.paced(steps * float(np.median(np.diff(times))))

        best, progress = Loop(
            store=InMemory(),
            train_step=train_step,
            loader=loader,
            evaluate=lambda model: evaluate(model, held),
            steps=steps,
            eval_every=every,
            watch=watch,
            title=title,
        ).run(lambda: State(copied(model), optimiser.init(model)))
        loss = float(np.mean(jax.device_get(losses[(steps - 1) // every * every :])))
        return _Trained(
            progress, evaluate.logits(best, tested), counter.edits, counter.unchanged, loss
        )

    def _machine(
        self, settings: TrainConfig, objective: ClassificationLoss
    ) -> tuple[optax.GradientTransformation, TrainStep, Evaluator]:
        if settings not in self._machines:
            assert settings.steps
            devices = Devices.dividing(max(1, settings.batch_size // settings.accumulation))
            settings.check_devices(len(devices))
            optimiser = adamw(settings, settings.steps)
            train_step = TrainStep(
                objective, optimiser, devices, accumulation=settings.accumulation, seed=0
            )
            self._machines[settings] = optimiser, train_step, Evaluator(devices)
        return self._machines[settings]


def _widened(corpus: data.Corpus, config: Config) -> data.Corpus:
    """To a power of two, so that other samples of the same data need no other programs."""
    width = max(64, 1 << (corpus.width - 1).bit_length())
    return dataclasses.replace(corpus, width=min(width, config.model.max_length))
