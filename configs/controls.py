"""Starting points that belong to no paper."""

from .schema import FROZEN_COPIES, MPNET, Config, GeneratorConfig, ModelConfig

CONFIGS = {
    "plain": Config(description="every setting at its default, for your own flags"),
    "frozen": Config(
        description="a frozen sentence encoder under a logistic regression, on sst2",
        model=ModelConfig(name=MPNET, frozen=True),
        generator=GeneratorConfig(copies=FROZEN_COPIES),
    ),
}
