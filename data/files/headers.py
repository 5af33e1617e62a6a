"""From rows of cells to named columns: the title, the header, blank rows and blank columns."""

import collections
import logging
import re
from pathlib import Path
from typing import Any

from ...errors import UserError
from .delimited import Row
from .options import ReadOptions, folded

log = logging.getLogger(__name__)

_MAX_TITLE_ROWS = 20


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_number(cell: Any) -> bool:
    return re.fullmatch(r"[+-]?\d+([.,]\d+)?", str(cell).strip()) is not None


def name_columns(
    rows: list[Row], path: Path, options: ReadOptions, *, aligned: bool
) -> tuple[dict[str, list[Any]], list[int]]:
    """The columns by name, and the line of each row. A column with no name goes by its number.

    Args:
        aligned: Whether cells are sure to lie in their column, as in a spreadsheet. In a text
            file, a row of another width is a sign of a stray separator or line break.
    """
    # In a file of one column, "" is an empty text and not a blank row.
    one_column = all(len(row.cells) <= 1 for row in rows)
    kept = [row for row in rows if (row.cells if one_column and not aligned else _filled(row))]
    if not kept:
        return {}, []
    if blank := sum(row.line < kept[-1].line for row in rows) - len(kept) + 1:
        log.info("%s: skipped %d blank rows.", path, blank)

    at = _find_header(kept, path, options)
    if at is None:
        log.info("%s has no header; its columns are numbered from 1.", path)
        width = collections.Counter(len(row.cells) for row in kept).most_common(1)[0][0]
        header, body = [""] * width, kept
    else:
        if at:
            log.info("%s: skipped %d title rows above line %d.", path, at, kept[at].line)
        header = kept[at].cells
        body = [row for row in kept[at + 1 :] if one_column or row.cells != header]
        if repeats := len(kept) - at - 1 - len(body):
            log.warning("%s: skipped %d repeats of the header.", path, repeats)

    names = ["" if is_blank(cell) else str(cell).strip() for cell in header]
    if aligned:
        names += [""] * (max(len(row.cells) for row in kept) - len(names))
    else:
        _check_widths(names, body, path, options)
    columns = {}
    for index, name in enumerate(names):
        cells = [row.cells[index] if index < len(row.cells) else None for row in body]
        if name in columns:
            raise UserError(f"{path} has two columns named {name!r}. Rename one of them.")
        if name or not all(map(is_blank, cells)):
            columns[name or str(index + 1)] = cells
    return columns, [row.line for row in body]


def _filled(row: Row) -> list[Any]:
    return [cell for cell in row.cells if not is_blank(cell)]


def _find_header(rows: list[Row], path: Path, options: ReadOptions) -> int | None:
    if options.header is False:
        return None
    top = rows[: _MAX_TITLE_ROWS + 1]
    wide = sum(len(_filled(row)) > 1 for row in rows[:200]) > 1
    first = next((at for at, row in enumerate(top) if len(_filled(row)) > wide), 0)
    for at, row in enumerate(top[first:], first):
        known = sum(map(options.is_column_name, row.cells)) and sum(
            options.is_column_name(cell) for cell in _unrepeated(row, rows[at + 1 :])
        )
        # Further down, one familiar word is more likely to be data than a column's name.
        if known > (at > first):
            return at
        two_headers = at == first + 1 and known
        if two_headers and all(_looks_like_header(r, rows[at + 1 :]) for r in (top[first], row)):
            return at
    if options.header:
        return first
    if not _looks_like_header(rows[first], rows[first + 1 :]):
        return None
    log.warning(
        f"{path}: line {rows[first].line} is taken as the header: {_filled(rows[first])}. If it is "
        f"data, add a header{options.or_set('header', 'false')}"
    )
    return first


def _unrepeated(row: Row, below: list[Row]) -> list[Any]:
    """The cells that do not come again in their column, as a label would."""
    others = [other.cells for other in below if other.cells != row.cells]
    return [
        cell
        for index, cell in enumerate(row.cells)
        if not is_blank(cell)
        and folded(cell) not in map(folded, {cells[index] for cells in others if cells[index:]})
    ]


def _looks_like_header(row: Row, below: list[Row]) -> bool:
    cells = _filled(row)
    if not below or any(map(is_number, cells)) or len(_unrepeated(row, below)) < len(cells):
        return False
    for index, cell in enumerate(row.cells):
        column = [other.cells[index] for other in below[:200] if other.cells[index:]]
        if not is_blank(cell) and column and all(map(is_number, column)):
            return True
    return len(cells) > 1 and all(
        len(str(cell).split()) <= 3
        and len(str(cell)) <= 40
        and str(cell).strip()[-1] not in ".!?。"
        for cell in cells
    )


def _check_widths(names: list[str], body: list[Row], path: Path, options: ReadOptions) -> None:
    # Trailing unnamed columns that are mostly empty hold only what a stray separator pushed there.
    width = len(names)
    while width > 1 and not names[width - 1]:
        used = sum(not all(map(is_blank, row.cells[width - 1 : width])) for row in body)
        if used >= len(body) / 2:
            break
        width -= 1
    for line, cells in body:
        if len(cells) < width or not all(map(is_blank, cells[width:])):
            raise UserError(
                f"{path}, line {line}: expected {width} cells but found "
                f"{len(cells) if len(cells) < width else len(_filled(Row(line, cells)))}: "
                f"{str(cells)[:200]}. Give every row all its cells, and put quotes around a text "
                "that holds the separator or a line break"
                + options.or_set("separator", "CHARACTER")
            )
