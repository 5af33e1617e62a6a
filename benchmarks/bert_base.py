"""Tests the headline claims of Text Smoothing and TreeMix with BERT-base, as their papers did.

python benchmarks/bert_base.py smoothing    10 rows a class, under the paper's protocol
python benchmarks/bert_base.py treemix      treemix_sst2 against duplicate, at equal updates

Run it again to resume, or with --table to see the runs that have finished. On a CPU, a process for
each core is quickest, as in `taskset -c 0 python ...`.
"""

import argparse
import functools
import itertools
import shutil
from pathlib import Path

import numpy as np
import recorded
from recorded import Outcome, Run
from tabulate import tabulate

import textgraft
from textgraft import configs, data
from textgraft.configs.schema import BERT_BASE
from textgraft.trainers.comparison.arms import Arm
from textgraft.trainers.comparison.cells import set_up_cell
from textgraft.trainers.comparison.plan import CompareOptions, Plan
from textgraft.trainers.fit import fit
from textgraft.trainers.learners.saved_model import load_model
from textgraft.trainers.loop.state import Store

TEST_ROWS = 700
AS_A_BENCHMARK = {"data.duplicates": "exact", "data.use_label_names": False, "augment.raw": True}
TWO_UPDATES = {"train.updates_per_batch": 2}
AS_IN_THE_SCRIPTS = {"augment.options.dropout": False, "augment.schedule": "one_hot=1,0.5"}
SMOOTHING_ARMS = {
    "none, one update": ("none", {}),
    "none, two updates": ("none", TWO_UPDATES),
    "smoothing, two updates": ("smoothing", TWO_UPDATES | AS_IN_THE_SCRIPTS),
}
"""The authors' code updates on each batch as it is, and then on the same batch smoothed."""


def smoothing(flags: argparse.Namespace, run: Run) -> Outcome:
    """The cell that `compare --protocol paper` would run, without its controls and its typos."""
    method, settings = SMOOTHING_ARMS[run.arm]
    given = {"data.name": run.dataset, "model.name": flags.model, **AS_A_BENCHMARK, **settings}
    options = CompareOptions(
        given=given, methods=[method], protocol="paper", seeds=run.seed + 1, test_rows=TEST_ROWS
    )
    plan = Plan(options)
    splits, chain = set_up_cell(plan, Arm(method), plan.trials[run.seed])
    store = Store()
    store.runs = 10  # The seeds share programs, so it pays to compile one for small batches too.
    model, training, *_ = fit(chain.config, splits.train, splits.dev, store=store, chain=chain)
    right = model.logits(splits.test.texts).argmax(axis=1) == splits.test.labels
    return Outcome(right, training.progress.step, chain.config.model.precision)


def treemix(flags: argparse.Namespace, run: Run) -> Outcome:
    settings = {"seed": run.seed, "augment.method": run.arm, "model.name": flags.model}
    config = configs.load("treemix_sst2", settings)
    workdir = flags.workdir / f"{run.arm}{run.seed}"
    results = textgraft.train(config, workdir)
    test = data.load_splits(config.data, config.seed).test
    right = load_model(workdir).model.logits(test.texts).argmax(axis=1) == test.labels
    shutil.rmtree(workdir)  # Each takes gigabytes.
    return Outcome(right, results["steps"], config.model.precision)


EXPERIMENTS = {
    "smoothing": (smoothing, ("sst2", "snips", "trec"), list(SMOOTHING_ARMS), 10),
    "treemix": (treemix, ("sst2",), ["duplicate", "treemix"], 5),
}
"""The function that makes a run, the datasets, the arms and the number of seeds."""


def table(path: Path, datasets: tuple[str, ...], arms: list[str]) -> str:
    """Each arm's accuracy, and its gain over each arm before it."""
    pairs = [(arm, rival) for rival, arm in itertools.combinations(arms, 2)]
    columns = {"": ["seeds", *arms, *(f"{arm} over {rival}" for arm, rival in pairs)]}
    lines = recorded.read(path)
    groups = {name: [own] for name in datasets if (own := recorded.paired(lines, name, arms))}
    if len(groups) > 1:
        groups["mean"] = [own for [own] in groups.values()]
    for name, group in groups.items():
        seeds = str(min(own.runs for own in group))
        means = [f"{100 * np.mean([own.arms[arm].mean() for own in group]):.1f}" for arm in arms]
        columns[name] = [seeds, *means, *recorded.gains(group, pairs)]
    return tabulate(columns, "keys", "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--table", action="store_true")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--model", default=BERT_BASE, help="a small one, to try the script")
    parser.add_argument("--results", type=Path, default=recorded.RESULTS)
    parser.add_argument("--workdir", type=Path, default=Path("runs/bert_base"))
    flags = parser.parse_args()
    make, datasets, arms, seeds = EXPERIMENTS[flags.experiment]
    path = flags.results / f"{flags.experiment}_{Path(flags.model).name}.jsonl"
    flags.workdir /= Path(flags.model).name
    if not flags.table:
        numbers = range(flags.seeds or seeds)
        runs = [Run(name, arm, seed) for seed in numbers for name in datasets for arm in arms]
        recorded.run_missing(path, runs, functools.partial(make, flags))
    print(table(path, datasets, arms))


if __name__ == "__main__":
    main()
