"""Whether copies help more with a teacher's labels than with their papers'. Run it again to resume.

python benchmarks/relabel.py                  all of the datasets
python benchmarks/relabel.py trec snips ...   some

Each seed draws new training rows. A two-layer BERT is fine-tuned on them with every method, for the
same updates. A method edits as in its paper, and makes the same texts with `relabel` and without.
The teacher is a MiniLM that is tuned on the same rows.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from recorded import mean_gain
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
from textgraft.trainers.workdir.records import read_json, write_json

SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
SHOTS = {"trec": 10, "snips": 10, "tweet_emotion": 10, "sst2": 50}
SEEDS = {"trec": 20, "snips": 10, "tweet_emotion": 20, "sst2": 10}  # More where runs vary more.
COPIES = 1200  # Of all rows together.
PAPERS = ("treemix", "eda")
METHODS = ["duplicate", *(name + suffix for name in PAPERS for suffix in ("", "+relabel"))]
PAIRS = [
    *((name, "duplicate") for name in PAPERS),
    *((f"{name}+relabel", "duplicate") for name in PAPERS),
    *((f"{name}+relabel", name) for name in PAPERS),
]


@functools.cache
def dataset(name: str) -> Dataset:
    return read_dataset(data.DataConfig(name=name, use_label_names=True))


def run(name: str, seed: int, methods: list[str]) -> dict[str, str]:
    """For each method and the teacher, a 1 for each test row that it gets right."""
    rows = take_shots(dataset(name).train, SHOTS[name], np.random.default_rng(seed), "train")
    test, models = dataset(name).test, {}
    for method in methods:
        settings = {
            "seed": seed,
            "model.name": SMALL_BERT,
            "train.steps": 150,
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
        models[method] = fit(config, rows, chain=chain).model
        if chain.teacher:
            models["teacher"] = chain.teacher
    guesses = {method: model.logits(test.texts).argmax(axis=1) for method, model in models.items()}
    return {method: "".join(map(str, 1 * (own == test.labels))) for method, own in guesses.items()}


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
    parser.add_argument("--seeds", type=int, help="for every dataset")
    parser.add_argument("--workdir", type=Path, default=Path("runs/relabel"))
    flags = parser.parse_args()
    if unknown := set(flags.names) - set(SHOTS):
        parser.error(f"unknown names: {', '.join(unknown)}")
    memory.tune_process()
    flags.workdir.mkdir(parents=True, exist_ok=True)
    names, done = flags.names or SHOTS, {}
    seeds = {name: range(flags.seeds or SEEDS[name]) for name in names}
    cells = sorted((seed, name) for name in names for seed in seeds[name])
    for seed, name in cells:
        path = flags.workdir / f"{name}-{seed}.json"
        done[name, seed] = stored = read_json(path) or {}
        if missing := [method for method in METHODS if method not in stored]:
            done[name, seed] = write_json(path, stored | run(name, seed, missing))
        print(f"{name}, seed {seed} is done.", flush=True)
        memory.release_memory()

    def right(name: str, method: str) -> np.ndarray:
        return np.array([[*done[name, seed][method]] for seed in seeds[name]], float)

    print(table({n: Scores({m: right(n, m) for m in [*METHODS, "teacher"]}) for n in names}))


if __name__ == "__main__":
    main()
