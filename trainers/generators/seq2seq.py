"""The local models that write whole texts: GPT-2, BART, T5 and Marian."""

import functools
import logging
import re
from collections.abc import Callable, Sequence
from copy import copy as shallow_copy
from typing import Any

import numpy as np
from jaxtyping import Int

from ... import data
from ...augment.generative.back_translation import Translators
from ...augment.generative.base import FittedMethod, GenerativeMethod
from ...augment.generative.gpt3mix import LocalCompleter
from ...augment.table import Need
from ...configs.schema import GeneratorConfig
from ...errors import UserError
from ...kept import keep
from ...models.decoders.generate import TextGenerator
from ...models.decoders.load import abstract_transformer, load_transformer
from ...models.decoders.tokenizer import GenerationTokenizer, load_generation_tokenizer
from ...models.hf.hub import model_digest, read_config, tokenizer_digest
from ...models.packing import lane_width, padded
from ..loop.objectives import NextTokenLoss, Sequences
from .cached_fit import CachedFit, fit_model
from .digests import rows_digest
from .provider import Provider, fit_settings

log = logging.getLogger(__name__)

_MAX_LENGTH = 256


class Seq2SeqProvider(Provider):
    """Its `checkpoints` are the model's name, and for translation that of the way back."""

    endpoint = None

    def __init__(
        self, need: Need, name: str, config: GeneratorConfig, rows: data.Examples, seed: int
    ) -> None:
        super().__init__(need)
        self.name, self.config, self.rows, self.seed = name, config, rows, seed
        self.checkpoints, self._kind = [name], read_config(name)["model_type"]
        if need.kind == "translating":
            back = config.back or (name if self._kind == "t5" else _reversed(name))
            read_config(back, [self._kind])
            self.checkpoints.append(back)
        self.identity |= {
            "rows": rows_digest(rows) if need.fitted else None,
            "model": model_digest(name),
        }

    @property
    def cache_key(self) -> dict[str, Any]:
        return self.identity | {"tokenizer": tokenizer_digest(self.name)}

    def model(self, method: GenerativeMethod, name: str, labels: Sequence[str]) -> Any:
        """What the method of that `name` is called with. It gets its weights at first use."""
        if isinstance(method, FittedMethod):
            return _generator(self.name, functools.partial(self._fit, method, name, labels))
        generator = _generator(self.name)
        if self.need.kind == "causal":
            return LocalCompleter(generator, labels)
        back = self.checkpoints[1]
        returning = generator if back == self.name else _generator(back)
        return Translators(generator, returning, self._kind == "t5")

    def _fit(self, method: FittedMethod, name: str, labels: Sequence[str]) -> Any:
        rows, pretrained = self.rows, _generator(self.name)
        labelled = [(texts, labels[i]) for texts, i in zip(rows.texts, rows.labels, strict=True)]
        examples = Seq2SeqData(
            method, pretrained.tokenizer, labelled, self.seed, pretrained.max_length
        )
        settings = fit_settings(self.config, method.learning_rate)
        key = self.cache_key | {"options": method.fit_options}
        store = CachedFit(settings, self.seed, key, f"Fitting {name}")
        start = functools.partial(load_transformer, self.name)
        loss = NextTokenLoss(method.label_smoothing)
        return fit_model(start, pretrained.abstract, examples, loss, store)


class Seq2SeqData:
    """The rows' passages with their labels' names, as batches. Masks are new in every epoch."""

    def __init__(
        self,
        method: FittedMethod,
        tokenizer: GenerationTokenizer,
        rows: Sequence[tuple[tuple[str, ...], str]],
        seed: int,
        max_length: int,
    ) -> None:
        self.method, self.tokenizer, self.seed = method, tokenizer, seed
        self.passages = [(text, label) for texts, label in rows for text in method.passages(texts)]
        if not any(text for text, _ in self.passages):
            raise UserError("The rows have no words to fit a language model on.")
        lengths = [max(map(len, self._example(row, 0))) for row in range(len(self))]
        limit = min(max_length, _MAX_LENGTH)
        if cut := sum(length > limit for length in lengths):
            log.info(f"The generator is fitted on the first {limit} tokens of {cut} texts.")
        # Other masks may split a source into a few more tokens.
        self.width = min(limit, lane_width(max(lengths) + 8))

    def __len__(self) -> int:
        return len(self.passages)

    def select(self, rows: Int[np.ndarray, " chosen"]) -> "Seq2SeqData":
        chosen = shallow_copy(self)
        chosen.passages = [self.passages[row] for row in rows]
        return chosen

    def batch(self, rows: Sequence[int], *, donors: None, copy: Sequence[int]) -> Sequences:
        sources, targets = (
            padded([ids[: self.width] for ids in side], self.width)
            for side in zip(*map(self._example, rows, copy), strict=True)
        )
        return Sequences(targets, sources, np.zeros(len(rows), bool))

    def _example(self, row: int, epoch: int) -> tuple[list[int], list[int]]:
        rng = np.random.default_rng([self.seed, row, epoch])
        return self.method.example(self.tokenizer, *self.passages[row], rng)


def _generator(name: str, load: Callable[[], Any] | None = None) -> TextGenerator:
    def pretrained() -> Any:
        return keep(f"generator {name}", model_digest(name), lambda: load_transformer(name))

    abstract = abstract_transformer(name)
    return TextGenerator(load_generation_tokenizer(name), abstract, load or pretrained)


def _reversed(name: str) -> str:
    """opus-mt-de-en for opus-mt-en-de."""
    if not (match := re.fullmatch(r"(.*opus-mt-(?:tc-big-)?)(\w+)-(\w+)/?(?:@.+)?", name)):
        raise UserError(f"{name} translates one way. Name the way back with generator.back.")
    return f"{match[1]}{match[3]}-{match[2]}"
