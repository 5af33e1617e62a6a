"""Rows as a frozen sentence encoder's vectors."""

import dataclasses
import functools
import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ... import data
from ...configs.schema import ModelConfig
from ...models.encoders.load import Pretrained
from ...models.encoders.sentence import SentenceEncoder
from ...progress import progress_bar
from ..loop.evaluation import Evaluator

log = logging.getLogger(__name__)

_CHUNK_ROWS = 1024

Text = tuple[str, ...]


class Embedded(NamedTuple):
    """`seconds` is a row's share of the time that was taken."""

    vectors: Float[np.ndarray, "row hidden"]
    tokens: Int[np.ndarray, " row"]
    cut: Bool[np.ndarray, " row"]
    seconds: Float[np.ndarray, " row"]


def embed_rows(
    evaluator: Evaluator,
    model: SentenceEncoder,
    tokenizer: data.Tokenizer,
    rows: Sequence[Text],
    max_length: int,
) -> Embedded:
    """The texts of a pair are embedded apart, and give [u, v, |u - v|, u·v], as in InferSent."""
    began, texts = time.monotonic(), [text for row in rows for text in row]
    corpus = data.encode(texts, [0] * len(texts), tokenizer, max_length=max_length)
    corpus = dataclasses.replace(corpus, width=max_length)  # So short chunks share a program.
    vectors = evaluator.logits(model, corpus)
    if len(rows[0]) == 2:
        u, v = vectors[::2], vectors[1::2]
        scale = np.sqrt(u.shape[1], dtype=u.dtype)  # Gives the product the others' size.
        vectors = np.concatenate([u, v, abs(u - v), scale * u * v], axis=1)
    tokens = corpus.lengths.reshape(len(rows), -1).sum(axis=1)
    cut = np.reshape([row.cut for row in corpus.rows], (len(rows), -1)).max(axis=1)
    return Embedded(vectors, tokens, cut, (time.monotonic() - began) * tokens / tokens.sum())


class Embedder:
    """Embeds each row once, however often it is asked for. `seconds` is the time so far."""

    def __init__(self, config: ModelConfig, evaluator: Evaluator) -> None:
        self.config, self.evaluator, self.seconds = config, evaluator, 0.0
        self._known: dict[Text, tuple[np.ndarray, ...]] = {}

    @functools.cached_property
    def tokenizer(self) -> data.Tokenizer:
        return Pretrained(self.config.name).tokenizer

    @functools.cached_property
    def model(self) -> SentenceEncoder:
        encoder = Pretrained(self.config.name, dtype=self.config.precision).encoder()
        return self.evaluator.devices.replicate(SentenceEncoder(encoder))

    def __call__(self, rows: Sequence[Text]) -> Embedded:
        new = [row for row in dict.fromkeys(rows) if row not in self._known]
        chunks, limit, cut = range(0, len(new), _CHUNK_ROWS), self.config.max_length, 0
        for first in progress_bar(chunks, "Embedding"):
            chunk = new[first : first + _CHUNK_ROWS]
            made = embed_rows(self.evaluator, self.model, self.tokenizer, chunk, limit)
            self._known |= zip(chunk, zip(*made, strict=True), strict=True)
            self.seconds += made.seconds.sum()
            cut += made.cut.sum()
        if cut:
            log.warning(f"{cut} of {len(new)} rows are cut to {limit} tokens.")
        return Embedded(*map(np.stack, zip(*(self._known[row] for row in rows), strict=True)))
