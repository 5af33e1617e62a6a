"""How long and how fast the arms of a comparison train."""

import math
from dataclasses import replace

from ...models.pretrained import load_architecture
from ...models.word_classifiers import WORD_CLASSIFIERS
from ..config import ModelConfig, TrainConfig

PAPER = TrainConfig(batch_size=8, epochs=8, learning_rate=4e-5, warmup_steps=100)
"""That of Kumar et al. 2020 and Wu et al. 2022. On few rows it ends inside its warm-up."""

_EVALUATIONS = 10


def fair(model: ModelConfig, rows: int) -> TrainConfig:
    """Enough updates for a baseline to fit its rows, however few they are."""
    size = 8 if rows < 256 else 16 if rows < 2048 else 32
    if model.name in WORD_CLASSIFIERS:
        steps = max(300, math.ceil(10 * rows / size))
        return TrainConfig(batch_size=size, steps=steps, learning_rate=1e-3)
    epoch = rows / size
    steps = math.ceil(max(100, min(6 * epoch, 300), 3 * epoch))
    rate = 5e-5 if load_architecture(model.name).hidden > 512 else 2e-4
    return TrainConfig(batch_size=size, steps=steps, learning_rate=rate)


def in_updates(train: TrainConfig, rows: int) -> TrainConfig:
    """`train` with no epochs to count, so that folds which differ by a row still train alike."""
    steps = train.updates(rows)
    return replace(train, steps=steps, eval_every=train.eval_every or -(-steps // _EVALUATIONS))


def as_published(train: TrainConfig, rows: int, adds: bool) -> TrainConfig:
    """The papers add copies to the data, so half of a batch is originals and an epoch is longer."""
    size = math.ceil(train.batch_size / (1 + adds))
    epoch = math.ceil(rows / size)
    steps = train.steps or math.ceil(train.epochs * epoch)
    return replace(train, batch_size=size, steps=steps, eval_every=train.eval_every or epoch)
