"""From the cells of a comparison to its results.json."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.devices import Devices
from ..workdir import records
from . import statistics
from .plan import BASELINE, Arm, Plan
from .recommendation import choose, command, unselected
from .statistics import ALPHA, Difference
from .trials import Trial, cautions
from .verdict import BETTER, NO_GAIN, UNSURE, WORSE, verdict

Cells = Sequence[Mapping[str, Any]]


def summarise(
    plan: Plan, cells: Mapping[Arm, Cells], failed: Mapping[str, str], program: str, workdir: Path
) -> dict[str, Any]:
    """Other methods that the workdir holds from earlier starts count as tried too."""
    held = {path.parent.name for path in workdir.glob("methods/*/run.json")}
    earlier = sorted(held - {arm.name for arm in plan.arms})
    splits, tried = plan.trials[0].splits, len(plan.arms) - 1 + len(earlier)
    named = {arm.name: runs for arm, runs in cells.items()}
    methods = {arm.name: _measures(runs) for arm, runs in cells.items()}
    for name, fields in against_baseline(named, plan.folds, tried, plan.request.worthwhile).items():
        methods[name] |= fields
    for arm, runs in cells.items():
        methods[arm.name]["against"] = {
            name: _described(*_paired(runs, named[name], plan.folds))
            for name in arm.controls
            if name in named
        }
    dev = {name: [unselected(run["history"]) for run in runs] for name, runs in named.items()}
    best, shares = Arm(choose(dev, len(splits.dev or ()))), splits.train.probabilities.mean(axis=0)
    results = {
        "kind": "comparison",
        "protocol": plan.request.protocol,
        "seeds": plan.seeds,
        "folds": plan.folds,
        "rows": {name: len(rows) for name, rows in vars(splits).items()},
        "classes": splits.train.classes,
        "class_shares": shares.tolist(),
        "majority_accuracy": float(np.mean([_majority_accuracy(trial) for trial in plan.trials])),
        "cautions": list(cautions(plan.dataset)),
        "worthwhile": plan.request.worthwhile,
        "tried": tried,
        "methods": methods,
        "failed": failed,
        "earlier": earlier,
        "recommended": {
            "method": best.name,
            "command": command(program, plan.config(best), workdir / "recommended" / best.name),
        },
        "frozen_model": plan.request.frozen_model,
        "config": dataclasses.asdict(plan.config(Arm(BASELINE))),
        "devices": str(Devices()),
        "versions": records.versions(),
    }
    return {**results, "verdict": verdict(results)}


def against_baseline(
    cells: Mapping[str, Cells], folds: int | None, tried: int, worthwhile: float
) -> dict[str, dict[str, Any]]:
    """Each method's `difference` in test accuracy, and the `outcome` that follows from it."""
    pairs = {n: _paired(runs, cells[BASELINE], folds) for n, runs in cells.items() if n != BASELINE}
    adjusted = statistics.holm([found.p if found else 1 for _, found in pairs.values()], tried)
    fields = {}
    for (name, (mean, found)), p in zip(pairs.items(), adjusted, strict=True):
        difference, outcome = _described(mean, found), UNSURE
        if found:
            difference |= {"holm_p": p, "detectable": found.detectable(tried)}
            if p < ALPHA:
                outcome = BETTER if mean > 0 else WORSE
            elif difference["high"] < worthwhile:
                outcome = NO_GAIN
        fields[name] = {"difference": difference, "outcome": outcome}
    return fields


def _paired(runs: Cells, others: Cells, folds: int | None) -> tuple[float, Difference | None]:
    """The mean gain, and its error unless there is but one run or one test row."""
    gains = [_right(run) - _right(other) for run, other in zip(runs, others, strict=True)]
    if folds:
        found = statistics.over_folds(gains, folds)
    elif min(np.shape(gains)) > 1:
        found = statistics.over_seeds(np.stack(gains))
    else:
        return float(np.mean(gains)), None
    return found.mean, found


def _majority_accuracy(trial: Trial) -> float:
    """That of always guessing the commonest training label."""
    assert trial.splits.test is not None
    return np.mean(trial.splits.test.labels == np.bincount(trial.splits.train.labels).argmax())


def _right(cell: Mapping[str, Any]) -> np.ndarray:
    return (np.frombuffer(cell["right"].encode(), np.uint8) == ord("1")).astype(float)


def _described(mean: float, found: Difference | None) -> dict[str, Any]:
    if found is None:
        return {"mean": mean}
    return {"mean": mean, "low": found.interval[0], "high": found.interval[1], "p": found.p}


def _measures(runs: Cells) -> dict[str, Any]:
    def mean(values: Sequence[float | None]) -> float | None:
        return None if None in values else float(np.mean(np.array(values)))

    kept, judged = (sum(run["fidelity"][key] for run in runs) for key in ("kept", "judged"))
    histories = zip(*(run["history"] for run in runs), strict=True)
    return {
        **{key: mean([run["test"][key] for run in runs]) for key in ("accuracy", "macro_f1")},
        "accuracies": [run["test"]["accuracy"] for run in runs],
        "dev_accuracy": mean([unselected(run["history"]) for run in runs]),
        "steps": runs[0]["steps"],
        **{
            key: mean([run[key] for run in runs])
            for key in ("seconds", "tokens", "unchanged", "final_loss")
        },
        "fidelity": kept / judged if judged else None,
        "judged": judged,
        "curve": [
            {"step": devs[0]["step"], "accuracy": mean([dev["accuracy"] for dev in devs])}
            for devs in histories
        ],
        "edits": runs[0]["edits"],
    }
