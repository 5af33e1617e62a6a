"""Fits a logistic regression to a frozen sentence encoder's vectors of rows and their copies."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from .. import data, hosts
from ..errors import UserError
from ..models.pretrained import checked_tokenizer, load_encoder
from ..models.sentence import SentenceEncoder
from .config import ModelConfig
from .evaluation import Evaluator, scores
from .loop import Progress
from .recipe import Recipe
from .regression import Regression, regress

log = logging.getLogger(__name__)

C_VALUES = (0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)
"""The inverse penalties that dev chooses among. In a history, they are the steps 1, 2, ..."""

_CHUNK_ROWS = 1024

Text = tuple[str, ...]


class Embedder:
    """Gives texts their vectors, and computes each once."""

    def __init__(self, config: ModelConfig, evaluator: Evaluator) -> None:
        self.config, self.evaluator = config, evaluator
        self._vectors: dict[Text, np.ndarray] = {}
        self._rows: dict[Text, tuple[int, bool]] = {}

    @functools.cached_property
    def tokenizer(self) -> data.Tokenizer:
        return checked_tokenizer(self.config.name)

    @functools.cached_property
    def model(self) -> SentenceEncoder:
        encoder = load_encoder(self.config.name, dtype=self.config.precision)
        return self.evaluator.devices.replicate(SentenceEncoder(encoder))

    def __call__(self, texts: Sequence[Text]) -> Float[np.ndarray, "row hidden"]:
        new = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        chunks, limit = range(0, len(new), _CHUNK_ROWS), self.config.max_length
        quiet = len(chunks) < 2 or hosts.silent()
        for first in tqdm(chunks, "Embedding", leave=False, disable=quiet):
            chunk = new[first : first + _CHUNK_ROWS]
            corpus = data.encode(chunk, [0] * len(chunk), self.tokenizer, max_length=limit)
            corpus = dataclasses.replace(corpus, width=limit)  # So short chunks share a program.
            self._vectors |= zip(chunk, self.evaluator.logits(self.model, corpus), strict=True)
            for text, row, tokens in zip(chunk, corpus.rows, corpus.lengths, strict=True):
                self._rows[text] = int(tokens), row.cut
        if cut := self.cut(new):
            log.warning(f"{cut} of {len(new)} rows are cut to {limit} tokens.")
        return np.stack([self._vectors[text] for text in texts])

    def tokens(self, texts: Sequence[Text]) -> int:
        return sum(self._rows[text][0] for text in texts)

    def cut(self, texts: Sequence[Text]) -> int:
        return sum(self._rows[text][1] for text in texts)


class Fitted(NamedTuple):
    """`copies` are the source row, the text and the label of each copy that was trained on."""

    regression: Regression
    progress: Progress
    copies: list[tuple[int, Text, np.ndarray]]


def fit_frozen(recipe: Recipe, dev: data.Examples, embed: Embedder) -> Fitted:
    """The loss is that of fine-tuning: mean CE(originals) + γ·mean CE(usable copies)."""
    settings, rows = recipe.config.augment, len(recipe.rows)
    if settings.gamma < 0:
        raise UserError("With a frozen encoder, config.augment.gamma must be at least 0.")
    texts, labels, faults = recipe.with_copies()
    usable = [rows + place for place, fault in enumerate(faults) if fault is None]
    chosen = [*range(rows * settings.originals), *usable]
    weights = np.where(np.less(chosen, rows), 1, settings.gamma * rows / max(len(usable), 1))
    trained = [texts[row] for row in chosen]
    vectors, held = embed(trained), embed(dev.texts)

    regressions = [regress(vectors, labels[chosen], weights, c) for c in C_VALUES]
    history = [
        {"step": step, "c": c, **scores(regression(held), dev.probabilities)}
        for step, (c, regression) in enumerate(zip(C_VALUES, regressions, strict=True), 1)
    ]
    counts = {
        "synthetic_rows": len(faults),
        "unchanged_rows": len(faults) - len(usable),
        "tokens": embed.tokens(trained),
    }
    progress = Progress(len(history), history, counts)
    copies = [(row % rows, texts[row], labels[row]) for row in usable]
    return Fitted(regressions[progress.best_step - 1], progress, copies)
