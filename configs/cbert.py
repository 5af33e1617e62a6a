"""Conditional BERT (Wu et al. 2018) feeding the CNN, on the paper's six datasets.

The paper fits BERT for up to 10 epochs; one suits one machine. docs/results.md has the scores.
"""

from .contextual import DATASETS, cnn
from .schema import GeneratorConfig

CONFIGS = {f"cbert_{name}": cnn("cbert", name, GeneratorConfig(epochs=1)) for name in DATASETS}
