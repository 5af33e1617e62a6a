"""A comparison's plots, as SVG."""

import io
import math
import textwrap
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...configs.learners import SIGMOID
from ...data.files.headers import is_number
from .outcomes import BETTER, NO_GAIN, UNSURE, WORSE
from .scoring import SCORINGS
from .verdict import LIKELY_BETTER, LIKELY_WORSE, Results, metric_title, outcome

_GREY, _BLUE = "#666666", "#0072b2"
_MARKS = {
    BETTER: ("#00795c", "^"),
    WORSE: ("#c44e00", "v"),
    LIKELY_BETTER: (_BLUE, "^"),
    LIKELY_WORSE: (_GREY, "v"),
    NO_GAIN: (_GREY, "s"),
    UNSURE: (_BLUE, "o"),
}
_PANELS = 4  # In a row.
_AS_TEXT: Any = {"text.parse_math": False}  # The name of a user's method may hold a $.


@matplotlib.rc_context(_AS_TEXT)
def intervals(*comparisons: Results, titles: tuple[str, ...] = ()) -> str:
    """Each method's gain and its interval, with a panel for each comparison."""
    rivals = {n: m["rival"] for c in comparisons for n, m in c["methods"].items() if "rival" in m}
    names = list(rivals)
    size = (5 + 2 * len(comparisons), 1.5 + 0.3 * len(names))
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(1, len(comparisons), sharey=True, squeeze=False)[0]
    legend = {}
    for axes, results in zip(panels, comparisons, strict=True):
        axes.axvline(0, color="black", linewidth=0.8)
        for place, name in enumerate(names):
            if method := results["methods"].get(name):
                gain, (colour, mark) = method["difference"], _MARKS[outcome(method)]
                ends = [100 * gain.get(end, gain["mean"]) for end in ("low", "high")]
                axes.plot(ends, [place] * 2, color=colour, linewidth=2)
                (dot,) = axes.plot(100 * gain["mean"], place, mark, color=colour)
                legend[outcome(method)] = dot
        _tidy(axes, "x")
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(title, fontsize=11)
    panels[0].set_yticks(range(len(names)), [f"{name} over {rivals[name]}" for name in names])
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    metric = metric_title(comparisons[0]["metric"])
    figure.supxlabel(f"gain in {metric}, in points, with its 95% interval", fontsize=10)
    if legend:
        figure.legend(
            legend.values(), legend.keys(), loc="outside upper center", ncols=4, frameon=False
        )
    return _svg(figure, "intervals")


@matplotlib.rc_context(_AS_TEXT)
def curves(results: Results) -> str:
    """Each method's dev score as it trains, beside its rival's."""
    methods, metric = results["methods"], SCORINGS[results["task"]].curve
    names = [name for name in methods if "rival" in methods[name]] or [results["baseline"]]
    columns = min(_PANELS, len(names))
    lines = math.ceil(len(names) / columns)
    figure = Figure((1 + 2.2 * columns, 0.6 + 1.8 * lines), layout="constrained")
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    for axes, name in zip(panels, names, strict=False):
        for method, colour, dashes in (
            (methods[methods[name].get("rival", name)], _GREY, "--"),
            (methods[name], _BLUE, "-"),
        ):
            if method["steps"]:
                steps, scores = zip(
                    *((d["step"], 100 * d[metric]) for d in method["curve"]), strict=True
                )
                axes.plot(steps, scores, dashes, color=colour, marker=".")
            else:
                axes.axhline(100 * method[f"dev_{metric}"], color=colour, linestyle=dashes)
        if SIGMOID in methods:  # Or the axis would span only the updates around its one point.
            axes.set_xlim(left=0)
        axes.set_title(_wrapped(name, 26), fontsize=9)
        _tidy(axes, "y")
    for axes in panels[len(names) :]:
        axes.remove()
    figure.supxlabel("updates", fontsize=10)
    figure.supylabel(f"dev {metric_title(metric)}, %", fontsize=10)
    return _svg(figure, "curves")


@matplotlib.rc_context(_AS_TEXT)
def sweeps(results: Results) -> str:
    """Each sweep's dev and test scores by its option's value. Dev's choice is circled."""
    figure = Figure((1 + 4 * len(results["sweeps"]), 3), layout="constrained")
    panels = figure.subplots(1, len(results["sweeps"]), sharey=True, squeeze=False)[0]
    for axes, sweep in zip(panels, results["sweeps"], strict=True):
        points = sweep["points"]
        if all(is_number(point["value"]) for point in points):
            points = [point | {"value": float(point["value"])} for point in points]
            points.sort(key=lambda point: point["value"])
        values = [point["value"] for point in points]
        for split, colour, dashes in (("dev", _BLUE, "-"), ("test", _GREY, "--")):
            scores = [100 * point[split] for point in points]
            axes.plot(values, scores, dashes, color=colour, marker=".", label=split)
        best = next(point for point in points if point["method"] == sweep["chosen"])
        axes.plot(best["value"], 100 * best["dev"], "o", color=_BLUE, fillstyle="none", ms=12)
        axes.set(xlabel=sweep["option"], xticks=values)
        axes.set_title(textwrap.fill(sweep["name"], 48), fontsize=10)
        _tidy(axes, "y")
    panels[0].set_ylabel(f"{metric_title(results['metric'])}, %")
    panels[0].legend(frameon=False)
    return _svg(figure, "sweeps")


def _wrapped(name: str, width: int) -> str:
    """A long chain is broken between its methods."""
    return textwrap.fill(name.replace("+", " +"), width).replace(" +", "+")


def _tidy(axes: Axes, gridded: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    getattr(axes, f"{gridded}axis").grid(color="#e4e4e4")
    axes.set_axisbelow(True)


def _svg(figure: Figure, salt: str) -> str:
    """The same results give the same bytes."""
    file, blank = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": salt}):
        figure.savefig(file, format="svg", metadata=blank)
    return "<svg" + file.getvalue().partition("<svg")[2]
