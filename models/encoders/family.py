"""What textgraft needs to know of one kind of encoder."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ..hf.hub import Supported
from ..hf.weights import WeightNames
from .bert import Architecture, Classifier, Encoder, MaskedLM, Tagger

BIDIRECTIONAL: Supported = {"is_decoder": [False], "is_causal": [False], "causal_mask": [False]}


@dataclasses.dataclass(frozen=True)
class EncoderFamily:
    """One `model_type` of transformers. Its networks are BERT's, or subclasses of those.

    Attributes:
        class_prefix: What its classes' names begin with, as in BertForSequenceClassification.
        architecture: Reads its config.json.
        supported: The settings there that change its arithmetic, and that only have to be checked.
    """

    class_prefix: str
    architecture: Callable[[dict[str, Any]], Architecture]
    names: WeightNames
    supported: Supported
    encoder: type[Encoder] = Encoder
    classifier: type[Classifier] = Classifier
    masked_lm: type[MaskedLM] = MaskedLM
    tagger: type[Tagger] = Tagger

    @property
    def tagger_names(self) -> WeightNames:
        """Every family's token classifier calls its last layer the same."""
        modules = {**self.names.modules, "output": "classifier"}
        return dataclasses.replace(
            self.names, modules=modules, unused=rf"{self.names.unused}|classifier\..*"
        )
