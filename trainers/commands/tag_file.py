"""`launch.py predict` with a tagger: marks the entities of a file's rows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...data.entity_task import Tagged
from ...data.examples import NO_CLASSES
from ...data.files import conll
from ...data.files.options import ReadOptions
from ...data.files.schemes import spell_tags, words_to_tag
from ...data.files.tables import Table
from ...data.files.to_tag import rows_to_tag, write_tags
from ...data.files.writing import Output
from ...errors import UserError
from ..evaluation.cross_validation import HeldOut
from ..learners.saved_model import SavedModel
from .predictions import AddedColumns, Predicted, count_unreadable, scorable, scores_of

_ENTITIES, _TAGS = "predicted_entities", "predicted_tags"


def tag_file(
    saved: SavedModel,
    table: Table,
    out: Output,
    options: ReadOptions,
    min_confidence: float,
    top_k: int | None,
) -> Predicted:
    """An entity or an intent is left out if it is less sure than `min_confidence`."""
    schema = saved.model.schema
    rows, annotated = rows_to_tag(table, schema, options)
    intents = None if schema.classes == NO_CLASSES else AddedColumns(table, schema, top_k)
    if top_k and not intents:
        raise UserError("--top-k is for intents, and this model has none.")
    added: dict[str, list[Any]] = {_ENTITIES: [[_described("a", 0, 1, "type", 1.0)]]}
    added |= {_TAGS: [["O"]]} if rows.schema.tokenised else {}
    if taken := added.keys() & table.columns.keys():
        raise UserError(
            f"{table.source} has a column {min(taken)!r}, which the result needs. Rename it."
        )
    logits, task = saved.model.logits(rows.texts), rows.schema.task
    answers, shares = task.decide(logits), task.probabilities(logits)
    kept = [_surest(answer, min_confidence) for answer in answers]
    blank = np.array([not text.strip() for (text,) in rows.texts])
    sure = shares.max(axis=1) >= min_confidence

    def records() -> Iterator[dict[str, Any]]:
        for row, ((text,), own) in enumerate(zip(rows.texts, kept, strict=True)):
            cells: dict[str, Any] = {_ENTITIES: described_entities(text, own)}
            if rows.schema.tokenised:
                cells[_TAGS] = spell_tags(own.entities, words_to_tag(text, own.entities, True))
            if intents and blank[row]:
                cells |= dict.fromkeys(intents.types)
            elif intents:
                cells |= intents.cells(shares[row], np.array(own.intent), sure=sure[row])
            yield table.record(row) | cells

    if out.path.suffix.lower() in conll.SUFFIXES:
        named = [
            (own.entities, schema.classes[own.intent] if intents and is_sure else None)
            for own, is_sure in zip(kept, sure & ~blank, strict=True)
        ]
        write_tags(out, rows, named)
    else:
        out.write({**table.columns, **added, **(intents.types if intents else {})}, records())
    found, written = (sum(len(own.entities) for own in each) for each in (answers, kept))
    done = Predicted(
        len(rows),
        int(np.sum(~sure & ~blank)),
        int(blank.sum()),
        count_unreadable(saved, rows.texts),
        entities=written,
        unsure_entities=found - written,
    )
    if not (scored := scorable(annotated, rows.texts, table, saved) & ~blank).any():
        return done
    held = HeldOut(rows.select(np.flatnonzero(scored)), logits[scored], answers=answers[scored])
    return done._replace(scores=scores_of(saved, held))


def described_entities(text: str, answer: Tagged) -> list[dict[str, Any]]:
    pairs = zip(answer.entities, answer.confidences, strict=True)
    return [_described(text, *entity, chance) for entity, chance in pairs]


def _described(text: str, start: int, end: int, name: str, chance: float) -> dict[str, Any]:
    found = {"start": start, "end": end, "type": name, "text": text[start:end]}
    return found | {"confidence": round(chance, 6)}


def _surest(answer: Tagged, least: float) -> Tagged:
    kept = [place for place, chance in enumerate(answer.confidences) if chance >= least]
    return dataclasses.replace(
        answer,
        entities=tuple(answer.entities[place] for place in kept),
        confidences=tuple(answer.confidences[place] for place in kept),
    )
