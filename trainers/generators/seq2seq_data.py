"""What a generative method's model is fitted on, as batches. Masks are new in every epoch."""

import logging
from collections.abc import Sequence
from copy import copy as shallow_copy

import numpy as np
from jaxtyping import Int

from ...augment.generative.base import FittedMethod
from ...errors import UserError
from ...models.decoders.tokenizer import GenerationTokenizer
from ...models.packing import lane_width, padded
from ..loop.objectives import Sequences

log = logging.getLogger(__name__)

_MAX_LENGTH = 256


class Seq2SeqData:
    """The passages of some rows, each of which is given with its label's name."""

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
