"""Cuts long texts into windows that an encoder can read, so that no entity is lost past a cut."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Int

from ..augment.batch import Batch
from ..models.hf.tokenizer import Encoding, Tokenizer
from ..words import UNSPACED, ends_sentence, split_on_spaces
from .entities import Entities
from .examples import Examples
from .tagging import within

# Korean writes a particle directly after a name, as English writes "pm" after a number.
_LETTER = rf"[[\p{{L}}\p{{M}}]--{UNSPACED}--\p{{Hangul}}]"
WITHIN_A_WORD = regex.compile(rf"(?V1){_LETTER}{{2}}|\d\d|.[\p{{M}}\u200d]|\u200d.")

log = logging.getLogger(__name__)


class Words(NamedTuple):
    """The smallest parts of a text that can be tagged: a tokenizer's pieces, joined within a word.

    Attributes:
        firsts: The number of each word's first piece.
        offsets: Where each word starts and ends in the text.
    """

    firsts: Int[np.ndarray, " word"]
    offsets: Int[np.ndarray, "word 2"]

    @classmethod
    def of(cls, text: str, encoding: Encoding) -> "Words":
        firsts: list[int] = []
        offsets: list[list[int]] = []
        space = None  # A piece that is only the space before a word is that word's first.
        for piece, (start, end) in enumerate(encoding.offsets):
            if not (own := text[start:end].strip()):
                space = piece if space is None else space
                continue
            start = text.index(own, start)
            end = start + len(own)
            if offsets and (start < offsets[-1][1] or WITHIN_A_WORD.match(text, start - 1)):
                offsets[-1][1] = max(end, offsets[-1][1])
            else:
                firsts.append(piece if space is None else space)
                offsets.append([start, end])
            space = None
        return cls(np.array(firsts, int), np.array(offsets, int).reshape(-1, 2))

    def tokens(self, text: str) -> Int[np.ndarray, "word 2"]:
        """The offsets of the run of characters between spaces in which each word starts."""
        runs = np.array(split_on_spaces(text), int).reshape(-1, 2)
        return runs[np.searchsorted(runs[:, 0], self.offsets[:, 0], side="right") - 1]


@dataclasses.dataclass(frozen=True)
class Windows:
    """Rows of token ids, which an `Evaluator` reads as it does a `Corpus`."""

    ids: Sequence[list[int]]
    pad_id: int
    width: int

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> Int[np.ndarray, " row"]:
        return np.array(list(map(len, self.ids)))

    def batch(self, rows: Int[np.ndarray, " row"]) -> Batch:
        ids = np.full((len(rows), self.width), self.pad_id, np.int32)
        for place, row in enumerate(rows):
            ids[place, : len(self.ids[row])] = self.ids[row]
        return Batch.from_ids(ids, np.ones((len(rows), 1)), pad_id=self.pad_id)


def overlapping(
    pieces: int, size: int
) -> tuple[Int[np.ndarray, " window"], Int[np.ndarray, " piece"]]:
    """Where windows of `size` start, each half over the last; and each piece's most central one."""
    last = max(pieces - size, 0)
    starts = np.append(np.arange(0, last, max(size // 2, 1)), last)
    halfway = (starts[:-1] + starts[1:] + size) / 2
    return starts, np.searchsorted(halfway, np.arange(pieces), side="right")


def in_windows(rows: Examples, tokenizer: Tokenizer, size: int) -> Examples:
    """For training: a text of over `size` pieces becomes several rows, each with its intent."""
    assert rows.entities is not None
    sources, texts, entities = [], [], []
    encodings = tokenizer.encode([text for (text,) in rows.texts])
    _warn_of_parts_of_words(rows, encodings)
    for row, ((text,), own) in enumerate(zip(rows.texts, rows.entities, strict=True)):
        cuts = [0, *_cuts(text, encodings[row], own, size), len(text)]
        for start, end in itertools.pairwise(cuts):
            sources.append(row)
            texts.append((text[start:end],))
            entities.append(within(own, start, end))
    if len(texts) == len(rows):
        return rows
    parts = rows.select(np.array(sources))
    return dataclasses.replace(parts, texts=texts, entities=entities, path=None)


def _warn_of_parts_of_words(rows: Examples, encodings: Sequence[Encoding]) -> None:
    if rows.schema.tokenised or rows.entities is None:
        return
    parts = []
    for (text,), encoding, entities in zip(rows.texts, encodings, rows.entities, strict=True):
        starts, ends = Words.of(text, encoding).offsets.T
        parts += [text[a:b] for a, b, _ in entities if a not in starts or b not in ends]
    if parts:
        log.warning(
            f"{len(parts)} training entities, such as {parts[0]!r}, start or end inside a word. "
            "The tagger marks only whole words."
        )


def _cuts(text: str, encoding: Encoding, entities: Entities, size: int) -> Iterator[int]:
    """Never inside an entity, and after a sentence if one ends in the window's second half."""
    if len(encoding.ids) <= size:
        return
    words = Words.of(text, encoding)
    starts = words.offsets[:, 0]
    allowed = np.ones(len(starts), bool)
    for entity in entities:
        allowed[(entity.start < starts) & (starts < entity.end)] = False
    after_sentence = np.roll([ends_sentence(text[a:b]) for a, b in words.offsets], 1)
    begun = 0
    while len(encoding.ids) - begun > size:
        later = np.flatnonzero(allowed & (words.firsts > begun))
        if not len(later):
            return
        fitting = later[words.firsts[later] <= begun + size]
        best = fitting[after_sentence[fitting] & (words.firsts[fitting] > begun + size // 2)]
        word = next(own[-1] for own in (best, fitting, later[:1]) if len(own))
        begun = words.firsts[word]
        yield int(starts[word])
