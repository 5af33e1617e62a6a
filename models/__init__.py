"""Flax NNX networks and their pretrained weights. They know nothing of `Batch`."""

from .encoders.bert import Architecture, Classifier, MaskedLM
from .encoders.conditional import ConditionalLM
from .encoders.load import load_classifier, load_masked_lm
from .packing import Layout
from .word_level.context_lm import ContextLM

__all__ = [
    "Architecture",
    "Classifier",
    "ConditionalLM",
    "ContextLM",
    "Layout",
    "MaskedLM",
    "load_classifier",
    "load_masked_lm",
]
