"""Which column holds a table's entities, and which others would go stale if a text changed."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ...errors import UserError
from .annotations import ANNOTATIONS
from .candidates import is_suggestion
from .columns import asked_for, find_text_columns
from .label_cells import as_collection
from .markup import count_marks
from .options import LABEL_NAMES, ReadOptions, folded
from .schemes import has_prefix, is_tag
from .span_forms import span_results, without_spans
from .spans import is_span, is_typed_span, items_in
from .tables import Table
from .tag_forms import holds_lists, tags_in

log = logging.getLogger(__name__)

_TOKEN_NAMES = ("tokens", "words", "token", "word")
_SPAN_NAMES = ("entities", "spans", "ents", "slots")
_TAG_NAMES = ("ner_tags", "ner", "ner_labels", "bio", "bio_tags", "iob", "iob_tags", "slot_labels")
_LOOSE_NAMES = ("tags", "labels", "label", "tag")
_USUAL_NAMES = (*_SPAN_NAMES, *_TAG_NAMES, *_LOOSE_NAMES)  # Offsets first: they need no tokens.
_LEAST_MARKED = 0.1  # The share of rows from which marks in the text are taken for entities.


class EntityColumn(NamedTuple):
    name: str
    kind: Literal["spans", "results", "tags", "inline"]

    @property
    def is_named(self) -> bool:
        """Whether its name says that it holds entities."""
        return _leaf(self.name) in (*_USUAL_NAMES, *ANNOTATIONS)


def find_entity_column(table: Table, options: ReadOptions, expected: bool) -> EntityColumn | None:
    """`expected` is as for `read_entities`."""
    tokens = token_column(table, options)
    if asked := asked_for(table, options.entity_column, options.entity_flag("entity_column")):
        return _by_content(table, asked, tokens) or _as_asked(table, asked)
    nested = [name for name in table.nested if _leaf(name) in _USUAL_NAMES]
    names = [name for name in (*table.columns, *nested) if name != tokens]
    names = [name for name in names if not is_suggestion(name)]
    found = [own for name in names if (own := _by_content(table, name, tokens))]
    for name in (*ANNOTATIONS, *_USUAL_NAMES):
        if named := [own for own in found if _leaf(own.name) == name]:
            found = named
            break
    if len(found) > 1 and options.entities is not False:
        raise UserError(
            f"{table.source} has entities in {' and '.join(repr(own.name) for own in found)}. "
            f"Choose one with {options.entity_flag('entity_column')}."
        )
    if found:
        return found[0]
    if options.entities is not False:
        _refuse_a_row_for_each_token(table)
    if text := _marked_text(table, options, expected):
        return EntityColumn(text, "inline")
    return _empty_column(table) if expected else None


def _empty_column(table: Table) -> EntityColumn | None:
    """One that is named as entities are, but lists none."""
    for name in filter(None, map(table.find, _SPAN_NAMES)):
        if not any(map(items_in, table.sample(name))):
            return EntityColumn(name, "spans")
    return None


def _by_content(table: Table, name: str, tokens: str | None) -> EntityColumn | None:
    cells = table.sample(name)
    if not any(isinstance(cell, str | list | tuple | dict) for cell in cells):
        return None
    if name in ANNOTATIONS and any(map(span_results, cells)):
        return EntityColumn(name, "results")
    items = [item for cell in cells for item in items_in(cell)]
    is_named = _leaf(name) in (*_SPAN_NAMES, *_LOOSE_NAMES)
    if any(map(is_span if is_named else is_typed_span, items)):
        return EntityColumn(name, "spans")
    return EntityColumn(name, "tags") if _holds_tags(table, name, tokens) else None


def _holds_tags(table: Table, name: str, tokens: str | None) -> bool:
    rows = [tags_in(cell) for cell in table.sample(name)[:200]]
    tags, is_named = list(itertools.chain(*rows)), _leaf(name) in _TAG_NAMES
    if tokens and holds_lists(table, name):
        is_loose = _leaf(name) in (*_LOOSE_NAMES, *_SPAN_NAMES) and _is_parallel(
            table, name, tokens
        )
        if is_named or (is_loose and ("O" in tags or all(map(str.isdecimal, tags)))):
            return True
    if len(tags) == len(rows):
        return False
    if is_named and ("O" in tags or all(map(str.isdecimal, tags))):
        return True
    is_sure = "O" in tags or _leaf(name) in (*_TAG_NAMES, *_SPAN_NAMES)
    return is_sure and bool(tags) and sum(map(is_tag, tags)) >= 0.8 * len(tags)


def _as_asked(table: Table, name: str) -> EntityColumn:
    cells = table.sample(name)
    if any(isinstance(cell, str) and count_marks(cell)[0] for cell in cells):
        return EntityColumn(name, "inline")
    items = [item for cell in cells for item in items_in(cell)]
    is_plain = items and not any(isinstance(item, dict | list | tuple) for item in items)
    return EntityColumn(name, "tags" if is_plain else "spans")


def _refuse_a_row_for_each_token(table: Table) -> None:
    for name in table.columns:
        cells = table.sample(name)
        if "O" in cells and all(map(is_tag, cells)) and any(has_prefix(c) and c[1:] for c in cells):
            raise UserError(
                f"{table.source} has a row for each token, with its tag in {name!r}. Save it as "
                "CoNLL, with a token and its tag on each line and a blank line after each sentence."
            )


def _marked_text(table: Table, options: ReadOptions, expected: bool) -> str | None:
    """The column of the text, if that has entities inside it."""
    cells = (cell for name in table.columns for cell in table.sample(name))
    if not any("](" in cell or "]{" in cell for cell in map(str, cells)):
        return None
    try:
        text, *pair = find_text_columns(table, dataclasses.replace(options, label_column=None))
    except UserError:  # Whoever reads the texts may know their column, or else will say this.
        return None
    return text if not pair and _marks_entities(table, text, options, expected) else None


def _marks_entities(table: Table, text: str, options: ReadOptions, expected: bool) -> bool:
    """Whether the marks in a column of text are entities, and not Markdown or code."""
    counts = [count_marks(str(cell)) for cell in table.sample(text)]
    rows = sum(marks > 0 for marks, _ in counts)
    if expected or not rows:
        return rows > 0
    if sum(marks - links for marks, links in counts) <= 0:
        return False
    if rows >= max(_LEAST_MARKED * len(counts), min(2, len(counts))):
        labels = [name for name in table.columns if folded(name) in LABEL_NAMES - {"intent"}]
        if labels and options.entities is None:
            raise UserError(
                f"{table.source} has marks such as [words](name) beside the labels in "
                f"{labels[0]!r}. If they are entities, set {options.entity_flag('entity_column')} "
                f"to {text!r}. If they are links, set {options.label_setting('entities', False)}."
            )
        return bool(options.entities) or not labels
    log.warning(
        f"{table.source}: a few texts have marks such as [words](name), which are read as text. If "
        f"they are entities, set {options.entity_flag('entity_column')} to {text!r}."
    )
    return False


def token_column(table: Table, options: ReadOptions) -> str | None:
    """The column that has a list of each row's tokens, if there is one."""
    asked = asked_for(table, options.text_column, options.flag("text_column"))
    usual = (*_TOKEN_NAMES, "text", "sentence")
    names = [asked] if asked else [own for name in usual if (own := table.find(name))]
    return next((name for name in names if _holds_tokens(table, name)), None)


def _holds_tokens(table: Table, name: str) -> bool:
    """A list of whole sentences is none."""
    if not holds_lists(table, name):
        return False
    items = [item for cell in table.sample(name) for item in as_collection(cell)]
    return sum(isinstance(own, str) and " " not in own for own in items) > 0.8 * len(items)


class Dependants(NamedTuple):
    """The other columns that describe a row's text piece by piece.

    Attributes:
        tokens: Those that list its tokens, as strings or as Prodigy's objects.
        per_token: Those that have a value for each token, such as its part of speech.
        spans: Those that have other spans somewhere inside them.
    """

    tokens: Sequence[str] = ()
    per_token: Sequence[str] = ()
    spans: Sequence[str] = ()


def find_dependants(table: Table, text: str, *others_read: str) -> Dependants:
    own = {table.locate(name)[0] for name in (text, *others_read)}
    others = [name for name in table.columns if name not in own and table.sample(name)]
    tokens = [
        n
        for n in others
        if folded(n) in _TOKEN_NAMES and isinstance(as_collection(table.sample(n)[0]), list)
    ]
    others = [name for name in others if name not in tokens]
    spans = [name for name in others if any(without_spans(c) != c for c in table.sample(name))]
    words = tokens[0] if tokens else text
    unnamed = [name for name in others if folded(name) not in (*LABEL_NAMES, "text")]
    per_token = [name for name in unnamed if name not in spans and _is_parallel(table, name, words)]
    return Dependants(tokens, per_token, spans)


def _is_parallel(table: Table, name: str, words: str) -> bool:
    """Whether a column has a value for each of the words, in nearly every row that fills it."""
    pairs = zip(*(map(_length, table.cells(own)[:200]) for own in (name, words)), strict=True)
    lengths = [(own, other) for own, other in pairs if own and other > 1]
    return bool(lengths) and sum(own == other for own, other in lengths) >= 0.8 * len(lengths)


def _length(cell: object) -> int:
    items = as_collection(cell)
    return len(items) if isinstance(items, list | tuple) else len(str(cell or "").split())


def _leaf(name: str) -> str:
    return folded(name.rpartition(".")[2])
