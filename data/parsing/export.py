"""Parses a file of texts into a file of JSON lines."""

from pathlib import Path
from typing import Any

from ...storage import replacing
from ..files.marked import read_texts
from ..files.options import ReadOptions
from ..files.writing import Output, write_json_lines
from .backends import ParserConfig, parse_rows
from .parse import Parse


def parse_file(source: Path, out: Output, options: ReadOptions, config: ParserConfig) -> int:
    """Writes a line for each row of `source`, and returns how many. `out` appears whole."""
    rows = read_texts(source, options)

    def line(row: tuple[str, ...], parses: tuple[Parse, ...]) -> dict[str, Any]:
        record, *pair = map(_record, row, parses)
        return record | ({"pair": pair[0]} if pair else {})

    with replacing(out.path) as scratch:
        parsed = zip(rows, parse_rows(rows, config, source), strict=True)
        write_json_lines(scratch, (line(row, parses) for row, parses in parsed))
    return len(rows)


def _record(text: str, parse: Parse) -> dict[str, Any]:
    record = {"words": parse.words(text), "spans": parse.spans, "offsets": parse.offsets}
    return record | ({"problem": parse.problem} if parse.problem else {})
