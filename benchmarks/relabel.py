"""Whether copies help more with a teacher's labels than with their papers'. Run it again to resume.

python benchmarks/relabel.py                  all of the datasets
python benchmarks/relabel.py trec snips ...   some
python benchmarks/relabel.py --table          the seeds that have finished

Each seed draws new training rows. A two-layer BERT is fine-tuned on them with every method, for the
same updates. A method edits as in its paper, and makes the same texts with `relabel` and without.
The teacher is a MiniLM that is tuned on the same rows.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
import recorded
from recorded import Outcome, Run, mean_gain
from tabulate import tabulate

from textgraft import configs, data
from textgraft.configs.schema import MINILM
from textgraft.data.sampling import take_shots
from textgraft.data.splits import Dataset, read_dataset
from textgraft.trainers.comparison.outcomes import described
from textgraft.trainers.comparison.statistics import Scores
from textgraft.trainers.comparison.verdict import points
from textgraft.trainers.fit import check, fit
from textgraft.trainers.learners.embedding import remembering_vectors
from textgraft.trainers.runtime import memory

SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
SHOTS = {"trec": 10, "snips": 10, "tweet_emotion": 10, "sst2": 50}
SEEDS = {"trec": 20, "snips": 10, "tweet_emotion": 20, "sst2": 10}  # More where runs vary more.
STEPS = 150
COPIES = 1200  # Of all rows together.
PAPERS = ("treemix", "eda")
METHODS = ["duplicate", *(name + suffix for name in PAPERS for suffix in ("", "+relabel"))]
ARMS = [*METHODS, "teacher"]
PAIRS = [
    *((name, "duplicate") for name in PAPERS),
    *((f"{name}+relabel", "duplicate") for name in PAPERS),
    *((f"{name}+relabel", name) for name in PAPERS),
]


@functools.cache
def dataset(name: str) -> Dataset:
    return read_dataset(data.DataConfig(name=name, use_label_names=True))


def make(run: Run) -> Outcome:
    own = dataset(run.dataset)
    rows = take_shots(own.train, SHOTS[run.dataset], np.random.default_rng(run.seed), "train")
    method = "eda+relabel" if run.arm == "teacher" else run.arm
    settings = {
        "seed": run.seed,
        "model.name": SMALL_BERT,
        "train.steps": STEPS,
        "train.batch_size": 16,
        "train.learning_rate": 5e-4,
        "augment.method": method,
        "augment.offline": True,
        "augment.raw": True,
        "generator.copies": COPIES // len(rows),
        "generator.batch_size": 8,
        "generator.teacher_model": MINILM if "+" in method else None,
        "generator.calibrate_teacher": False,
    }
    config = configs.load("plain", settings)
    chain = check(config, rows)
    if run.arm == "teacher":
        model, updates = chain.teacher, None
    else:
        model, updates = fit(config, rows, chain=chain).model, STEPS
    right = model.logits(own.test.texts).argmax(axis=1) == own.test.labels
    return Outcome(right, updates, config.model.precision)


def table(scores: dict[str, Scores]) -> str:
    rows = [["seeds", *(str(own.runs) for own in scores.values())]]
    for name in ("teacher", "duplicate"):
        means = [100 * own.arms[name].mean() for own in scores.values()]
        rows.append([f"accuracy of {name}", *(f"{x:.1f}" for x in (*means, np.mean(means)))])
    students = [Scores({name: own.arms[name] for name in METHODS}) for own in scores.values()]
    for pair in PAIRS:
        gains = [*(described(own, *pair) for own in students), mean_gain(students, *pair)]
        cells = [points(g) if g["low"] <= 0 <= g["high"] else f"**{points(g)}**" for g in gains]
        rows.append(["`{}` over `{}`".format(*pair), *cells])
    sizes = [np.median([own.difference(*p).detectable(1) for p in PAIRS]) for own in students]
    rows.append(["detects, median", *(f"{100 * size:.1f}" for size in sizes)])
    return tabulate(rows, ["", *scores, "mean"], "github", disable_numparse=True)


@remembering_vectors()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(SHOTS))
    parser.add_argument("--table", action="store_true")
    parser.add_argument("--seeds", type=int, help="for every dataset")
    parser.add_argument("--results", type=Path, default=recorded.RESULTS)
    flags = parser.parse_args()
    if unknown := set(flags.names) - set(SHOTS):
        parser.error(f"unknown names: {', '.join(unknown)}")
    names, path = flags.names or SHOTS, flags.results / "relabel.jsonl"
    if not flags.table:
        memory.tune_process()
        cells = sorted((seed, name) for name in names for seed in range(flags.seeds or SEEDS[name]))
        runs = [Run(name, arm, seed) for seed, name in cells for arm in ARMS]
        recorded.run_missing(path, runs, make)
    lines = recorded.read(path)
    scores = {name: recorded.paired(lines, name, ARMS) for name in names}
    if few := [name for name, own in scores.items() if not own or own.runs < 2]:
        parser.exit(1, f"The table needs two finished seeds of {', '.join(few)}.\n")
    print(table(scores))


if __name__ == "__main__":
    main()
