"""The kernels again, on Python lists. It shares no code with the package."""

from typing import NamedTuple

import jax
import numpy as np

PADDING, SPECIAL, FIRST, LATER = range(4)


class Word(NamedTuple):
    ids: tuple
    row: int
    number: int


def rows_of(batch):
    batch = jax.device_get(batch)
    return [jax.tree.map(lambda x, i=i: x[i], batch) for i in range(len(batch.ids))]


def texts_of(row, whole=True):
    """A row's texts as lists of words. It asserts that the row is well formed.

    Unless `whole`, a word's pieces may come from different words.
    """
    texts, frame = [[] for _ in range(row.text_count)], ""
    fields = (row.ids, row.roles, row.segments, row.source_row, row.source_word)
    for token, role, segment, origin, number in np.stack(fields, axis=1).tolist():
        if role == FIRST:
            texts[segment].append(Word((token,), origin, number))
        elif role == LATER:
            word = texts[segment].pop()
            assert (word.row, word.number) == (origin, number) or not whole
            texts[segment].append(word._replace(ids=(*word.ids, token)))
        elif role == PADDING:
            assert (token, segment, origin, number) == (row.pad_id, 0, -1, -1)
        frame += {PADDING: "_", SPECIAL: "|"}.get(role, str(segment))
    pieces = [sum(len(word.ids) for word in text) for text in texts]
    expected = "|" + "".join(f"{str(segment) * n}|" for segment, n in enumerate(pieces))
    assert frame == expected.ljust(len(frame), "_")
    return texts


def splice(texts, donor_texts, spans, donor_spans, width):
    """The spliced texts, and the donor's share of their words. Spans count within each text."""
    marked = [
        [(word, 0) for word in text[:a]]
        + [(word, 1) for word in donor[c:d]]
        + [(word, 0) for word in text[b:]]
        for text, donor, (a, b), (c, d) in zip(texts, donor_texts, spans, donor_spans, strict=True)
    ]
    allowed = [sum(len(word.ids) for word, _ in text) for text in marked]
    while sum(allowed) + len(texts) + 1 > width:
        allowed[0 if allowed[0] > allowed[-1] else -1] -= 1
    for text, limit in zip(marked, allowed, strict=True):
        while sum(len(word.ids) for word, _ in text) > limit:
            text.pop()
    flags = [flag for text in marked for _, flag in text]
    return [[word for word, _ in text] for text in marked], sum(flags) / max(1, len(flags))


def concat(row, donor_first):
    """The texts and labels of a row that is joined to its donor, or None if it is left as it is."""
    own, lent = texts_of(row), texts_of(row.donor)
    gaps = [(0, 0) if donor_first else (len(text), len(text)) for text in own]
    texts, share = splice(own, lent, gaps, [(0, len(text)) for text in lent], len(row.ids))
    whole = sum(map(len, texts)) == sum(map(len, own + lent))
    if row.donor.row == row.row or (row.multi_label and not whole):
        return None
    both = list(zip(row.labels.tolist(), row.donor.labels.tolist(), strict=True))
    return texts, [max(a, b) if row.multi_label else (1 - share) * a + share * b for a, b in both]


def candidates(row, low=10, high=30):
    """For each text, its phrases that hold `low` to `high` percent of its words."""
    found, first = [], 0
    for text in texts_of(row):
        n = len(text)
        found.append(
            [
                (start - first, end - first, category)
                for start, end, category in row.spans.tolist()
                if first <= start < end <= first + n and low * n <= 100 * (end - start) <= high * n
            ]
        )
        first += n
    return found


def assert_same(a, b):
    for left, right in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_array_equal(left, right)


def assert_close(a, b):
    for left, right in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_allclose(left, right, rtol=1e-4, atol=1e-4)


def units_of(row):
    """A single text as (tag, words): each mention, and each word outside one."""
    units = []
    for word, tag in zip(texts_of(row)[0], row.entities[row.roles == FIRST].tolist(), strict=True):
        if tag > 0 and tag % 2 == 0:
            assert units[-1][0] == tag - 1
            units[-1][1].append(word)
        else:
            units.append((tag, [word]))
    later = row.roles == LATER
    assert (row.entities == np.roll(row.entities, 1))[later].all()
    assert not row.entities[row.roles < FIRST].any()
    return units


def fitted(units, width):
    """The first units that fit between two special tokens."""
    while sum(len(word.ids) for _, words in units for word in words) + 2 > width:
        units = units[:-1]
    return units


def splice_units(units, donor_units, span, donor_span, width):
    """`splice`, where a span takes all of each unit that it touches."""

    def cut(units, start, end):
        owners = [place for place, (_, words) in enumerate(units) for _ in words] + [len(units)]
        return owners[start], owners[end - 1] + 1 if start < end else owners[start]

    (a, b), (c, d) = cut(units, *span), cut(donor_units, *donor_span)
    return fitted(units[:a] + donor_units[c:d] + units[b:], width)
