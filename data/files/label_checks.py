"""Refuses labels that are not classes: scores and ids."""

import collections
import logging
import re
from collections.abc import Mapping, Sequence

from ...errors import UserError
from .options import ReadOptions, folded
from .tables import Table

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000

_NUMBER = re.compile(r"[+\-−]?(?:\d+|(?=[.,]\d))(?:[.,](?P<decimals>\d+))?(?:[eE][+-]?\d+| ?%)?")
_FEW_FRACTIONS = 5  # As in 0, 0.25, 0.5, 0.75 and 1.
_LONGEST_SCALE = 11  # Whole numbers from 0 to 10.
_BATCH_ROWS = 256  # Among so few rows of a dataset with many classes, most labels may differ.
_QUANTITIES = frozenset(
    ["score", "rating", "points", "price", "cost", "amount", "age", "count", "percent"]
) | {"percentage", "similarity", "duration", "salary", "votes", "likes"}


def check_classes(
    rows: Mapping[str, Sequence[int]], table: Table, column: str | None, options: ReadOptions
) -> None:
    """`rows` has each class's rows of `table`. `column` is None for labels given as a list."""
    if column is None:
        start, remedy = "The list of labels", "Give each text the name or number of its class."
    else:
        start = f"{table.source}: the label column {column!r}"
        remedy = f"Choose a column of classes with {options.setting('label_column', 'NAME')}."
    if not rows:
        raise UserError(f"{start} holds no labels. {remedy}")
    if len(rows) == 1 and options.training:
        raise UserError(
            f"{start} holds only {next(iter(rows))!r}, and training needs two classes or more. "
            + remedy
        )
    if len(rows) > MAX_CLASSES:
        raise UserError(
            f"{start} has {len(rows):,} different values; the limit is {MAX_CLASSES:,}. {remedy}"
        )
    numeric = all(map(_NUMBER.fullmatch, rows))
    if numeric and options.numeric_classes:
        return
    insist = f"If each number is a class, set {options.setting('numeric_classes', True)}."
    if any("," in name for name in rows):
        insist += f" If commas join labels, set {options.label_setting('label_separator', ',')}."
    labelled = sum(map(len, rows.values()))
    if numeric and _look_like_scores(rows, column):
        names = list(rows)
        raise UserError(
            f"{start} has {len(rows):,} different numbers, from {names[0]} to {names[-1]}, which "
            "look like a regression target: continuous scores or amounts, and not classes. "
            f"textgraft only classifies, so group them into a few classes. {insist}"
        )
    may_be_a_batch = options.from_python and not options.training and labelled <= _BATCH_ROWS
    if len(rows) > 20 and len(rows) > 0.9 * labelled and not may_be_a_batch:
        raise UserError(
            f"{start} has {len(rows):,} different values in {labelled:,} rows, so it holds "
            f"ids, scores or text. {f'{remedy} {insist}' if numeric else remedy}"
        )


def _look_like_scores(rows: Mapping[str, Sequence[int]], column: str | None) -> bool:
    """Whether labels are scores, unlike stars, class numbers, a few fractions or codes like 1.2."""
    matches = filter(None, map(_NUMBER.fullmatch, rows))
    decimals = {match[0]: match["decimals"] for match in matches if match["decimals"]}
    if not decimals:
        words = folded(column or "").split("_")
        is_quantity = words[-1] in _QUANTITIES or any(name.endswith("%") for name in rows)
        return is_quantity and len(rows) > _LONGEST_SCALE
    if all("," in name and set(name.split(",")) <= rows.keys() for name in decimals):
        return False  # "1,2" beside 1 and 2 is two labels.
    if _are_outline_codes(list(rows)):
        return False
    all_differ = len(rows) > 3 and all(len(own) == 1 for own in rows.values())
    return len(rows) > _FEW_FRACTIONS or all_differ


def _are_outline_codes(names: Sequence[str]) -> bool:
    """Whether the part after the dot counts up anew in each group, and stops short of a scale."""
    groups = collections.defaultdict(set)
    for name in names:
        if not (code := re.fullmatch(r"(\d+)(?:\.(\d\d?))?", name)):
            return False
        groups[int(code[1])].add(int(code[2] or 0))
    counts = [sorted(groups[group] - {0}) for group in sorted(groups)]
    if any(own != list(range(1, len(own) + 1)) for own in counts):
        return False
    if len(counts) == 1:
        return 0 not in groups
    return any(len(own) != 9 for own in counts[:-1])


def check_texts(
    rows: Mapping[str, Sequence[int]],
    texts: Sequence[tuple[str, ...]],
    table: Table,
    options: ReadOptions,
) -> None:
    """Refuses a class in which no row has text, such as a line of totals."""
    for name, own in rows.items():
        if not any(text.strip() for row in own for text in texts[row]):
            raise UserError(
                f"{table.where(own[0])}: no row with the label {name!r} has any text. Remove the "
                f"row if it is no example, or choose the text with {options.flag('text_column')}."
            )


def report_lone_rows(rows: Mapping[str, Sequence[int]], table: Table) -> None:
    """Reports classes with a single row, so that a typo does not become a class unnoticed."""
    lone = [f"{name!r} ({table.where(own[0])})" for name, own in rows.items() if len(own) == 1]
    if lone:
        log.warning(
            f"Classes with a single row ({len(lone)}), which may be mistakes: "
            f"{', '.join(lone[:10])}."
        )
