"""A sample of a method's edits to rows with entities, in which each mention is marked."""

from collections.abc import Sequence
from typing import Any

from ... import augment
from ...augment import MentionPool
from ...data import Corpus
from ...data.entities import Entities
from ...data.examples import NO_CLASSES, Text
from ..chain import Chain
from ..offline.copy import Copy
from ..offline.edit import pool_in


def pool_of_step(chain: Chain) -> MentionPool | None:
    """The mentions that a training step draws from, if any. No network is loaded for them."""
    if chain.providers.rows.entities is None or chain.tokenizer is None:
        return None
    parts = []
    for call in chain.online:
        texts = chain.providers.rows.texts if call.method.has_pool else None
        parts += chain.providers.parts([call], chain.tokenizer, texts)
    return pool_in(augment.chain(*(part.augmentation for part in parts)))


def marked_edit(edit: Copy, corpus: Corpus, classes: Sequence[str]) -> dict[str, Any]:
    """Its source is a row of the `corpus`, which has a long text as several windows."""
    shown: dict[str, Any] = {
        "before": _marked(corpus.texts[edit.row], corpus.rows[edit.row].entities),
        "label": None,
        "after": _marked(edit.texts, edit.entities),
        "labels": {},
    }
    if classes != NO_CLASSES:
        shown["label"] = classes[corpus.labels[edit.row].argmax()]
        shares = zip(classes, edit.labels.tolist(), strict=True)
        shown["labels"] = {name: share for name, share in shares if share}
    return shown


def _marked(texts: Text, entities: Entities) -> Text:
    """As in "to [Oslo](city)"."""
    (text,) = texts
    for start, end, name in reversed(entities):
        text = f"{text[:start]}[{text[start:end]}]({name}){text[end:]}"
    return (text,)
