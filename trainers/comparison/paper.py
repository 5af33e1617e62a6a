"""A comparison as a researcher takes it away: one LaTeX table, and its figures as CSV."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...augment.registry import short_name
from ...errors import printable
from .arms import Arm, split_outside_brackets
from .scoring import SCORINGS
from .several_labels import MAP
from .verdict import Results, has_entities, metric_title, outcome, points

_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_LEVELS = (0.05, 0.01, 0.001)


def arm_rows(results: Results) -> list[dict[str, Any]]:
    """table.csv. Scores are fractions, and a deviation is over the runs."""
    rows, rival = [], results["against"]
    dev = f"dev_{SCORINGS[results['task']].reported[0]}"
    for name, method in results["methods"].items():
        row = {"method": name, "learner": Arm(name).learner, "runs": len(method["runs"])}
        for metric in results["metrics"]:
            row |= {metric: method[metric], f"{metric}_sd": _deviation(method, metric)}
        row |= {"rival": method.get("rival"), **_difference("gain", method.get("difference", {}))}
        row["outcome"] = outcome(method) if "outcome" in method else None
        if rival:
            row |= {"against": rival, **_difference("against", method["against"].get(rival, {}))}
        rows.append(row | {key: method[key] for key in (dev, "steps", "seconds")})
    return rows


def cell_rows(results: Results) -> list[dict[str, Any]]:
    """cells.csv."""
    methods = results["methods"].items()
    return [{"method": name, **run} for name, method in methods for run in method["runs"]]


def latex(results: Results) -> str:
    """It needs only the package booktabs. Of a sweep, it has the value that dev chose."""
    metric, rival = results["metric"], results["against"]
    swept = {point["method"] for sweep in results["sweeps"] for point in sweep["points"]}
    left_out = swept - {sweep["chosen"] for sweep in results["sweeps"]} - {rival}
    heads = [_escaped(metric_title(name)) for name in results["metrics"]]
    lines = [["Method", *(head[0].upper() + head[1:] for head in heads), r"$\Delta$ (95\% CI)"]]
    for name, method in results["methods"].items():
        if name not in left_out:
            gain = method["against"].get(rival, {}) if rival else method.get("difference", {})
            marks = "*" * sum(gain.get("holm_p", 1) < level for level in _LEVELS)
            scores = [
                _mean_and_deviation(method, own, marks if own == metric else "")
                for own in results["metrics"]
            ]
            lines.append([_escaped(_title(name, results)), *scores, _gain(gain)])
    head, *body = (" & ".join(cells) + r" \\" for cells in lines)
    return "\n".join(
        [
            r"\begin{table}[t]",
            r"\centering",
            r"\small",
            rf"\caption{{{_caption(results)}}}",
            r"\label{tab:augmentation}",
            rf"\begin{{tabular}}{{l{'c' * len(heads)}r}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )


def _caption(results: Results) -> str:
    runs = len(results["methods"][results["baseline"]]["runs"])
    kind = "folds" if results["folds"] else "seeds"
    rival = "the same learner without augmentation"
    if not has_entities(results):
        rival += f", and for a learner from {results['baseline']}"
    if results["against"]:
        rival = _title(results["against"], results)
    rows, metric = results["rows"]["train"], _escaped(metric_title(results["metric"]))
    path = Path(results["config"]["data"]["name"])
    # A DataFrame's copy is named by its digest, and pdflatex stops at most other scripts.
    on = f" on {_escaped(path.stem)}" if path.parent.name != ".data" and path.stem.isascii() else ""
    sentences = [
        f"Scores{on} in percent, with {rows} training rows:",
        rf"mean $\pm$ standard deviation over {runs} {kind}." if runs > 1 else "one run.",
        rf"$\Delta$ is the paired difference in {metric} from {_escaped(rival)}.",
    ]
    if MAP in results["metrics"]:
        sentences.append("MAP is the mean average precision over the labels.")
    if runs > 1:
        sentences.append(
            r"$^{*}p<0.05$, $^{**}p<0.01$ and $^{***}p<0.001$, after Holm's correction."
        )
    for sweep in results["sweeps"]:
        values = ", ".join(point["value"] for point in sweep["points"])
        chosen = f"In {_title(sweep['chosen'], results)}, {sweep['option']} was chosen"
        sentences.append(_escaped(f"{chosen} on the dev rows, among {values}."))
    return " ".join(sentences)


def _title(name: str, results: Results) -> str:
    """An arm's name without the files of a user's methods, unless only those tell it apart."""

    def short(arm: str) -> str:
        parts = (part.partition("(") for part in split_outside_brackets(arm, "+"))
        return "+".join(short_name(method) + "".join(options) for method, *options in parts)

    return short(name) if [*map(short, results["methods"])].count(short(name)) == 1 else name


def _mean_and_deviation(method: Mapping[str, Any], metric: str, marks: str) -> str:
    deviation = _deviation(method, metric)
    spread = "" if deviation is None else rf" \pm {100 * deviation:.1f}"
    return f"${100 * method[metric]:.1f}{spread}$" + (f"$^{{{marks}}}$" if marks else "")


def _gain(difference: Mapping[str, float]) -> str:
    return re.sub(r"[+-][\d.]+", r"$\g<0>$", points(difference)) if difference else "--"


def _deviation(method: Mapping[str, Any], metric: str) -> float | None:
    scores = [run[metric] for run in method["runs"]]
    return float(np.std(scores, ddof=1)) if len(scores) > 1 else None


def _difference(prefix: str, difference: Mapping[str, float]) -> dict[str, float | None]:
    return {f"{prefix}_{key}": difference.get(key) for key in ("mean", "low", "high", "holm_p")}


def _escaped(text: str) -> str:
    return printable(text).translate(_LATEX)
