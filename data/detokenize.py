"""Turns a batch back into text. What no method touched is copied from its source, byte for byte."""

import functools
import itertools
import math
from collections.abc import Callable

import jax
import numpy as np
import regex

from ..augment.batch import Batch, Role
from ..errors import UserError
from ..words import ends_sentence
from .corpus import Corpus
from .english import STOP_WORDS, is_ordinary
from .spacing import Word, join, join_texts

_FIRST, _LATER = Role.FIRST_PIECE.value, Role.LATER_PIECE.value


def render(corpus: Corpus, batch: Batch) -> list[str] | list[tuple[str, ...]]:
    """The text of each row of a batch that was made from `corpus`; for pairs, its two texts.

    A row that `encode` cut gets its tail back, unless an edit has shortened it since.

    >>> texts = ["The cast (all of it) is WARM!"]
    >>> corpus = data.encode(texts, ["good"], data.word_tokenizer(texts))
    >>> data.render(corpus, corpus.batch([0]))
    ['The cast (all of it) is WARM!']
    """
    rows = render_rows(corpus, batch)
    return [text for (text,) in rows] if batch.text_count == 1 else rows


def render_rows(corpus: Corpus, batch: Batch) -> list[tuple[str, ...]]:
    """`render`, with a tuple for a single text too."""
    if batch.vocabulary != corpus.tokenizer.vocabulary:
        raise UserError("This batch was made with another tokenizer than this corpus.")
    batch = jax.device_get(batch.replace(donor=None, smoothed=None, mixed=None))
    sources = functools.cache(functools.partial(_source_words, corpus))
    fields = np.stack(
        [batch.ids, batch.roles, batch.segments, batch.source_row, batch.source_word], -1
    )
    lengths, rendered = np.count_nonzero(batch.roles, axis=1), []
    for place, own in enumerate(corpus.checked(batch.row).tolist()):
        texts = _words(corpus, sources, fields[place, : lengths[place]].tolist())
        shortened, made = bool(batch.shortened[place]), []
        for text, words in enumerate(texts[: batch.text_count]):
            # A row that is there whole stays as it was written, whereas a phrase is made to fit in.
            parts = _whole_rows(corpus, words, own, text) or [(own, words)]
            written = (_text(corpus, part, row, text, shortened) for row, part in parts)
            made.append(functools.reduce(join_texts, written))
        rendered.append(tuple(made))
    return rendered


def _whole_rows(
    corpus: Corpus, words: list[Word], own: int, text: int
) -> list[tuple[int, list[Word]]]:
    """The rows in `words` and each one's part, if this text is whole rows' texts, end to end."""
    parts: list[tuple[int, list[Word]]] = []
    part: list[Word] = []
    numbers: list[int] = []
    for word in words:
        if word.row < 0:  # A new word goes with the word before it.
            (part if part or not parts else parts[-1][1]).append(word)
            continue
        part.append(word)
        numbers.append(word.number)
        first, last = corpus.rows[word.row].first_words[text : text + 2]
        if len(numbers) == last - first:
            rows = {other.row for other in part} - {-1}
            if len(rows) > 1 or sorted(numbers) != list(range(first, last)):
                return []
            parts.append((word.row, part))
            part, numbers = [], []
    return parts if not part and own in dict(parts) else []


def _text(corpus: Corpus, words: list[Word], own: int, text: int, shortened: bool) -> str:
    """One text of the row `own`, with `words` in the place of those that it had."""
    row, source = corpus.rows[own], corpus.texts[own][text]
    first, last = row.first_words[text : text + 2]
    start, end = (row.offsets[first, 0], row.offsets[last - 1, 1]) if last > first else (0, 0)
    words = words if corpus.raw else _with_grafts_cased(words, own, source, corpus)
    words = _with_insertions_cased(_in_places(words, own))
    tail = "" if shortened else source[end:]
    if tail[:1].strip():  # The cut fell between two words that touch.
        rest = Word([], tail, own, last, before="", intact=True, previous=source[end - 1 : end])
        words, tail = [*words, rest], ""
    return source[:start] + join(words, own) + tail


def _source_words(corpus: Corpus, number: int) -> list[Word]:
    row = corpus.rows[number]
    pieces: list[list[int]] = [[] for _ in row.offsets]
    for index, word in zip(row.tokens[0].tolist(), row.tokens[4].tolist(), strict=True):
        if word >= 0:
            pieces[word].append(index)
    words: list[Word] = []
    for source, (first, last) in zip(
        corpus.texts[number], itertools.pairwise(row.first_words), strict=True
    ):
        offsets = row.offsets[first:last].tolist()
        gaps = [None, *(source[a[1] : b[0]] for a, b in itertools.pairwise(offsets)), None]
        for i, (start, end) in enumerate(offsets):
            word = Word(
                pieces[first + i],
                source[start:end],
                row=number,
                number=first + i,
                before=gaps[i],
                after=gaps[i + 1],
                previous=source[max(start - 1, 0) : start],
                following=source[end : end + 1],
                intact=True,
                opens=not i or ends_sentence(words[-1].text),
            )
            words.append(word)
    return words


def _words(
    corpus: Corpus, sources: Callable[[int], list[Word]], tokens: list[list[int]]
) -> list[list[Word]]:
    """The words of a row's two texts. Only those that differ from their source are decoded."""
    grouped: list[tuple[list[int], int, int, int]] = []
    for index, role, segment, origin, number in tokens:
        if role == _FIRST:
            grouped.append(([index], segment, origin, number))
        elif role == _LATER:
            grouped[-1][0].append(index)
    texts: list[list[Word]] = [[], []]
    for ids, segment, origin, number in grouped:
        word = sources(origin)[number] if origin >= 0 else Word([], "")
        if ids != word.ids:
            new = corpus.tokenizer.backend.decode(ids, skip_special_tokens=False).strip()
            old = "i" if word.text == "I" and word.before is not None else word.text
            word = word._replace(text=_cased_like(old, new), intact=False)
        texts[segment].append(word)
    return texts


def _with_grafts_cased(words: list[Word], own: int, source: str, corpus: Corpus) -> list[Word]:
    """A word from another row has a capital where it opens a sentence, if this row's would."""
    cased = list(words)
    for place, word in enumerate(words):
        if word.row in (-1, own) or not word.text[:1].isalpha():
            continue
        opens = not place or ends_sentence(words[place - 1].text)
        if opens and next(filter(str.isalpha, source), "").isupper():
            text = _cased_like("A", word.text)
        elif (
            word.opens and word.text[0].isupper() and not _is_name(words[place : place + 2], corpus)
        ):
            text = word.text[0].lower() + word.text[1:]
        else:
            continue
        cased[place] = word._replace(text=text)
    return cased


def _is_name(words: list[Word], corpus: Corpus) -> bool:
    """Whether the first of these words, which opened a sentence, would have a capital anyway."""
    stem, *following = (regex.split("['’]", word.text)[0] for word in words)
    if stem == "I" or stem[1:] != stem[1:].lower():
        return True
    if stem.lower() in STOP_WORDS or words[0].text.endswith(("n't", "n’t")):
        return False
    in_name = following and following[0].istitle() and words[0].row == words[1].row
    return bool(in_name) or stem in corpus.names or not is_ordinary(stem)


def _in_places(words: list[Word], own: int) -> list[Word]:
    """A word that has moved within its row leaves its gaps behind."""
    numbers = [word.number for word in words if word.row == own]
    if numbers == sorted(numbers):
        return words
    if len(numbers) == len(words):  # They only traded places, so each takes its place's gaps.
        places = sorted(words, key=lambda word: word.number)
        return [
            place._replace(text=word.text, intact=word.intact and place is word)
            for word, place in zip(words, places, strict=True)
        ]
    moved = {
        number
        for left, number, right in zip(
            [-1, *numbers], numbers, [*numbers[1:], math.inf], strict=False
        )
        if not (left + 1 == number or number + 1 == right or left < number < right)
    }
    return [
        word._replace(before=None, after=None) if word.row == own and word.number in moved else word
        for word in words
    ]


def _with_insertions_cased(words: list[Word]) -> list[Word]:
    return [
        word if word.row >= 0 else word._replace(text=_cased_among(words, place))
        for place, word in enumerate(words)
    ]


def _cased_among(words: list[Word], place: int) -> str:
    """An inserted word is in capitals among others that are, and has one where a text starts."""
    new, around = words[place].text, words[max(place - 1, 0) : place] + words[place + 1 : place + 3]
    if len(around) > 1 and all(word.text.isupper() for word in around[:2]):
        return new.upper()
    return _cased_like(around[0].text[:1], new) if around and place == 0 else new


def _cased_like(old: str, new: str) -> str:
    """An uncased model's word takes the capitals of the one that it replaces."""
    if not new.islower():
        return new
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new[0].upper() + new[1:] if old[:1].isupper() else new
