"""A comparison's tables, for the terminal, Markdown and its page."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from tabulate import tabulate

from ...data.examples import SINGLE_LABEL
from ...errors import printable
from .scoring import SCORINGS
from .verdict import Results, has_entities, metric_title, outcome, points, questions, setting

_MEANINGS = {
    "Holm p": "its p-value, corrected for the number of learners, or of methods, that were tried",
    "detects": "the smallest true gain that these runs would find 4 times in 5",
    "updates, seconds, tokens": "what a run costs. Its seconds include fitting and compiling.",
    "unchanged": "the share of copies that equal their source, in percent",
    "fidelity": "the share of changed copies that keep their label for a judge, in percent",
}


class Table(NamedTuple):
    title: str
    rows: list[dict[str, str]]

    @property
    def sides(self) -> list[str]:
        return ["left" if head in ("method", "outcome") else "right" for head in self.rows[0]]

    def text(self, style: str) -> str:
        return tabulate(self.rows, "keys", style, disable_numparse=True, colalign=self.sides)

    def narrow(self) -> str:
        """The heads go in as a row, since tabulate would pad each of them."""
        rows = [list(self.rows[0]), *(list(row.values()) for row in self.rows)]
        text = tabulate(rows, disable_numparse=True, colalign=self.sides)
        rule, heads, *lines, _ = text.splitlines()
        return "\n".join([self.title, heads, rule, *lines])


def meanings(results: Results) -> dict[str, str]:
    """Of the columns."""
    titles = [metric_title(metric) for metric in SCORINGS[results["task"]].reported]
    gain = "the paired difference from the table's first row, in points, with an uncorrected 95% "
    gain += "interval."
    if len(titles) > 1:
        others = "metric" if len(titles) == 2 else "metrics"
        gain += f" In the details, it is the same difference by the other {others}."
    found = {
        ", ".join(titles): "on the test rows, in percent; the mean of the runs",
        "typos": f"the {titles[0]} when about one word in four of those rows has a typo",
        "gain": gain,
        **_MEANINGS,
    }
    if not _is_judged(results):
        del found["fidelity"]
    if has_entities(results):
        del found["typos"]
    return found


def tables(results: Results) -> Iterator[Table]:
    """One for each question, one for any rival that was named, and then one of details."""
    methods, metric = results["methods"], results["metric"]
    for question, (first, *names) in questions(results).items():
        rows = [_scores(name, results, name == first) for name in (first, *names)]
        yield Table(question, rows)
    if rival := results["against"]:
        names = sorted(methods, key=lambda name: name != rival)
        yield Table(
            f"Against {rival}", [_against(name, methods[name], rival, metric) for name in names]
        )
    yield Table("Details", [_details(name, results) for name in methods])


def _scores(name: str, results: Results, first: bool) -> dict[str, str]:
    method, metric = results["methods"].get(name), results["metric"]
    own, reported = method or {}, SCORINGS[results["task"]].reported
    difference = {} if first else own.get("difference", {})
    typos = {} if has_entities(results) else {"typos": _percent(own.get(f"typo_{reported[0]}"))}
    return {
        "method": name,
        **{metric_title(key): _percent(own.get(key)) for key in (*reported, metric)},
        **typos,
        f"gain in {metric_title(metric)}": points(difference) if difference else "-",
        "Holm p": _p_value(difference),
        "outcome": "failed" if method is None else "baseline" if first else outcome(method),
    }


def _details(name: str, results: Results) -> dict[str, str]:
    method, reported = results["methods"][name], SCORINGS[results["task"]].reported
    others = [metric for metric in reported if metric != results["metric"]][: len(reported) - 1]
    gains = {metric: method.get("gains", {}).get(metric) for metric in others}
    shares = ["unchanged", "fidelity"] if _is_judged(results) else ["unchanged"]
    return {
        "method": name,
        **{
            f"gain in {metric_title(k)}": points(gain) if gain else "-" for k, gain in gains.items()
        },
        "detects": _percent(method.get("difference", {}).get("detectable")),
        "updates": str(method["steps"] or "-"),
        "seconds": f"{method['seconds']:.0f}",
        "tokens": f"{method['tokens']:,.0f}",
        **{key: _percent(method[key]) for key in shares},
    }


def _is_judged(results: Results) -> bool:
    return results["task"] == SINGLE_LABEL


def _against(name: str, method: dict[str, Any], rival: str, metric: str) -> dict[str, str]:
    difference = {} if name == rival else method["against"][rival]
    return {
        "method": name,
        metric_title(metric): _percent(method[metric]),
        f"gain in {metric_title(metric)}": points(difference) if difference else "-",
        "Holm p": _p_value(difference),
    }


def _p_value(difference: dict[str, float]) -> str:
    if (p := difference.get("holm_p")) is None:
        return "-"
    return f"{p:.3f}" if p >= 0.001 else "<0.001"


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def terminal(results: Results) -> str:
    lead, *findings, compared = (
        textwrap.fill(printable(text), 100, break_on_hyphens=False, break_long_words=False)
        for text in (*results["verdict"], setting(results))
    )
    shown = [table.narrow() for table in tables(results)]
    command = printable(results["recommended"]["command"])
    return "\n\n".join([f"{lead}\n  {command}", "\n".join(findings), *shown, compared])


def markdown(results: Results) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&#~$!]", r"\\\g<0>", printable(text))

    lead, *findings = map(escaped, results["verdict"])
    parts = [
        f"{lead} Train it with:",
        f"    {printable(results['recommended']['command'])}",  # No text can end this block.
        escaped(setting(results)),
        "\n".join(f"- {finding}" for finding in findings),
    ]
    for title, rows in tables(results):
        table = Table(title, [row | {"method": escaped(row["method"])} for row in rows])
        parts.append(f"**{escaped(title)}**\n\n{table.text('pipe')}")
    return "\n\n".join(parts) + "\n"
