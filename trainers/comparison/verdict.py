"""What a comparison's results mean, in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...configs.learners import FINETUNE, LEARNERS, SIGMOID
from .arms import BASELINE, Arm
from .one_label import MACRO_F1
from .outcomes import BETTER, NO_GAIN, UNSURE, WORSE
from .scoring import SCORINGS
from .several_labels import MAP, MICRO_F1
from .statistics import ALPHA
from .tagging import ENTITY_F1, INTENT_ACCURACY, TAGGING_TASKS

LIKELY_BETTER, LIKELY_WORSE = "likely better", "likely worse"

_FITTED = 0.25
"""A baseline has converged once its loss is below this share of the labels' entropy."""

_TITLES = {
    MACRO_F1: "macro-F1",
    MICRO_F1: "micro-F1",
    MAP: "MAP",
    "exact_match": "exact match",
    ENTITY_F1: "entity F1",
    INTENT_ACCURACY: "intent accuracy",
}

Results = Mapping[str, Any]


def verdict(results: Results) -> list[str]:
    """The first sentence says what to use."""
    return [
        _recommendation(results),
        *(" ".join(_findings(results, *question)) for question in questions(results).items()),
        *_sweeps(results),
        *_against(results),
        *_power(results),
        *_warnings(results),
        *_baseline_warnings(results),
    ]


def metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric)


def has_entities(results: Results) -> bool:
    return results["task"] in TAGGING_TASKS


def questions(results: Results) -> dict[str, list[str]]:
    """The arms that answer each question, of which the first is the rival of the others."""
    arms = [Arm(name) for name in (*results["methods"], *results["failed"])]
    plain = [arm for arm in arms if arm.method == BASELINE]
    asked = {"Which learner?": [arm.name for arm in plain]}
    for first in plain:
        helped = "fine-tuning" if first.learner == FINETUNE else f"the {first.learner} learner"
        others = [arm.name for arm in arms if arm.learner == first.learner and arm != first]
        asked[f"Does augmentation help {helped}?"] = [first.name, *others]
    return {question: names for question, names in asked.items() if len(names) > 1}


def outcome(method: Mapping[str, Any]) -> str:
    """An interval that clears 0 says something, even where the correction withholds a verdict."""
    difference = method["difference"]
    if method["outcome"] == UNSURE and difference.get("low", 0) > 0:
        return LIKELY_BETTER
    if method["outcome"] == NO_GAIN and difference["high"] < 0:
        return LIKELY_WORSE
    return method["outcome"]


def setting(results: Results) -> str:
    """What was compared, in one line."""
    config, rows, seeds = results["config"], results["rows"], results["seeds"]
    runs = "1 seed" if seeds == 1 else f"{seeds} seeds"
    if results["folds"]:
        runs = f"that is one of {results['folds']} folds, with {runs}"
    protocol = (
        "The papers' protocol, not a fair one"
        if results["protocol"] == "paper"
        else f"{config['train']['steps']} updates of {config['train']['batch_size']} originals"
    )
    sentences = [
        f"{config['data']['name']}: {rows['train']} training, {rows['dev']} dev and {rows['test']} "
        f"test rows; {runs}."
    ]
    if not LEARNERS[Arm(results["baseline"]).learner].offline:
        sentences.append(f"{protocol}, with {config['model']['name']}.")
    if has_entities(results):
        sentences.append("An entity counts only if its start, end and type are right.")
    else:
        sentences.append(f"The sentence encoder is {results['frozen_model']}.")
    return " ".join(sentences)


def points(difference: Mapping[str, float]) -> str:
    """A difference in percentage points, with its interval if it has one."""
    mean, low, high = (round(100 * difference.get(k, 0), 1) + 0.0 for k in ("mean", "low", "high"))
    return f"{mean:+.1f} ({low:+.1f} to {high:+.1f})" if "low" in difference else f"{mean:+.1f}"


def _recommendation(results: Results) -> str:
    """What to use, and how far the test rows bear that out."""
    arm, methods = Arm(results["recommended"]["method"]), results["methods"]
    learner = "fine-tuning" if arm.learner == FINETUNE else f"the {arm.learner} learner"
    method, metric = methods[arm.name], results["metric"]
    chain = (
        "no augmentation" if arm.method == BASELINE else arm.name.removeprefix(f"{arm.learner}+")
    )
    said = f"Use {learner}, with {chain}. Its {metric_title(metric)} is {method[metric]:.1%}."
    if "rival" in method:
        sureness = {
            BETTER: "That is a clear gain",
            LIKELY_BETTER: "That is very likely a gain",
            WORSE: "It leads on dev, but do not rely on it, since it is worse on the test rows",
        }
        doubt = (
            "That is probably a gain"
            if results["folds"]
            else "It leads on dev, but on the test rows that is not sure"
        )
        said += f" {sureness.get(outcome(method), doubt)}: {_lead(method)}."
    name = max(methods, key=lambda name: methods[name][metric])
    if methods[name][metric] <= method[metric]:
        return f"{said} Nothing else scored higher."
    higher = f"{said} {name} scored higher, with {methods[name][metric]:.1%}"
    if not results["folds"] and methods[name].get("outcome") == BETTER:
        return f"{higher}. The test rows favour it, but the dev rows, which choose, do not."
    return f"{higher}, but not by enough to rely on."


def _lead(method: Mapping[str, Any]) -> str:
    return f"{points(method['difference'])} points over {method['rival']}"


def _findings(results: Results, question: str, names: list[str]) -> Iterator[str]:
    methods = {name: results["methods"][name] for name in names[1:] if name in results["methods"]}

    def named(*outcomes: str) -> list[str]:
        return [name for name, method in methods.items() if outcome(method) in outcomes]

    yield question
    for name in named(BETTER, LIKELY_BETTER):
        yield f"{name} is {outcome(methods[name])}: {_lead(methods[name])}."
        for control in Arm(name).controls(results["task"]):
            gain = methods[name]["against"].get(control)
            if gain and control != names[0] and not gain["low"] > 0:
                yield f"It is not shown to beat the control {control}: {points(gain)}."
        ranking = methods[name].get("gains", {}).get(MAP)
        if ranking and not ranking["low"] > 0:
            yield f"Thresholds may explain it, since no gain in MAP is shown: {points(ranking)}."
    if worse := named(WORSE):
        yield f"Worse than {names[0]}: {', '.join(worse)}."
    if flat := named(NO_GAIN, LIKELY_WORSE):
        least = 100 * results["worthwhile"]
        yield f"A gain of {least:g} points is ruled out for {', '.join(flat)}."
    if unsure := named(UNSURE):
        if "low" not in methods[unsure[0]]["difference"]:
            yield f"One run cannot tell for {', '.join(unsure)}; raise --seeds."
            return
        most = 100 * max(methods[name]["difference"]["high"] for name in unsure)
        yield f"No gain is shown for {', '.join(unsure)}; up to {most:.1f} points are possible."
    if not methods:
        yield "It is not answered, since the runs failed."


def _sweeps(results: Results) -> Iterator[str]:
    for sweep in results["sweeps"]:
        best = next(point for point in sweep["points"] if point["method"] == sweep["chosen"])
        yield (
            f"Of {sweep['name']}, dev chooses {sweep['option']}={best['value']}, whose "
            f"{metric_title(results['metric'])} on the test rows is {best['test']:.1%}."
        )


def _against(results: Results) -> Iterator[str]:
    if not (rival := results["against"]):
        return
    gains = {
        name: own["against"][rival] for name, own in results["methods"].items() if name != rival
    }
    clear = {name: gain for name, gain in gains.items() if gain.get("holm_p", 1) < ALPHA}
    for name, gain in clear.items():
        side = BETTER if gain["mean"] > 0 else WORSE
        yield f"{name} is {side} than {rival}: {points(gain)} points."
    if len(clear) < len(gains):
        yield f"No {'other ' if clear else ''}arm is shown to differ from {rival}."


def _power(results: Results) -> Iterator[str]:
    unsure = [m["difference"] for m in results["methods"].values() if m.get("outcome") == UNSURE]
    if sizes := sorted(100 * gain["detectable"] for gain in unsure if "detectable" in gain):
        span = " to ".join(dict.fromkeys(f"{size:.1f}" for size in (sizes[0], sizes[-1])))
        yield (
            f"These runs could detect a gain of {span} points. More --seeds lower that, as far as "
            "the number of rows allows."
        )


def _warnings(results: Results) -> Iterator[str]:
    for name, reason in results["failed"].items():
        yield f"{name} failed: {reason}"
    if results["earlier"]:
        yield f"The correction also counts what was tried before: {', '.join(results['earlier'])}."
    yield from results["cautions"]
    if results["metric"] != results["wanted_metric"]:
        yield (
            "The tests are on accuracy, since an earlier release made some of these runs and kept "
            "no predictions. To test macro-F1, use a new --workdir."
        )
    elif results["metric"] == MACRO_F1:
        yield "The tests are on macro-F1, in which every label counts equally. See --metric."
    if MAP in SCORINGS[results["task"]].reported:
        thresholds = "chose its thresholds on the same dev rows"
        if not results["config"]["validation"]["calibrate"]:
            thresholds = "has thresholds of a half"
        yield f"Every arm {thresholds}. MAP, the mean average precision, does not depend on them."
    if Arm(results["baseline"]).learner == SIGMOID and BASELINE in results["methods"]:
        yield f"The arm called {BASELINE} is fine-tuning with no augmentation."


def _baseline_warnings(results: Results) -> Iterator[str]:
    baseline = results["methods"][results["baseline"]]
    tuned = Arm(results["baseline"]).learner == FINETUNE
    scoring = SCORINGS[results["task"]]
    main = scoring.reported[0]
    if baseline[main] <= (majority := results[f"majority_{main}"]) + 0.005:
        yield f"The baseline is no better than {scoring.guessing}, which scores {majority:.1%}."
    if results["protocol"] == "paper":
        yield (
            "This is the papers' protocol. A method that adds rows does not get the baseline's "
            "batches and updates, so judge it against duplicate."
        )
    elif tuned and baseline["final_loss"] > _FITTED * scoring.entropy(results["class_shares"]):
        yield (
            "The baseline may be under-trained: its training loss ends at "
            f"{baseline['final_loss']:.2f}. Check with more --steps, in a new --workdir."
        )
