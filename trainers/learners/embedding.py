"""Rows as a sentence encoder's vectors."""

import contextlib
import contextvars
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ...data.examples import Text
from ...models.encoders.load import Pretrained
from ...models.encoders.sentence import SentenceEncoder, join_pairs
from ...progress import progress_bar
from ..loop.evaluation import Evaluator, encode_for_inference
from ..runtime.devices import Devices

_CHUNK_ROWS = 1024

Embedders = dict[tuple[Pretrained, int], "Embedder"]

_remembered: contextvars.ContextVar[Embedders | None] = contextvars.ContextVar(
    "embedders", default=None
)


class Embedded(NamedTuple):
    """`seconds` is a row's share of the time that was taken."""

    vectors: Float[np.ndarray, "row hidden"]
    tokens: Int[np.ndarray, " row"]
    cut: Bool[np.ndarray, " row"]
    seconds: Float[np.ndarray, " row"]


class Embedder:
    """Embeds rows with the weights of `pretrained`, or with those of `tuned`.

    With `remember`, it embeds each row once, and adds up the time saved in `seconds_saved`.
    """

    def __init__(
        self,
        pretrained: Pretrained,
        max_length: int,
        remember: bool = False,
        tuned: SentenceEncoder | None = None,
    ) -> None:
        self.pretrained, self.max_length, self.seconds_saved = pretrained, max_length, 0.0
        self.tuned, self._tokenizer = tuned, pretrained.tokenizer
        self.encoder = Devices().replicate(tuned or pretrained.sentence_encoder())
        self._known: dict[Text, Embedded] | None = {} if remember else None

    def __call__(self, rows: Sequence[Text]) -> Embedded:
        known, distinct = {} if self._known is None else self._known, dict.fromkeys(rows)
        self.seconds_saved += float(sum(known[row].seconds for row in distinct if row in known))
        new = [row for row in distinct if row not in known]
        for first in progress_bar(range(0, len(new), _CHUNK_ROWS), "Embedding"):
            chunk = new[first : first + _CHUNK_ROWS]
            known |= zip(chunk, map(Embedded, *self._embed(chunk)), strict=True)
        return Embedded(*map(np.stack, zip(*(known[row] for row in rows), strict=True)))

    def _embed(self, rows: Sequence[Text]) -> Embedded:
        """The texts of a pair are embedded apart."""
        began = time.monotonic()
        texts = [self.pretrained.modules.prepared(text) for row in rows for text in row]
        corpus = encode_for_inference(texts, self._tokenizer, self.max_length)
        vectors = Evaluator(Devices()).logits(self.encoder, corpus)
        vectors = join_pairs(vectors) if len(rows[0]) == 2 else vectors
        tokens = corpus.lengths.reshape(len(rows), -1).sum(axis=1)
        cut = np.reshape([row.cut for row in corpus.rows], (len(rows), -1)).max(axis=1)
        return Embedded(vectors, tokens, cut, (time.monotonic() - began) * tokens / tokens.sum())


def frozen_embedder(pretrained: Pretrained, max_length: int) -> Embedder:
    with remembering_vectors() as embedders:
        if (pretrained, max_length) not in embedders:
            embedders[pretrained, max_length] = Embedder(pretrained, max_length, remember=True)
        return embedders[pretrained, max_length]


@contextlib.contextmanager
def remembering_vectors() -> Iterator[Embedders]:
    """Within this block, no frozen encoder is loaded or embeds a row twice, however many fits ask.

    An inner block joins the outer one. It is a decorator too.
    """
    outer = _remembered.get()
    embedders = {} if outer is None else outer
    token = _remembered.set(embedders)
    try:
        yield embedders
    finally:
        _remembered.reset(token)
