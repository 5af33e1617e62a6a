"""Finds the rows that repeat or nearly repeat another, so that none is scored after its twin.

Two kinds of file need different thresholds. Where people wrote every row, many rows of a class
are alike, and so will new rows be: joining them would make a score too low. Where a program made
copies, a copy can differ from its source by a third of its words. So the threshold is strict,
unless unusually many rows have a close twin.
"""

import logging
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import regex
import scipy  # Loads `sparse` only in a run that uses it.
from jaxtyping import Bool, Float, Int

from .examples import NO_ROW, Examples

log = logging.getLogger(__name__)

Texts = Sequence[tuple[str, ...]]
Duplicates = Literal["near", "exact"]
"""Which rows count as duplicates. "exact" ones differ in nothing but case and spacing."""
Groups = Int[np.ndarray, " row"]
"""For each row, the number of the first row of its group."""
Pairs = Int[np.ndarray, "2 pair"]

_PUNCTUATION = regex.compile(r"[\p{P}\p{DI}`´]+")  # With invisible characters, such as U+200B.
_LONGEST = 2000  # Characters of a text that are compared.

_SAME, _COPY, _NEAREST_COPY = 0.9, 0.6, 0.45  # Cosines.
# Long rows seldom agree by chance, so for them a cosine of this over the root of their length does.
_LONG_SAME, _LONG_TWIN = 7.5, 6.0
_TWIN = 0.85  # The share of characters that two rows have in common, in order.
_TWINS_IN_FILE, _TWINS_IN_CLASS = 0.25, 0.5  # Shares of rows above which copies were made.

_RAREST = 24  # The trigrams of a row by which its candidates are found.
_NEIGHBOURS = 3  # The candidates that each of those gives.
_CHUNK_CELLS = 4_000_000


def duplicate_key(row: Sequence[str], kind: Duplicates = "near") -> str:
    """What repeated rows have in common: by default, all but case, spacing and punctuation."""
    if kind == "exact":
        return "\t".join(" ".join(text.casefold().split()) for text in row)
    return "\t".join("".join(plain_words(text)) for text in row)


def repeats(rows: Texts, known: Texts, kind: Duplicates = "near") -> Bool[np.ndarray, " row"]:
    """Whether each row repeats one of the `known` rows."""
    keys = {duplicate_key(row, kind) for row in known}
    return np.array([duplicate_key(row, kind) in keys for row in rows], bool)


def repeat_groups(rows: Texts, kind: Duplicates = "near") -> Groups:
    """Joins the rows that repeat each other."""
    return _equal_groups([duplicate_key(row, kind) for row in rows])


def duplicate_groups(rows: Examples, kind: Duplicates = "near") -> Groups:
    """Joins repeated rows, and near-duplicates that have the same labels and mentions."""
    if kind == "exact":
        return repeat_groups(rows.texts, kind)
    groups, all_alike = _near_groups(rows.texts, _kinds(rows), _has_many_kinds(rows))
    if all_alike:
        log.warning(
            "The rows of each class are mostly variants of one text. A score on rows held out of "
            "them says little about other texts: give a test file."
        )
    return groups


def groups_of_any_label(rows: Texts) -> Groups:
    """Joins repeated rows and near-duplicates, whatever their labels."""
    return _near_groups(rows, np.zeros(len(rows), int))[0]


def near_duplicates(rows: Examples, known: Examples) -> Bool[np.ndarray, " row"]:
    """Whether each row falls in one group with any of the `known` rows."""
    texts, labels = [*known.texts, *rows.texts], _kinds(known, rows)
    groups, _ = _near_groups(texts, labels, _has_many_kinds(rows))
    return groups[len(known) :] < len(known)


def likely_sources(copies: Examples, originals: Examples) -> Int[np.ndarray, " copy"]:
    """For each copy, the original that it is most like, or `NO_ROW` if it is like none."""
    texts, labels = [*originals.texts, *copies.texts], _label_numbers(originals, copies)
    if copies.schema.multi_label:  # A copy may have its donor's labels too.
        labels = np.zeros_like(labels)
    (first, second), cosines = _similar(texts, labels)
    sources = np.full(len(texts), NO_ROW)
    for pair in np.argsort(cosines, kind="stable"):
        if first[pair] < len(originals) and cosines[pair] >= _COPY:
            sources[second[pair]] = first[pair]
    return sources[len(originals) :]


def _has_many_kinds(rows: Examples) -> bool:
    return rows.schema.multi_label or rows.entities is not None


def _kinds(*parts: Examples) -> Int[np.ndarray, " row"]:
    """As `_label_numbers`, but rows must have the same mentions too.

    Requests that fill one template with other names are what a tagger will meet, and no twins.
    """
    if any(part.entities is None for part in parts):
        return _label_numbers(*parts)
    mentions = [
        frozenset((name, duplicate_key([text[start:end]])) for start, end, name in entities)
        for part in parts
        for (text,), entities in zip(part.texts, part.entities or (), strict=True)
    ]
    return _equal_groups(list(zip(_label_numbers(*parts).tolist(), mentions, strict=True)))


def _label_numbers(*parts: Examples) -> Int[np.ndarray, " row"]:
    """A number for each row of all `parts`, which rows share if they have the same labels."""
    if not parts[0].schema.multi_label:
        return np.concatenate([part.labels for part in parts])
    return _equal_groups([tuple(np.flatnonzero(row == 1)) for part in parts for row in part.labels])


def _near_groups(texts: Texts, labels: np.ndarray, many_kinds: bool = False) -> tuple[Groups, bool]:
    """The groups, and whether they had to be split further to leave any rows to score."""
    repeated = repeat_groups(texts)
    firsts, places = np.unique(repeated, return_inverse=True)
    texts, labels = [texts[row] for row in firsts], labels[firsts]
    similar, keys = _similar(texts, labels), [duplicate_key(row)[:_LONGEST] for row in texts]
    same = similar.cosines >= _by_length(similar.pairs, keys, _LONG_SAME, _COPY)
    # A row and its copies are often the only rows with their set of labels, which is no class.
    classes = np.zeros_like(labels) if many_kinds else labels
    for finer, linked in ((False, same | _copies(similar, keys, labels)), (True, same)):
        groups = _components(similar.pairs[:, linked], len(firsts))
        if not _joins_whole_classes(groups, classes):
            return firsts[groups][places], finer
    return repeated, True


def _by_length(pairs: Pairs, keys: Sequence[str], scale: float, least: float) -> np.ndarray:
    """For each pair, a cosine that falls from `_SAME` to `least` as its rows get longer."""
    lengths = np.array([len(key) + 1 for key in keys])[pairs].mean(axis=0)
    return np.clip(scale / np.sqrt(lengths), least, _SAME)


def plain_words(text: str) -> list[str]:
    """Its words without case or punctuation. A text of nothing else, such as ":)", keeps that."""
    plain = unicodedata.normalize("NFKC", _PUNCTUATION.sub(" ", text)).casefold()
    return _PUNCTUATION.sub(" ", plain).split() or text.split()


class _Similar(NamedTuple):
    """Pairs of rows with one label that may be alike. The earlier row of a pair comes first."""

    pairs: Pairs
    cosines: Float[np.ndarray, " pair"]


def _similar(texts: Texts, labels: np.ndarray) -> _Similar:
    """A row is a TF-IDF vector of its words' character trigrams, which few edits change much."""
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    trigrams = HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), binary=True, norm=None, alternate_sign=False
    )
    plain = (" ".join(plain_words(" ".join(text[:_LONGEST] for text in row))) for row in texts)
    vectors = TfidfTransformer().fit_transform(trigrams.transform(plain)).astype(np.float32)
    pairs = _candidates(vectors.tocoo(), labels)
    chunks = 1 + pairs.shape[1] * vectors.nnz // (len(texts) * _CHUNK_CELLS)
    cosines = [
        np.ravel(vectors[first].multiply(vectors[second]).sum(axis=1))
        for first, second in np.array_split(pairs, chunks, axis=1)
    ]
    return _Similar(pairs, np.concatenate(cosines))


def _candidates(vectors: Any, labels: np.ndarray) -> Pairs:
    """A bounded number of pairs for each row, so that the cost is linear in the rows.

    The rows of a class that share a rare trigram are lined up. Each is paired with the next few,
    and with the first.
    """
    rows = vectors.row.astype(np.int64)
    grams = vectors.col.astype(np.int64) * (labels.max() + 1) + labels[rows]
    _, grams, counts = np.unique(grams, return_inverse=True, return_counts=True)
    shared = counts[grams] > 1
    rows, grams = rows[shared], grams[shared]

    order = np.lexsort((grams, counts[grams], rows))
    rows, grams = rows[order], grams[order]
    rare = np.arange(len(rows)) - np.searchsorted(rows, rows) < _RAREST
    rows, grams = rows[rare], grams[rare]

    order = np.lexsort((rows, grams))
    rows, grams = rows[order], grams[order]
    firsts = rows[np.searchsorted(grams, grams)]
    found = [(firsts * len(labels) + rows)[firsts < rows]]
    for gap in range(1, _NEIGHBOURS + 1):
        found.append((rows[:-gap] * len(labels) + rows[gap:])[grams[:-gap] == grams[gap:]])
    return np.stack(np.divmod(np.unique(np.concatenate(found)), len(labels)))


def _copies(
    similar: _Similar, keys: Sequence[str], labels: np.ndarray
) -> Bool[np.ndarray, " pair"]:
    """The pairs that look like copies of one row, in the classes that hold copies."""
    from rapidfuzz.distance import Indel

    pairs, cosines = similar
    best = np.zeros(len(keys), cosines.dtype)
    np.maximum.at(best, pairs.ravel(), np.tile(cosines, 2))
    nearest = (cosines == best[pairs]).any(axis=0) & (cosines >= _NEAREST_COPY)

    has_twin = np.zeros(len(keys), bool)
    has_twin[pairs[:, cosines >= _by_length(pairs, keys, _LONG_TWIN, _NEAREST_COPY)]] = True
    for first, second in pairs[:, nearest].T.tolist():
        if Indel.normalized_similarity(keys[first], keys[second]) >= _TWIN:
            has_twin[[first, second]] = True
    # `augment --balance` copies only some classes. One pair in a small class says nothing.
    copied = np.bincount(labels, has_twin) > _TWINS_IN_CLASS * np.bincount(labels) + 1
    copied |= has_twin.mean() > _TWINS_IN_FILE
    return copied[labels[pairs[0]]] & (nearest | (cosines >= _COPY))


def _components(pairs: Pairs, rows: int) -> Groups:
    links = scipy.sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (rows, rows))
    _, components = scipy.sparse.csgraph.connected_components(links, directed=False)
    return _equal_groups(components.tolist())


def _equal_groups(keys: Sequence[object]) -> Groups:
    firsts: dict[object, int] = {}
    return np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)], int)


def _joins_whole_classes(groups: Groups, labels: np.ndarray) -> bool:
    """Whether half of all rows are in groups that hold three quarters of their class."""
    sizes = np.bincount(groups)[groups]
    nearly_all = (sizes > 1) & (sizes > 0.75 * np.bincount(labels)[labels])
    return bool(nearly_all.mean() >= 0.5)
