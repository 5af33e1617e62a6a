"""The training rows that a user should look at again: doubtful labels, and unreadable text."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ... import data
from ...data.duplicates import repeat_groups
from ...data.examples import Text
from ...data.files.provenance import originals
from .calibration import calibrate, fit_temperature
from .cross_validation import HeldOut

# A row's label is in doubt if another class is so likely, and its own so unlikely.
_SURE, _UNLIKELY = 0.7, 0.05
_SHOWN = 5
_CHUNK_ROWS = 4096


def find_unknown(
    tokenizer: data.Tokenizer, rows: Sequence[Text]
) -> tuple[list[float], collections.Counter[str]]:
    """The share of each row's tokens that a vocabulary lacks, and the texts of those tokens."""
    shares, words = [], collections.Counter[str]()
    for first in range(0, len(rows), _CHUNK_ROWS):
        texts = [" ".join(row) for row in rows[first : first + _CHUNK_ROWS]]
        for text, encoding in zip(texts, tokenizer.encode(texts), strict=True):
            tokens = zip(encoding.ids, encoding.offsets, strict=True)
            pieces = [(token, text[start:end].strip()) for token, (start, end) in tokens]
            unknown = [piece for token, piece in pieces if token == tokenizer.unknown_id]
            words.update(unknown)
            shares.append(len(unknown) / max(1, len(pieces)))
    return shares, words


def unknown_text(tokenizer: data.Tokenizer, rows: data.Examples) -> dict[str, Any]:
    """How many rows hold text that the encoder cannot read, and its commonest words."""
    shares, words = find_unknown(tokenizer, rows.texts)
    commonest = [word for word, _ in words.most_common(_SHOWN)]
    return {"rows": int(np.count_nonzero(shares)), "words": commonest}


def conflicting_labels(rows: data.Examples) -> list[dict[str, Any]]:
    """Each text that has several labels, with the numbers and the labels of its rows."""
    rows, members = originals(rows), collections.defaultdict(list)
    for row, group in enumerate(repeat_groups(rows.texts, "exact").tolist()):
        members[group].append(row)
    return [
        {
            "rows": (rows.positions[own] + 1).tolist(),
            "text": rows.texts[own[0]],
            "labels": [_named(rows, row) for row in own],
        }
        for own in members.values()
        if len(own) > 1 and np.any(rows.labels[own] != rows.labels[own[0]])
    ]


def suspect_labels(held: HeldOut) -> list[dict[str, Any]]:
    """The training rows that a classifier which never saw them surely labels otherwise."""
    find = _doubted_sets if held.rows.schema.multi_label else _doubted_classes
    return [
        {
            "row": int(held.rows.positions[row]) + 1,
            "text": held.rows.texts[row],
            "label": _named(held.rows, row),
            "prediction": prediction,
            "confidence": float(confidence),
        }
        for row, prediction, confidence in find(held)
    ]


def _doubted_classes(held: HeldOut) -> Iterator[tuple[int, str, float]]:
    # Smoothing would put a floor under every label's probability, above that of a wrong one.
    temperature = fit_temperature(held.logits, held.rows, smoothed=False)
    rows, shares = held.rows, held.rows.schema.task.probabilities(held.logits / temperature)
    own = shares[np.arange(len(rows)), rows.labels]
    doubted = np.flatnonzero((own <= _UNLIKELY) & (shares.max(axis=1) >= _SURE))
    for row in doubted[np.argsort(own[doubted], stable=True)]:
        yield row, rows.classes[shares[row].argmax()], shares[row].max()


def _doubted_sets(held: HeldOut) -> Iterator[tuple[int, str, float]]:
    """The rows that lack a label which surely applies.

    An unlikely label that a row does have is no evidence, since most labels are unlikely.
    """
    rows = held.rows
    shares = rows.schema.task.probabilities(calibrate(held.logits, rows).scaled(held.logits))
    lacking = np.max(shares * (rows.labels == 0), axis=1)
    doubted = np.flatnonzero(lacking >= 1 - _UNLIKELY)
    for row in doubted[np.argsort(-lacking[doubted], stable=True)]:
        likely = itertools.compress(rows.classes, shares[row] >= 0.5)
        yield row, " + ".join(likely), lacking[row]


def _named(rows: data.Examples, row: int) -> str:
    return " + ".join(rows.label_names(row)) or "(no label)"
