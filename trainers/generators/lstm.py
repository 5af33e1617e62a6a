"""The bidirectional LSTM of contextual augmentation: pretrained on plain text, then tuned."""

import collections
import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import nnx

from ... import data
from ...augment.batch import Role
from ...augment.table import Need
from ...configs.schema import GeneratorConfig, TrainConfig
from ...data.examples import Text
from ...data.sources.plain_text import read_sentences
from ...data.vocabulary import WordTokenizer, words_of
from ...errors import UserError
from ...models import ContextLM
from ...storage import digest
from ..loop.objectives import MaskedLMLoss
from .cached_fit import CachedFit, fit_model
from .digests import rows_digest
from .language_model import MAX_LENGTH, LanguageModelProvider
from .provider import fit_settings

_VOCABULARY = 30_000
_LEAST_COUNT = 3  # Of a word that only the pretraining text has.


class LstmProvider(LanguageModelProvider):
    def __init__(self, need: Need, config: GeneratorConfig, rows: data.Examples, seed: int) -> None:
        super().__init__(need, config, rows, seed)
        self._sentences = read_sentences(config.text) if config.text else []
        self.tokenizer = _word_tokenizer(rows.texts, self._sentences)
        self.identity |= {
            "rows": rows_digest(rows),
            "text": digest([self._sentences, self.tokenizer.vocabulary]),
            "model": [config.hidden, config.pretraining_epochs, config.batch_size],
        }

    @functools.cached_property
    def model(self) -> ContextLM:
        settings = fit_settings(self.config, 1e-3)
        store = CachedFit(settings, self.seed, self.cache_key, "Tuning the LSTM")
        return self._fit_to_rows(lambda: self._labelled(self._pretrained()), MAX_LENGTH, store)

    def _shapes(self) -> ContextLM:
        return nnx.eval_shape(lambda: self._labelled(self._untrained()))

    def _untrained(self) -> ContextLM:
        return ContextLM(self.tokenizer, self.config.hidden, nnx.Rngs(self.seed))

    def _labelled(self, model: ContextLM) -> ContextLM:
        return model.with_labels(self.rows.classes) if self.need.label else model

    def _pretrained(self) -> ContextLM:
        """It learns from the plain text and the rows, without their labels."""
        config, tokenizer = self.config, self.tokenizer
        texts = [*self._sentences, *(text for row in self.rows.texts for text in row)]
        corpus = data.encode(texts, [0] * len(texts), tokenizer, max_length=MAX_LENGTH, raw=True)
        words = [row.tokens[0, row.tokens[1] == Role.FIRST_PIECE] for row in corpus.rows]
        counts = np.bincount(np.concatenate(words), minlength=len(tokenizer)) + 1

        def start() -> ContextLM:
            model = self._untrained()
            model.bias[...] = jnp.log(counts / counts.sum())  # Spares many first steps.
            return model

        settings = TrainConfig(
            batch_size=config.batch_size,
            epochs=config.pretraining_epochs,
            steps=config.steps,
            learning_rate=3e-3,
            warmup=0.03,
        )
        key = self.cache_key | {"need": Need("recurrent"), "stage": "pretraining"}
        store = CachedFit(settings, self.seed, key, "Pretraining the LSTM")
        shapes = nnx.eval_shape(self._untrained)
        return fit_model(start, shapes, corpus, MaskedLMLoss(tokenizer, shapes.prefixes), store)


def _word_tokenizer(rows: Sequence[Text], sentences: Sequence[str]) -> WordTokenizer:
    """The rows' words, commonest first, and then the common words of the plain text."""
    own = collections.Counter(word for row in rows for text in row for word in words_of(text))
    general = collections.Counter(word for text in sentences for word in words_of(text))
    del general["<unk>"]  # WikiText's token for its rare words, which must never be drawn.
    if not own:
        raise UserError("The rows have no words to fit a language model on.")
    common = [word for word, count in general.most_common() if count >= _LEAST_COUNT]
    words = dict.fromkeys([*(word for word, _ in own.most_common()), *common])
    return WordTokenizer.of(list(words)[:_VOCABULARY])
