"""The rows of the CoNLL files in $TEXTGRAFT_DATA, for entities.py and its peers."""

from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    tokens: list[str]
    tags: list[str]
    lines: str


def read_rows(path: str | Path) -> list[Row]:
    rows = []
    for lines in Path(path).read_text().strip().split("\n\n"):
        cells = [line.split("\t") for line in lines.split("\n") if "\t" in line]
        rows.append(Row([token for token, _ in cells], [tag for _, tag in cells], lines))
    return rows


def write_rows(path: Path, rows: list[Row]) -> None:
    path.write_text("".join(f"{row.lines}\n\n" for row in rows))
