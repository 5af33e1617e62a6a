"""The run behind `make demo`. Its data is model-written, so its accuracy proves nothing."""

from ..data import DataConfig
from .schema import AugmentConfig, Config, ModelConfig, TrainConfig

CONFIGS = {
    "demo": Config(
        description="TreeMix with a small encoder on the bundled sentences",
        data=DataConfig(name="demo"),
        model=ModelConfig(name="sentence-transformers/all-MiniLM-L6-v2"),
        augment=AugmentConfig(method="treemix", gamma=0.5, show=5),
        train=TrainConfig(batch_size=16, epochs=4, learning_rate=1e-4),
    )
}
