"""What a comparison's results mean, in plain words."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import scipy.stats

from .plan import BASELINE

BETTER, WORSE, NO_GAIN, UNSURE = "better", "worse", "no gain", "too little data"

_FITTED = 0.25
"""A baseline has converged once its loss is below this share of the labels' entropy."""

Results = Mapping[str, Any]


def verdict(results: Results) -> list[str]:
    return [
        *_findings(results),
        *_warnings(results),
        *_baseline_warnings(results),
        _recommendation(results),
    ]


def setting(results: Results) -> str:
    """What was compared, in one line."""
    config, rows, seeds = results["config"], results["rows"], results["seeds"]
    runs = f"{seeds} seed{'s' * (seeds > 1)}"
    if results["folds"]:
        runs = f"that is one of {results['folds']} folds, with {runs}"
    protocol = (
        "The few-shot papers' protocol, not a fair one"
        if results["protocol"] == "paper"
        else f"{config['train']['steps']} updates of {config['train']['batch_size']} originals"
    )
    return (
        f"{config['data']['name']}: {rows['train']} training, {rows['dev']} dev and {rows['test']} "
        f"test rows; {runs}. {protocol}, with {config['model']['name']}. The frozen encoder is "
        f"{results['frozen_model']}."
    )


def points(difference: Mapping[str, float]) -> str:
    """A difference in percentage points, with its interval if it has one."""
    mean, low, high = (round(100 * difference.get(k, 0), 1) + 0.0 for k in ("mean", "low", "high"))
    return f"{mean:+.1f}" + f" ({low:+.1f} to {high:+.1f})" * ("low" in difference)


def _findings(results: Results) -> Iterator[str]:
    def named(outcome: str) -> dict[str, Any]:
        return {n: m for n, m in results["methods"].items() if m.get("outcome") == outcome}

    for name, method in named(BETTER).items():
        finding = f"{name} beats the baseline: {points(method['difference'])} points."
        for control, difference in method["against"].items():
            if not difference["low"] > 0:
                finding += f" It is not shown to beat the control {control}: {points(difference)}."
        yield finding
    if not named(BETTER):
        yield "Nothing is shown to beat the baseline."
    if worse := named(WORSE):
        yield f"Worse than the baseline: {', '.join(worse)}."
    if flat := named(NO_GAIN):
        least = 100 * results["worthwhile"]
        yield f"No gain that matters: {', '.join(flat)}. {least:g} points or more are ruled out."
    if unsure := named(UNSURE):
        sizes = sorted(100 * m["difference"].get("detectable", math.nan) for m in unsure.values())
        span = " to ".join(dict.fromkeys(f"{size:.1f}" for size in (sizes[0], sizes[-1])))
        yield f"Too little data to say: {', '.join(unsure)}. " + (
            "One run has no interval; raise --seeds."
            if math.isnan(sizes[0])
            else f"The smallest gain that these runs could detect is {span} points. More --seeds "
            "lower that, as far as the number of rows allows."
        )


def _warnings(results: Results) -> Iterator[str]:
    for name, reason in results["failed"].items():
        yield f"{name} failed: {reason}"
    if results["earlier"]:
        yield f"The correction also counts what was tried before: {', '.join(results['earlier'])}."
    yield from results["cautions"]
    scores = {name: method["macro_f1"] for name, method in results["methods"].items()}
    shares, best = results["class_shares"], max(scores, key=scores.__getitem__)
    if max(shares) > 3 * min(shares) and best != BASELINE:
        yield (
            "The labels are imbalanced, and all tests are on accuracy. By macro-F1, untested, "
            f"{best} leads: {scores[best]:.1%} against {scores[BASELINE]:.1%}."
        )


def _baseline_warnings(results: Results) -> Iterator[str]:
    baseline = results["methods"][BASELINE]
    if baseline["accuracy"] <= results["majority_accuracy"] + 0.005:
        yield (
            "The baseline is no better than always guessing the commonest label, which scores "
            f"{results['majority_accuracy']:.1%}."
        )
    if results["protocol"] == "paper":
        yield (
            "This is the papers' protocol. A method that adds rows does not get the baseline's "
            "batches and updates, so judge it against duplicate."
        )
    elif baseline["final_loss"] > _FITTED * scipy.stats.entropy(results["class_shares"]):
        yield (
            "The baseline may be under-trained: its training loss ends at "
            f"{baseline['final_loss']:.2f}. Check with more --steps, in a new --workdir."
        )


def _recommendation(results: Results) -> str:
    name, methods = results["recommended"]["method"], results["methods"]
    if name == BASELINE:
        return "Recommended, on dev alone: no augmentation. No method clearly leads it there."
    lead = f"{methods[name]['dev_accuracy']:.1%} against {methods[BASELINE]['dev_accuracy']:.1%}"
    doubts = {BETTER: "", WORSE: " But on the test rows it is worse, so do not rely on it."}
    doubt = doubts.get(methods[name]["outcome"], " On the test rows it is not shown to be better.")
    return f"Recommended, on dev alone: {name}, with {lead} for the baseline.{doubt}"
