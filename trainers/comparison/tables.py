"""A comparison's table, for the terminal, Markdown and LaTeX."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from ..export.diff import printable
from .verdict import Results, points, setting

COLUMNS = {
    "method": "",
    "accuracy": "on the test rows, in percent; the mean of the runs",
    "macro-F1": "likewise",
    "gain (95%)": "the paired difference from none, in points; its interval is uncorrected",
    "Holm p": "its p-value, corrected for the number of methods tried",
    "detects": "the smallest true gain that these runs would find 4 times in 5",
    "outcome": "",
    "updates": "in a run",
    "seconds": "for a run, with fitting and compiling",
    "tokens": "that a run's classifier trained on",
    "unchanged": "the share of copies that equal their source, in percent",
    "fidelity": "the share of changed copies that keep their label for a judge, in percent",
}
"""With what each means."""

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def rows(results: Results) -> list[list[str]]:
    def percent(value: float | None) -> str:
        return "-" if value is None else f"{100 * value:.1f}"

    def row(name: str, method: dict[str, Any]) -> list[str]:
        difference = method.get("difference", {})
        p = difference.get("holm_p")
        return [
            name,
            percent(method["accuracy"]),
            percent(method["macro_f1"]),
            points(difference) if difference else "-",
            "-" if p is None else f"{p:.3f}" if p >= 0.001 else "<0.001",
            percent(difference.get("detectable")),
            method.get("outcome", "baseline"),
            str(method["steps"] or "-"),
            f"{method['seconds']:.0f}",
            f"{method['tokens']:,.0f}",
            percent(method["unchanged"]),
            percent(method["fidelity"]),
        ]

    failed = [
        [name, *("failed" if column == "outcome" else "-" for column in list(COLUMNS)[1:])]
        for name in results["failed"]
    ]
    return [*(row(*item) for item in results["methods"].items()), *failed]


def terminal(results: Results) -> str:
    paragraphs = [
        textwrap.fill(printable(text), 100, break_on_hyphens=False, break_long_words=False)
        for text in (setting(results), *results["verdict"])
    ]
    tables = [_table(results, "simple", places) for places in (range(7), [0, *range(7, 12)])]
    command = printable(results["recommended"]["command"])
    verdict = "\n".join([*paragraphs[1:], f"  {command}"])
    return "\n\n".join([paragraphs[0], *tables, verdict])


def markdown(results: Results) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&#~$!]", r"\\\g<0>", printable(text))

    verdict = "\n".join(f"- {escaped(sentence)}" for sentence in results["verdict"])
    command = f"    {printable(results['recommended']['command'])}"  # No text can end this block.
    table = _table(results, "pipe")
    return (
        "\n\n".join([escaped(setting(results)), table, verdict, "Train it with:", command]) + "\n"
    )


def latex(results: Results) -> str:
    """It needs the packages booktabs and graphicx."""
    caption = printable(setting(results)).translate(str.maketrans(_LATEX))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        r"\resizebox{\linewidth}{!}{%",
        _table(results, "latex_booktabs") + "}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _table(results: Results, style: str, places: Sequence[int] = range(len(COLUMNS))) -> str:
    names, *lines = ([line[place] for place in places] for line in [[*COLUMNS], *rows(results)])
    sides = ["left" if name in ("method", "outcome") else "right" for name in names]
    return tabulate(lines, names, style, disable_numparse=True, colalign=sides)
