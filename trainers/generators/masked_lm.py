"""A pretrained masked LM: as it is, or fitted to read the label, as C-BERT is."""

import dataclasses
import functools
import logging
from typing import Any

import jax
from flax import nnx

from ... import data
from ...augment.table import Need
from ...configs.schema import BERT_BASE, Config, ModelConfig
from ...data.parsing.language import MULTILINGUAL_LM, is_foreign, refuse_if_unsuited
from ...kept import keep
from ...models import ConditionalLM
from ...models.encoders.bert import MaskedLM
from ...models.encoders.conditional import TypeConditionalLM
from ...models.encoders.load import Pretrained
from ...models.hf.hub import model_digest, tokenizer_digest
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from .cached_fit import CachedFit
from .digests import rows_digest
from .language_model import MAX_LENGTH, LanguageModelProvider
from .provider import fit_settings

log = logging.getLogger(__name__)

_LEARNING_RATES = {
    "segment": 5e-5,
    "embedding": 5e-5,
    "prepend": 5e-5,
    "expand": 1.5e-4,
    "types": 5e-5,
}


class MaskedLMProvider(LanguageModelProvider):
    def __init__(
        self, need: Need, name: str, config: Config, rows: data.Examples, seed: int
    ) -> None:
        if need.label == "embedding" and config.generator.label_vectors == "segment":
            need = need._replace(label="segment")
        super().__init__(need, config.generator, rows, seed)
        self.pretrained = Pretrained(name, dtype=ModelConfig(dtype=config.model.dtype).precision)
        self.tokenizer = self.pretrained.tokenizer
        self.identity |= {
            "rows": rows_digest(rows) if need.fitted else None,
            "model": model_digest(name),
        }

    @property
    def cache_key(self) -> dict[str, Any]:
        name, precision = self.pretrained.name, self.pretrained.dtype
        return self.identity | {"tokenizer": tokenizer_digest(name), "precision": precision}

    @functools.cached_property
    def model(self) -> MaskedLM | ConditionalLM:
        refuse_if_unsuited(self.pretrained.name, self.tokenizer, self.rows.texts)
        if self.need.label is None:
            return keep("masked LM", self.cache_key, self.pretrained.masked_lm)
        settings = fit_settings(self.config, _LEARNING_RATES[self.need.label])
        if plain := self.need.label == "segment":
            settings = dataclasses.replace(
                settings, patience=None, warmup=0.0, decay=False, weight_decay=0.0, clip_norm=None
            )
        store = CachedFit(settings, self.seed, self.cache_key, "Fitting the masked LM", plain)
        length = int(min(self.window, MAX_LENGTH))
        return self._fit_to_rows(
            lambda: self._conditional(self.pretrained.masked_lm()), length, store
        )

    def _shapes(self) -> MaskedLM | ConditionalLM:
        lm = keep("shapes of a masked LM", self.cache_key, self.pretrained.abstract_masked_lm)
        return nnx.eval_shape(self._conditional, lm) if self.need.label else lm

    def _conditional(self, lm: MaskedLM) -> ConditionalLM:
        if self.need.label == "types":
            return TypeConditionalLM(lm, self.rows.schema.entity_types)
        return ConditionalLM(lm, self.need.label, self.rows.classes, jax.random.key(self.seed))


def default_masked_lm(classifier: str, rows: data.Examples) -> str:
    """The classifier's own checkpoint if it has the head, or else one for the rows' language."""
    if classifier not in (BERT_BASE, *WORD_CLASSIFIERS) and Pretrained(classifier).has_masked_lm:
        return classifier
    if is_foreign(rows.texts):
        log.warning(f"The text is not English, so the masked LM is {MULTILINGUAL_LM}.")
        return MULTILINGUAL_LM
    return BERT_BASE
