"""Starting points that belong to no paper. They have what `train` chooses for their learners."""

from ..data import DataConfig
from .learners import CONTRASTIVE, FROZEN, TAGGER
from .schema import (
    E5,
    FROZEN_COPIES,
    MPNET,
    AugmentConfig,
    Config,
    GeneratorConfig,
    ModelConfig,
    TrainConfig,
)

CONFIGS = {
    "plain": Config(description="every setting at its default, for your own flags"),
    "frozen": Config(
        description="a frozen sentence encoder under a logistic regression, on sst2",
        learner=FROZEN,
        model=ModelConfig(name=MPNET),
        generator=GeneratorConfig(copies=FROZEN_COPIES),
    ),
    "contrastive": Config(
        description="a sentence encoder, tuned contrastively, under a logistic regression, on sst2",
        learner=CONTRASTIVE,
        data=DataConfig(use_label_names=True, use_unlabelled=True),
        model=ModelConfig(name=MPNET, tuned_layers=4),
        generator=GeneratorConfig(copies=FROZEN_COPIES),
        train=TrainConfig(min_steps=20, learning_rate=3e-4),
    ),
    "tagger": Config(
        description="marks entities, with mention_blend; give it a file by --config.data.name",
        learner=TAGGER,
        model=ModelConfig(name=E5, depth=8, tuned_layers=4),
        augment=AugmentConfig(method="mention_blend"),
        train=TrainConfig(batch_size=8, epochs=6, min_steps=150, learning_rate=3e-4),
    ),
}
