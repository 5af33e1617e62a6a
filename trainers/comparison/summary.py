"""From the cells of a comparison to its results.json."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...augment import registry
from ...configs.learners import FROZEN
from ...models.tasks import Metric
from ..runtime.devices import Devices
from ..workdir import records
from . import metrics
from .arms import Arm, Sweep
from .metrics import Cells
from .outcomes import against, choose, described, judge
from .plan import Plan
from .recommendation import command
from .scoring import Scoring
from .statistics import Scores
from .trials import Trial, cautions
from .verdict import verdict
from .workdir import arm_folder


def summarise(
    plan: Plan,
    cells: Mapping[str, Cells],
    failed: Mapping[str, str],
    held: Collection[str],
    program: str,
    workdir: str,
) -> dict[str, Any]:
    """Other arms that the workdir has `held` from earlier starts count as tried too."""
    earlier = sorted({*held} - {arm.name for arm in plan.arms})
    baseline, *tried = [*(arm.name for arm in plan.arms), *earlier]
    scoring, task, main = plan.scoring, plan.task, plan.scoring.reported[0]
    known = _metrics(plan) if metrics.has_guesses(cells) else {main: main}
    metric = plan.metric if plan.metric in known else main
    scores = {name: metrics.on_test(cells, plan.trials, own) for name, own in known.items()}

    methods = {name: _measures(runs, scoring) for name, runs in cells.items()}
    for name, runs in cells.items():
        methods[name]["runs"] = [
            _run(cell, trial, known, scoring) for cell, trial in zip(runs, plan.trials, strict=True)
        ]
    outcomes = judge(scores[metric], baseline, tried, plan.request.worthwhile)
    for name, method in methods.items():
        method |= {key: float(own.arms[name].mean()) for key, own in scores.items()}
        others = dict.fromkeys([*Arm(name).controls(task), name.removesuffix("+relabel")])
        method["against"] = {
            other: described(scores[metric], name, other)
            for other in others
            if other != name and other in cells
        }
        if outcome := outcomes.get(name):
            gains = {key: described(own, name, outcome["rival"]) for key, own in scores.items()}
            method |= outcome | {"gains": gains}

    # Cross-validation is there to choose by. A test set is not.
    validation = scores[metric] if plan.folds else metrics.on_dev(cells, plan.trials, known[metric])
    sweeps = [
        _swept(sweep, cells, methods, metric, None if plan.folds else validation, scoring)
        for sweep in plan.sweeps
        if any(arm.name in cells for arm in sweep.arms)
    ]
    rival = next(
        (sweep["chosen"] for sweep in sweeps if sweep["name"] == plan.against), plan.against
    )
    if rival and rival in cells:
        for name, difference in against(scores[metric], rival, len(tried)).items():
            methods[name]["against"][rival] = difference
    best, splits = Arm(choose(validation, baseline, tried)), plan.trials[0].splits
    results = {
        "kind": "comparison",
        "task": task,
        "protocol": plan.request.protocol,
        "baseline": baseline,
        "metric": metric,
        "wanted_metric": plan.metric,
        "metrics": list(dict.fromkeys([*scoring.reported, *known])),
        "against": rival if rival in cells else None,
        "sweeps": sweeps,
        "seeds": plan.seeds,
        "folds": plan.folds,
        "rows": {name: len(rows) for name, rows in vars(splits).items()},
        "classes": splits.train.classes,
        "class_shares": splits.train.probabilities.mean(axis=0).tolist(),
        f"majority_{main}": _majority_score(plan),
        "cautions": [*cautions(plan.given_dataset, plan.scores_repeats), *_unused_rows(plan)],
        "worthwhile": plan.request.worthwhile,
        "tried": len(tried),
        "methods": methods,
        "failed": failed,
        "earlier": earlier,
        "recommended": {
            "method": best.name,
            "command": _command(plan, best, program, workdir),
        },
        "frozen_model": None if plan.schema.entity_types else plan.config(Arm(FROZEN)).model.name,
        "config": dataclasses.asdict(plan.config(plan.baseline)),
        "devices": str(Devices()),
        "versions": records.versions(),
    }
    return {**results, "verdict": verdict(results)}


def _unused_rows(plan: Plan) -> Iterator[str]:
    """Among classifiers, the frozen learner always runs, and it uses unlabelled rows."""
    unmarked, data = plan.dataset.train.unlabelled, plan.config(plan.baseline).data
    if plan.schema.entity_types and unmarked and not data.use_unlabelled:
        yield f"{len(unmarked)} of the rows are not annotated, and were left out."


def _metrics(plan: Plan) -> Mapping[str, str | Metric]:
    """Each of the task's own stands for itself, and any other has its function."""
    more = plan.request.more_metrics
    own = [name for name in (*plan.scoring.reported, plan.metric) if name not in more]
    return {**{name: name for name in own}, **more}


def _command(plan: Plan, arm: Arm, program: str, workdir: str) -> str:
    """It ends in a comment if the arm was given something that no flag can give."""
    config, hooks = plan.config(arm), plan.hooks(arm)
    line = command(program, config, f"{workdir}/recommended/{arm_folder(Path(), arm.name).name}")
    own = [name for name in arm.method.split("+") if ":" not in name and registry.may_be_own(name)]
    own += [*hooks.metrics, "the optimiser"] if hooks.optimiser else hooks.metrics
    if own:
        line += f"  # Only textgraft.train can be given {' and '.join(own)}."
    return line


def _run(
    cell: Mapping[str, Any], trial: Trial, known: Mapping[str, str | Metric], scoring: Scoring
) -> dict[str, Any]:
    """A line of cells.csv."""
    main = scoring.reported[0]
    stored = [*scoring.reported, *(own for own in known.values() if isinstance(own, str))]
    return {
        "trial": trial.name,
        "seed": trial.seed,
        **{name: cell["test"][name] for name in stored},
        **{
            name: metrics.on_one_run(cell, trial, own)
            for name, own in known.items()
            if callable(own)
        },
        f"dev_{main}": scoring.dev_score(cell, main),
        **{key: cell[key] for key in ("steps", "seconds", "tokens")},
    }


def _swept(
    sweep: Sweep,
    cells: Mapping[str, Cells],
    methods: Mapping[str, Any],
    metric: str,
    validation: Scores | None,
    scoring: Scoring,
) -> dict[str, Any]:
    """Chooses a value on the `validation` rows. In cross-validation, each run's dev rows do."""

    def on_dev(name: str) -> float:
        if validation:
            return float(validation.arms[name].mean())
        own = metric if metric in cells[name][0]["dev"] else scoring.reported[0]
        return float(np.mean([scoring.dev_score(cell, own) for cell in cells[name]]))

    points = [
        {"value": value, "method": name, "dev": on_dev(name), "test": methods[name][metric]}
        for value, (name,) in zip(sweep.values, sweep.arms, strict=True)
        if name in cells
    ]
    chosen = max((name for (name,) in sweep.arms if name in cells), key=on_dev)
    return {"name": sweep.name, "option": sweep.option, "points": points, "chosen": chosen}


def _majority_score(plan: Plan) -> float:
    splits = [trial.splits for trial in plan.trials]
    scores = [plan.scoring.majority_score(own.train, own.test) for own in splits if own.test]
    return float(np.mean(scores))


def _measures(runs: Cells, scoring: Scoring) -> dict[str, Any]:
    def mean(values: Sequence[float | None]) -> float | None:
        return None if None in values else float(np.mean(np.array(values)))

    kept, judged = (sum(run["fidelity"][key] for run in runs) for key in ("kept", "judged"))
    histories = zip(*(run["history"] for run in runs), strict=True)
    main, curve = scoring.reported[0], scoring.curve
    tests = {key: [run["test"][key] for run in runs] for key in scoring.reported}
    return {
        **{key: mean(scores) for key, scores in tests.items()},
        **({"accuracies": tests["accuracy"]} if "accuracy" in tests else {}),
        f"typo_{main}": mean([run["typos"] and run["typos"][main] for run in runs]),
        **{
            f"dev_{key}": mean([scoring.dev_score(run, key) for run in runs])
            for key in (main, curve)
        },
        "steps": runs[0]["steps"],
        **{
            key: mean([run[key] for run in runs])
            for key in ("seconds", "tokens", "unchanged", "final_loss")
        },
        "fidelity": kept / judged if judged else None,
        "judged": judged,
        "curve": [
            {"step": devs[0]["step"], curve: mean([dev[curve] for dev in devs])}
            for devs in histories
        ],
        "edits": runs[0]["edits"],
    }
