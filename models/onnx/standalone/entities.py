"""What predict.py needs for a tagger: from the logits of tokens to the entities of a text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tokenizers

Word = list[int]
"""The number of its first token, and where it starts and ends in the text."""


def tag(
    model: Any, rows: Sequence[Sequence[str]], min_confidence: float, tokenised: bool
) -> tuple[list[dict[str, Any]], list[dict[str, np.ndarray]]]:
    """Each row's columns, and its intent's logits.

    A long text is read in overlapping windows, and each word where it is most central.
    """
    settings, texts = model.settings, [text for (text,) in rows]
    before, after = map(len, settings["special_tokens"])
    size, encodings = settings["max_length"] - before - after, model.encode(texts)
    every_start, windows = [], []
    for ids in (encoding.ids for encoding in encodings):
        last = max(len(ids) - size, 0)
        every_start.append(np.append(np.arange(0, last, max(size // 2, 1)), last))
        windows += [[model.framed(ids[start : start + size])] for start in every_start[-1]]

    joined = tokenizers.normalizers.Replace(tokenizers.Regex(settings["joined_pattern"]), "")
    outputs, found, intents = iter(model.run(windows)), [], []
    for text, encoding, starts in zip(texts, encodings, every_start, strict=True):
        own, words = [next(outputs) for _ in starts], _words(text, encoding, joined)
        words = _between_spaces(text, words) if tokenised else words
        halfway, logits = (starts[:-1] + starts[1:] + size) / 2, []
        for first, _, _ in words:
            window = np.searchsorted(halfway, first, side="right")
            logits.append(own[window]["logits"][before + first - starts[window]])
        entities = _entities(text, words, logits, settings)
        entities = [entity for entity in entities if entity["confidence"] >= min_confidence]
        columns: dict[str, Any] = {"predicted_entities": entities}
        found.append(columns | {"predicted_tags": _tags(text, entities)} if tokenised else columns)
        intents.append({"logits": np.mean([window["intent_logits"] for window in own], axis=0)})
    return found, intents


def _words(text: str, encoding: tokenizers.Encoding, joined: Any) -> list[Word]:
    """The smallest parts of a text that can be tagged: its tokens, joined within a word.

    `joined` deletes two characters if they belong to one word.
    """
    words: list[Word] = []
    space = None  # A token that is only the space before a word is that word's first.
    for token, (start, end) in enumerate(encoding.offsets):
        if not (own := text[start:end].strip()):
            space = token if space is None else space
            continue
        start = text.index(own, start)
        neighbours = text[start - 1 : start + 1].encode(errors="replace").decode()
        if words and (start < words[-1][2] or not joined.normalize_str(neighbours)):
            words[-1][2] = max(start + len(own), words[-1][2])
        else:
            words.append([token if space is None else space, start, start + len(own)])
        space = None
    return words


def _between_spaces(text: str, words: list[Word]) -> list[Word]:
    """Each run of characters between spaces, with the first token of its first word."""
    runs, firsts = [match.span() for match in re.finditer(r"\S+", text)], dict[int, int]()
    owners = np.searchsorted([run[0] for run in runs], [word[1] for word in words], "right") - 1
    for owner, word in zip(owners.tolist(), words, strict=True):
        firsts.setdefault(owner, word[0])
    return [[first, *runs[owner]] for owner, first in firsts.items()]


def _entities(
    text: str, words: list[Word], logits: list[np.ndarray], settings: dict[str, Any]
) -> list[dict[str, Any]]:
    """An entity's confidence is the lowest probability among its words' tags."""
    found: list[dict[str, Any]] = []
    types, tags = settings["types"], _best_tags(logits, settings["adjacency_penalty"])
    for (_, start, end), scores, tag in zip(words, logits, tags, strict=True):
        if not tag:
            continue
        chance = round(float(np.exp(scores[tag] - np.logaddexp.reduce(scores))), 6)
        if tag % 2 == 0:  # It continues the last entity.
            last = found.pop()
            start, chance = last["start"], min(chance, last["confidence"])
        entity = {"start": start, "end": end, "type": types[(tag - 1) // 2]}
        found.append(entity | {"text": text[start:end], "confidence": chance})
    return found


def _best_tags(logits: list[np.ndarray], penalty: float) -> list[int]:
    """Viterbi's algorithm. The tags are O, then B and I of each type; I must follow its type.

    An entity that begins directly after another costs `penalty`.
    """
    if not logits:
        return []
    inside, totals = np.arange(2, len(logits[0]), 2), np.full(len(logits[0]), -np.inf)
    totals[0], steps = 0, []  # As if an O stood before the text.
    for scores in logits:
        before = np.full(len(scores), totals.argmax())
        before[1::2] = totals.argmax() if totals.max() - penalty > totals[0] else 0
        before[inside] = np.where(totals[inside] > totals[inside - 1], inside, inside - 1)
        totals = totals[before] + scores
        totals[1::2] -= np.where(before[1::2] > 0, penalty, 0)
        steps.append(before)
    path = [int(totals.argmax())]
    for before in steps[:0:-1]:
        path.append(int(before[path[-1]]))
    return path[::-1]


def _tags(text: str, entities: list[dict[str, Any]]) -> list[str]:
    """The IOB2 tag of each token between spaces."""
    tags = {match.start(): "O" for match in re.finditer(r"\S+", text)}
    for entity in entities:
        for match in re.finditer(r"\S+", entity["text"]):
            prefix = "I" if match.start() else "B"
            tags[entity["start"] + match.start()] = f"{prefix}-{entity['type']}"
    return list(tags.values())
