"""Rows with entities, in which a mention can be known by its characters."""

import dataclasses
import random
import re

import numpy as np

from textgraft import augment, data

METHODS = ("mention_replace", "mention_fill", "concat")
TYPES = ("city", "song")
MENTIONS = {
    "city": ["Wow", "Wu  W'w", "w-w 🙂 Ww", "WWW"],
    "song": ["y", "Yy y,\ty", "yo Y", "Yé"],
}
"""No other word of a row has a w or a y, nor any synonym but "very"."""

_FRAMES = ["{}", "{}", "{}", "({})", "anti-{}", "{}'s", "{},", "北{}京", " {}\n"]
_WORDS = ["q", "x", "z", "J", "good", "The", "jk", "😀", "a.", "{k}"]


def row(rng):
    text, entities = rng.choice(["", " "]), []
    for _ in range(rng.choice([1, 5, 6, 8])):
        if rng.random() < 0.35:
            name = rng.choice(TYPES)
            mention, frame = rng.choice(MENTIONS[name]), rng.choice(_FRAMES)
            start = len(text) + frame.index("{}")
            entities.append(data.Entity(start, start + len(mention), name))
            text += frame.format(mention) + " "
        else:
            text += rng.choice(_WORDS) + " "
    return text, tuple(entities)


def examples(rows=32):
    texts, entities = zip(*(row(random.Random(seed)) for seed in range(rows)), strict=True)
    labels = np.eye(3, dtype=np.float32)[np.arange(rows) % 3]
    plain = data.Examples.of([(text,) for text in texts], labels, ("a", "b", "c"))
    schema = dataclasses.replace(plain.schema, entity_types=TYPES)
    return dataclasses.replace(plain, schema=schema, entities=entities)


def corpus(tokenizer, **options):
    rows = examples()
    return data.encode(rows.texts, rows.labels, tokenizer, entities=rows.entities, **options)


def build(name, corpus):
    """One of `METHODS`, as training would apply it to this corpus."""
    if name == "mention_replace":
        method = augment.mention_replace(data.mention_pool(corpus))
    elif name == "mention_fill":
        table = np.random.default_rng(0).normal(size=(len(corpus.tokenizer), 8))
        method = augment.mention_fill(data.word_neighbours(corpus, table), k=3)
    else:
        method = augment.concat()
    return augment.with_originals(method)


def assert_true_to(text, entities, known=MENTIONS):
    """Each entity is a real mention of its type, and no part of a mention is outside them."""
    edges = [0, *(edge for entity in entities for edge in entity[:2]), len(text)]
    assert edges == sorted(edges), (text, entities)
    for start, end, name in entities:
        assert text[start:end] in known[name], (text, entities)
    outside = "".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
    assert not re.search("[wWyY🙂]", outside.replace("very", "")), (text, entities)
