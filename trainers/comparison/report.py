"""Writes a comparison's tables, plot and page, all from its results alone."""

import csv
import importlib.resources
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ...data.files.delimited import escaped
from ...errors import printable
from ...storage import replacing
from ..offline.diff import stretches
from . import paper, plots, tables
from .scoring import SCORINGS
from .verdict import Results, has_entities, metric_title, setting


def write_reports(workdir: Path, results: Results) -> list[Path]:
    """Returns the files that it wrote."""
    figures = {"intervals.svg": plots.intervals(results)}
    if results["sweeps"]:
        figures["sweeps.svg"] = plots.sweeps(results)
    files = {
        **figures,
        "table.md": tables.markdown(results),
        "table.tex": paper.latex(results),
        "table.csv": _csv(paper.arm_rows(results)),
        "cells.csv": _csv(paper.cell_rows(results)),
        "report.html": _page(results, figures),
    }
    for name, text in files.items():
        with replacing(workdir / name) as scratch:
            scratch.write_text(text, "utf-8", errors="backslashreplace")
    return [workdir / name for name in files]


def _csv(rows: Sequence[Mapping[str, Any]]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({k: escaped(v) if isinstance(v, str) else v for k, v in row.items()})
    return text.getvalue()


def _page(results: Results, figures: Mapping[str, str]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["printable"] = printable
    source = importlib.resources.files(__package__).joinpath("report.html").read_text("utf-8")
    return environment.from_string(source).render(
        results=results,
        setting=setting(results),
        meanings=tables.meanings(results),
        tables=tables.tables(results),
        intervals=figures["intervals.svg"],
        sweeps=figures.get("sweeps.svg"),
        curves=plots.curves(results),
        curve_metric=metric_title(SCORINGS[results["task"]].curve),
        has_entities=has_entities(results),
        stretches=stretches,
        labels_of=_labels_of,
    )


def _labels_of(edit: Mapping[str, Any]) -> str:
    """The source's labels, and the copy's if they differ."""
    source, shares = edit["label"], edit["labels"]
    several = isinstance(source, list)
    names = source if several else [source]
    before = ", ".join(names) or "no label"
    if [*shares] == names:
        return before
    after = [
        name if several and share == 1 else f"{name} {share:.2f}" for name, share in shares.items()
    ]
    return f"{before} → {', '.join(after) or 'no label'}"
