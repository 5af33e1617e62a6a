"""Settles which columns hold the labels, where there may be several."""

import collections
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..examples import LabelForm
from .candidates import label_candidates, named_labels, tracker_summary
from .columns import find_label_column, listed_columns, repeats_values
from .headers import is_blank
from .label_cells import label_key, labels_in
from .options import LABEL_NAMES, ReadOptions, folded
from .tables import Table
from .yes_no import varies, yes_no_columns

log = logging.getLogger(__name__)

_ORDINAL = "primary|main|first|secondary|second|third|tertiary|other|extra|additional"
_NUMBERED = re.compile(rf"(?:(?:{_ORDINAL})_)?(.+?)s?(?:_(?:{_ORDINAL}))?(?:[_.]?#?\(?\d+\)?)?")
_STEMS = LABEL_NAMES | {"tag", "genre", "code", "theme", "emotion", "aspect", "clas"}


class LabelColumns(NamedTuple):
    """`yes_no` says that each is a label of its own, and not a place for any label."""

    names: Sequence[str]
    yes_no: bool = False


def find_label_columns(table: Table, texts: Sequence[str], options: ReadOptions) -> LabelColumns:
    if listed := listed_columns(table, options):
        marked = yes_no_columns(table, texts)
        return LabelColumns(listed, all(n in marked or not table.sample(n) for n in listed))
    if options.label_column:
        if (
            options.multi_label
            and len(own := numbered_columns(table, texts, options.label_column)) > 1
        ):
            return LabelColumns(own)
    elif not tracker_summary(table):
        if marked := _yes_no(table, texts, options):
            return LabelColumns(marked, yes_no=True)
        if numbered := _numbered_unprompted(table, texts, options):
            return LabelColumns(numbered)
    return LabelColumns([find_label_column(table, options, texts)])


def label_columns_like(table: Table, texts: Sequence[str], like: LabelForm) -> LabelColumns | None:
    """The columns that answer to those of the training rows, if the table has any of them."""
    names = [own for name in like.columns if (own := table.find(name)) and own not in texts]
    if not names:
        return None
    if not like.marks:
        more = numbered_columns(table, texts, names[0]) if len(like.columns) > 1 else []
        return LabelColumns(list(dict.fromkeys([*names, *more])))
    if lacking := [name for name in like.columns if not table.find(name)]:
        log.warning(
            f"{table.source} has no column for {len(lacking)} labels, such as {lacking[0]!r}, so "
            "they are taken to apply to none of its rows."
        )
    return LabelColumns(names, yes_no=True)


def _yes_no(table: Table, texts: Sequence[str], options: ReadOptions) -> list[str]:
    """The yes/no columns, unless another column may hold the label."""
    named = named_labels(table, texts)
    if named and not options.multi_label:
        return []
    marked = yes_no_columns(table, texts)
    if len(marked) < 2 or not set(named) <= set(marked):
        return []
    candidates = label_candidates(table, texts)
    marked = marked if named else [name for name in marked if name in candidates]
    if not options.multi_label:
        if sum(varies(table, name) for name in marked) < 2:
            return []
        others = [name for name in candidates if name not in marked]
        if any(name not in table.columns or repeats_values(table, name) for name in others):
            return []
    return marked


def _stem(name: str) -> str:
    parts = _NUMBERED.fullmatch(folded(name))
    return parts[1] if parts else name


def numbered_columns(table: Table, texts: Sequence[str], name: str) -> list[str]:
    """The columns that are named as `name` is, but for a number or a word such as "second".

    The fullest comes first.
    """
    found = [own for own in table.columns if own not in texts and _stem(own) == _stem(name)]
    return sorted(found, key=lambda own: sum(map(is_blank, table.cells(own))))


def _numbered_unprompted(table: Table, texts: Sequence[str], options: ReadOptions) -> list[str]:
    """Such columns may also be annotators, who often agree, or the levels of a hierarchy."""
    stems = collections.Counter(_stem(name) for name in table.columns if name not in texts)
    found = [stem for stem, count in stems.items() if count > 1 and stem in _STEMS]
    if len(found) != 1 or options.multi_label is False:
        return []
    names = numbered_columns(table, texts, found[0])
    if not set(named_labels(table, texts)) <= set(names):
        return []
    if options.multi_label:
        return names
    keys = [[{*map(label_key, labels_in(cell))} for cell in table.cells(name)] for name in names]
    rows = [(first, set().union(*others)) for first, *others in zip(*keys, strict=True) if first]
    both = [(first, others) for first, others in rows if others]
    if not both or sum(not first.isdisjoint(others) for first, others in both) > len(both) / 4:
        return []
    firsts = set().union(*(first for first, _ in rows))
    shared = any(not firsts.isdisjoint(others) for _, others in both)
    has_gaps = len(both) < len(rows)
    if shared != has_gaps:
        raise options.which_task(
            f"{table.source}: {names[1]!r} could hold more labels for the rows of {names[0]!r}, or "
            "something else."
        )
    return names if shared else []
