"""The classifier behind the label filter. It is cached as a generator is."""

from ... import hosts
from ...configs.schema import AugmentConfig, Config, ModelConfig, TrainConfig
from ..generators.cached_fit import CachedFit
from ..offline.label_filter import Judge, LabelFilter
from .inputs import TrainingInputs
from .learner import find_learner

_MAX_LENGTH = 128
_BATCH = 16
_FEWEST_STEPS = 100


def fit_judge(stage: LabelFilter) -> Judge:
    """Fine-tunes the stage's encoder on all of its rows."""
    name, arch = stage.pretrained.name, stage.pretrained.arch
    size = _BATCH + -_BATCH % hosts.count()
    config = Config(
        seed=stage.seed,
        model=ModelConfig(name=name, max_length=min(_MAX_LENGTH, arch.max_length), dtype="float32"),
        augment=AugmentConfig(show=0),
        train=TrainConfig(
            batch_size=size,
            steps=max(_FEWEST_STEPS, 3 * len(stage.rows) // size),
            learning_rate=0.04 / arch.hidden,  # 1e-4 for MiniLM, and half that for BERT-base.
        ),
    )
    inputs, learner = TrainingInputs(config, stage.rows), find_learner(config.learner_name)
    store = CachedFit(config.train, config.seed, stage.identity, "Training the judge")
    return store.run(lambda: learner.fit(inputs, None, store).model.logits)
