"""How many tokens of a row a classifier reads: all, as far as its encoder and memory allow."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from ...configs.learners import LEARNERS
from ...configs.schema import Config, ModelConfig
from ...data.examples import Text
from ...data.vocabulary import words_of
from ...models import Architecture
from ...models.encoders.load import Pretrained
from ...models.word_level.classifiers import WORD_CLASSIFIERS

Tokens = Int[np.ndarray, "row text"]

_USUAL = ModelConfig.max_length
_STEP = 64  # Lengths are multiples of this, so that similar files share compiled programs.
_SPARE = 8  # For special tokens and a prompt.
_MOST_WORDS = 1024  # For cnn and lstm, which have no limit of their own.
_MEMORY = 4e9  # Bytes, for the activations of a batch.
_CHUNK_ROWS = 4096


def length_settings(config: Config, rows: Sequence[Text], joined: bool = False) -> dict[str, int]:
    """`model.max_length`, and `train.accumulation` if fine-tuning needs micro-batches for it.

    Args:
        joined: Two rows should fit together, as `concat` joins them.
    """
    if LEARNERS[config.learner].tags:  # It reads a long text in windows.
        return {"model.max_length": min(_USUAL, Pretrained(config.model.name).arch.max_length)}
    times = 2 if joined else 1
    if config.model.name in WORD_CLASSIFIERS:
        longest = times * max(sum(len(words_of(text)) for text in row) for row in rows)
        return {"model.max_length": _covering(longest, _MOST_WORDS)}
    pretrained = Pretrained(config.model.name)
    tokens = times * _count_tokens(pretrained, rows)
    if LEARNERS[config.learner].embeds:
        return {"model.max_length": _for_embedding(config, pretrained.arch, tokens)}
    return _for_fine_tuning(config, pretrained.arch, tokens.sum(axis=1, keepdims=True))


def _for_embedding(config: Config, arch: Architecture, tokens: Tokens) -> int:
    """The contrastive loss needs a whole batch at once, so only a shorter length saves memory."""
    rows, layers = 1, 1
    if LEARNERS[config.learner].updates:
        rows, layers = config.train.batch_size, min(config.model.tuned_layers, arch.depth)
    length = _covering(tokens.max(), arch.max_length)
    while length > _USUAL and _activation_bytes(arch, tokens, length, rows, layers) > _MEMORY:
        length = max(_USUAL, length - _STEP)
    return length


def _for_fine_tuning(config: Config, arch: Architecture, tokens: Tokens) -> dict[str, int]:
    """Takes as few micro-batches as will do, and cuts rows only if one at a time is too much."""
    batch, length = config.train.batch_size, _covering(tokens.max(), arch.max_length)
    while length > _USUAL:
        for parts in range(1, batch + 1):
            needed = _activation_bytes(arch, tokens, length, batch // parts, arch.depth)
            if batch % parts == 0 and needed <= _MEMORY:
                return {"model.max_length": length, "train.accumulation": parts}
        length = max(_USUAL, length - _STEP)
    return {"model.max_length": length}


def _covering(longest: int, limit: int) -> int:
    """Never below the usual length, since new rows may be longer than these."""
    return min(limit, max(_USUAL, _STEP * math.ceil((longest + _SPARE) / _STEP)))


def _count_tokens(pretrained: Pretrained, rows: Sequence[Text]) -> Tokens:
    enough, counts = 16 * pretrained.arch.max_length, []  # Characters.
    for first in range(0, len(rows), _CHUNK_ROWS):
        texts = [text[:enough] for row in rows[first : first + _CHUNK_ROWS] for text in row]
        counts += [len(encoding.ids) for encoding in pretrained.tokenizer.encode(texts)]
    return np.reshape(counts, (len(rows), -1))


def _activation_bytes(
    arch: Architecture, tokens: Tokens, length: int, rows: int, layers: int
) -> float:
    """Roughly what the backward pass keeps of so many rows: states, and attention weights."""
    in_a_row = np.minimum(tokens + _SPARE, length).sum(axis=1).mean()
    floats = 8 * arch.hidden + 2 * arch.inner + 3 * arch.heads * length
    return 4 * floats * max(length, rows * in_a_row) * layers
