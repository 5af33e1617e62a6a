"""What a method is given before its options: a tokenizer, synonyms or a model."""

import math
from collections.abc import Sequence
from typing import Any

from ... import data
from ...augment.table import Need
from ...configs.schema import GeneratorConfig, TrainConfig
from ...data.examples import Text
from .digests import wordnet_digest


class Provider:
    """Meets one `Need`. This one gives the batch's tokenizer, and its subclasses give the rest.

    A provider is checked when it is made. Nothing is fitted or loaded until it is asked for.

    Attributes:
        identity: Differs whenever the starting model or its rows do. A run records it.
        tokenizer: The vocabulary that the method works in, or None if any will do.
    """

    identity: dict[str, Any]
    tokenizer: data.Tokenizer | None = None

    def __init__(self, need: Need) -> None:
        self.need, self.identity = need, {"need": need}

    @property
    def cache_key(self) -> dict[str, Any]:
        """`identity`, and what else shapes a result but may differ where a run is resumed."""
        return self.identity

    @property
    def window(self) -> float:
        """The most tokens of a row that the model reads at once."""
        return math.inf

    def load(self, tokenizer: data.Tokenizer, texts: Sequence[Text]) -> Any:
        """The method's first argument, for batches of these `texts`."""
        return tokenizer

    def abstract(self, tokenizer: data.Tokenizer) -> Any:
        """The same without weights, for checking a chain of methods."""
        return self.load(tokenizer, [])


class SynonymProvider(Provider):
    def __init__(self, need: Need, wordnet: str | None, raw: bool) -> None:
        super().__init__(need)
        self.wordnet, self.raw = wordnet, raw

    @property
    def cache_key(self) -> dict[str, Any]:
        return self.identity | {"wordnet": wordnet_digest(self.wordnet)}

    def load(self, tokenizer: data.Tokenizer, texts: Sequence[Text]) -> Any:
        each = (text for row in texts for text in row)
        return data.load_synonyms(each, tokenizer, wordnet=self.wordnet, raw=self.raw)


def fit_settings(config: GeneratorConfig, learning_rate: float) -> TrainConfig:
    """How a generator is fitted. `learning_rate` is the default for its kind."""
    return TrainConfig(
        batch_size=config.batch_size,
        epochs=config.epochs,
        steps=config.steps,
        learning_rate=config.learning_rate or learning_rate,
        patience=2,
        checkpoint_every=100,
    )
