"""Puts rows that came in any form into the form that a CoNLL or a Rasa file needs."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import UserError
from ..entities import Entities, Offsets
from . import conll, rasa
from .forms import Record
from .schemes import spell_tags

Layout = conll.ConllLayout | rasa.RasaLayout


def plain_layout(path: Path, marks_entities: bool) -> Layout | None:
    """That of a new file of this name, or None if that is a table."""
    if path.suffix.lower() in rasa.SUFFIXES:
        return rasa.RasaLayout()
    if path.suffix.lower() not in conll.SUFFIXES:
        return None
    if not marks_entities:
        raise UserError(f"Cannot write {path}: CoNLL is for rows with entities. Write a table.")
    return conll.ConllLayout()


def as_conll(text: str, entities: Entities, words: Offsets) -> Record:
    tokens = [text[start:end] for start, end in words]
    return {conll.TOKENS: tokens, conll.TAGS: spell_tags(entities, words)}


def as_rasa(text: str, entities: Entities) -> Record:
    spans = [{"start": start, "end": end, "entity": name} for start, end, name in entities]
    return {"text": text, "entities": spans}


def single_values(record: Record, without: Sequence[str]) -> Record:
    """The cells that a comment or an example's metadata can hold as they are."""
    return {
        name: cell
        for name, cell in record.items()
        if name not in without and not isinstance(cell, list | dict)
    }
