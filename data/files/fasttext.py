"""Reads fastText's lines, in which a word such as `__label__good` gives the label."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from .options import ReadOptions
from .text import lines_of

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1_000_000
_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
# A label that has a separator inside it is a table's cell.
_AT_AN_END = re.compile(r"^\s*__label__[^\s,;|]+,?\s+\S|\s__label__[^\s,;|]+\s*$")


def is_fasttext(text: str, options: ReadOptions) -> bool:
    """Whether the lines are fastText's, as opposed to a table's with such labels in a column."""
    head = text[:_SAMPLE_CHARACTERS]
    if options.separator or options.header or "__label__" not in head:
        return False
    lines = list(itertools.islice(filter(str.strip, lines_of(head)), _SAMPLE_LINES))
    labelled = [bool(_AT_AN_END.search(line)) for line in lines]
    tabs = {line.count("\t") for line in lines}
    by_number = any(
        (name or "").isdecimal() for name in (options.text_column, options.label_column)
    )
    if len(tabs) == 1 and min(tabs) >= (1 if by_number else 2):
        return False
    if labelled[0]:
        return True
    has_header = any(map(options.is_column_name, re.split(r'[\t,;|"]', lines[0])))
    return not has_header and sum(labelled) >= len(lines) / 10


def has_label_cells(text: str) -> bool:
    """Whether the first line has such a label in a cell of its own."""
    first = next(lines_of(text[:_SAMPLE_CHARACTERS]), "")
    return any(cell.strip('" ').startswith("__label__") for cell in re.split(r"[\t,;|]", first))


def read_fasttext(text: str) -> tuple[dict[str, Sequence[Any]], list[int]]:
    """The columns, and each row's line. If any line has several labels, all have a list."""
    texts, labels, lines = [], list[Any](), []
    for number, line in enumerate(lines_of(text), 1):
        if line := line.lstrip():
            names = [name.rstrip(",") for name in _LABEL.findall(line)]
            rest = _LABEL.sub("", line)
            ends_in_label = line.split()[-1].startswith("__label__")
            texts.append(rest.rstrip() if ends_in_label else rest)
            labels.append(names or None)
            lines.append(number)
    # fastText's own examples put a comma between the label and the text.
    labelled = [row for row, label in enumerate(labels) if label]
    for comma in (re.compile(r"\A[,;|]\s*"), re.compile(r" ?[,;|]\Z")):
        if sum(bool(comma.search(texts[row])) for row in labelled) > 0.8 * len(labelled):
            for row in labelled:
                texts[row] = comma.sub("", texts[row])
    if any(labels[row][1:] for row in labelled):
        return {"text": texts, "label": labels}, lines
    return {"text": texts, "label": [own and own[0] for own in labels]}, lines
