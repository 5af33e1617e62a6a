"""What generative methods share. Each is a dataclass of options, called with a model and jobs."""

import abc
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import regex

from ...models.decoders.tokenizer import GenerationTokenizer
from ...words import UNSPACED, Offsets, split_sentences, split_treebank, split_words

PAIR = " ||| "
"""Stands between the two texts of a pair, where a model reads or writes both at once."""

EMPTY = "empty"
UNFINISHED = "unfinished"
MALFORMED = "malformed"

_SPACED_WORD = regex.compile(rf"{UNSPACED}|[\S--{UNSPACED}]+", regex.VERSION1)


class Job(NamedTuple):
    """One copy to write.

    Attributes:
        label: The name of the row's likeliest label, as a model is to read it. Where a row may have
            several, it lists them.
        number: Which copy of its row this is.
        seed: Keys all of its draws.
    """

    texts: tuple[str, ...]
    label: str
    number: int = 0
    seed: int = 0
    partner: "Job | None" = None


class Draft(NamedTuple):
    """A generated row, or the `problem` that prevented it. With no `labels`, its source's hold."""

    texts: tuple[str, ...] = ()
    labels: list[float] | None = None
    problem: str | None = None


class GenerativeMethod(abc.ABC):
    """Makes a draft for each job, which depends on that job alone.

    Attributes:
        markers: Strings of its prompts, which must not leak into a text.
        reads_label: Its model sees the names of labels, which must not leak either.
        needs_partner: Each job has a second row.
        most_words: Its prompt shows no more of a row, as an example; None for other methods.
    """

    markers: ClassVar[tuple[str, ...]] = ()
    reads_label: ClassVar[bool] = False
    needs_partner: ClassVar[bool] = False
    most_words: ClassVar[int | None] = None

    @property
    @abc.abstractmethod
    def recipe(self) -> list[Any]:
        """The prompts and constants that shape its drafts, beside its options."""

    @abc.abstractmethod
    def __call__(self, model: Any, jobs: Sequence[Job]) -> list[Draft]: ...


class FittedMethod(GenerativeMethod):
    """A method whose model is first fitted on the rows and their labels."""

    reads_label = True
    learning_rate: ClassVar[float]
    label_smoothing: ClassVar[float] = 0.0

    @property
    def fit_options(self) -> list[Any]:
        """The options that shape its training examples. A change to any other needs no new fit."""
        return [type(self).__name__, *self.recipe]

    @abc.abstractmethod
    def passages(self, texts: tuple[str, ...]) -> list[str]:
        """The parts of a row that each become a training example."""

    @abc.abstractmethod
    def example(
        self, tokenizer: GenerationTokenizer, passage: str, label: str, rng: np.random.Generator
    ) -> tuple[list[int], list[int]]:
        """A source and its target, from the decoder's first token to the end of text."""


class Piece(NamedTuple):
    """A part of a job's text, with a seed of its own."""

    job: Job
    text: str
    seed: int


def piecewise(
    jobs: Sequence[Job],
    cut: Callable[[str], list[Offsets]],
    rewrite: Callable[[list[Piece]], Sequence[str | Draft]],
) -> list[Draft]:
    """Rewrites the parts that `cut` finds in each text. What lies between them stays as it is.

    Where `rewrite` fails at a part, it gives a draft with the problem, which is then its job's.
    """
    plans = [[cut(text) for text in job.texts] for job in jobs]
    pieces: list[Piece] = []
    for job, plan in zip(jobs, plans, strict=True):
        parts = [text[a:b] for text, cuts in zip(job.texts, plan, strict=True) for a, b in cuts]
        seeds = np.random.SeedSequence(job.seed).generate_state(len(parts), np.uint64).tolist()
        pieces += map(Piece, itertools.repeat(job), parts, seeds)
    written, drafts = iter(rewrite(pieces)), []
    for job, plan in zip(jobs, plans, strict=True):
        new = [[next(written) for _ in cuts] for cuts in plan]
        every = [part for parts in new for part in parts]
        if failed := [part for part in every if isinstance(part, Draft)]:
            drafts.append(failed[0])
        elif not all(every):  # A sentence would be lost.
            drafts.append(Draft(problem=EMPTY))
        else:
            drafts.append(Draft(tuple(map(_patched, job.texts, plan, new))))
    return drafts


def _patched(text: str, cuts: list[Offsets], parts: list[Any]) -> str:
    for (start, end), part in reversed(list(zip(cuts, parts, strict=True))):
        text = text[:start] + part + text[end:]
    return text


def sentences(text: str, most: int, merge: bool = False) -> list[Offsets]:
    """The sentences, cut after `most` words. With `merge`, neighbours join while they fit."""
    words, runs = split_treebank(text), []
    for sentence in split_sentences(text, words):
        for start in sentence[::most]:
            stop = min(start + most, sentence.stop)
            runs.append([start, stop])
            if merge and len(runs) > 1 and stop - runs[-2][0] <= most:
                runs[-2:] = [[runs[-2][0], stop]]
    return [(words[start][0], words[stop - 1][1]) for start, stop in runs]


def opening(text: str, words: int) -> str:
    """A text's first words as its spaces divide them, so that "can't" stays whole."""
    found = list(itertools.islice(_SPACED_WORD.finditer(text), words))
    if not found:
        return ""
    # In a script without spaces each character counts, but the last word is finished.
    ends = (end for _, end in split_words(text) if end >= found[-1].end())
    return text[found[0].start() : next(ends, found[-1].end())]


def one_line(texts: tuple[str, ...], words: int) -> str:
    """A row as a prompt shows it: of each text, the first sentences that fit its share of words."""
    return PAIR.join(
        " ".join(text[start:end].split())
        for text, (start, end) in zip(texts, _first_passages(texts, words), strict=True)
    )


def after_line(texts: tuple[str, ...], words: int) -> list[str]:
    """The end of each text that `one_line` leaves out."""
    ends = (text[end:] for text, (_, end) in zip(texts, _first_passages(texts, words), strict=True))
    return [end if end.strip() else "" for end in ends]


def _first_passages(texts: tuple[str, ...], words: int) -> list[Offsets]:
    return [(sentences(text, words // len(texts), merge=True) or [(0, 0)])[0] for text in texts]


def from_line(line: str, job: Job) -> Draft:
    """The texts in a line that a model wrote, if they are as many as its row has."""
    texts = tuple(text.strip() for text in line.split(PAIR.strip()))
    return Draft(texts) if len(texts) == len(job.texts) else Draft(problem=MALFORMED)
