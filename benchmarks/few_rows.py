"""The frozen and the contrastive learner on ten rows a class. Run it again to resume.

python benchmarks/few_rows.py                  all of the datasets
python benchmarks/few_rows.py trec sst2 ...    some
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import scipy.stats
from tabulate import tabulate

from textgraft import configs
from textgraft.configs.schema import MINILM
from textgraft.data.sampling import take_shots
from textgraft.data.splits import read_dataset
from textgraft.trainers.classifier.inputs import TrainingInputs
from textgraft.trainers.classifier.learner import find_learner
from textgraft.trainers.comparison.trials import with_test_rows
from textgraft.trainers.loop.evaluation import scores
from textgraft.trainers.loop.state import Store
from textgraft.trainers.runtime.memory import tune_process
from textgraft.trainers.workdir.records import read_json, write_json

ENCODERS = {
    **dict.fromkeys(
        ("sst2", "snips", "trec", "tweet_emotion", "ag_news_sample", "banking77"), MINILM
    ),
    "nusax_id": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
LEARNERS = ("frozen", "contrastive")
SHOTS, TEST_ROWS = 10, 500


def run(name: str, learner: str, seed: int) -> dict[str, float]:
    """The learner gets no dev rows. The seconds are those of its fit, with any compiling."""
    config = configs.load(learner, {"data.name": name, "model.name": ENCODERS[name], "seed": seed})
    dataset = with_test_rows(read_dataset(config.data), TEST_ROWS)
    rows = take_shots(dataset.train, SHOTS, np.random.default_rng(seed), "train")
    began = time.perf_counter()
    model = find_learner(learner).fit(TrainingInputs(config, rows), None, Store()).model
    seconds = time.perf_counter() - began
    return {
        **scores(model.logits(dataset.test.texts), dataset.test.probabilities),
        "seconds": seconds,
    }


def summary(frozen: list[dict], tuned: list[dict]) -> list[str]:
    before, after = (100 * np.array([r["accuracy"] for r in runs]) for runs in (frozen, tuned))
    gain = scipy.stats.ttest_rel(after, before).confidence_interval()
    return [
        f"{before.mean():.1f}",
        f"{after.mean():.1f}",
        f"{np.mean(after - before):+.1f} ({gain.low:+.1f} to {gain.high:+.1f})",
        f"{(100 - after.mean()) / (100 - before.mean()):.2f}",
        f"{np.mean([r['seconds'] for r in tuned]):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(ENCODERS))
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/few_rows.json"))
    flags = parser.parse_args()
    if unknown := set(flags.names) - set(ENCODERS):
        parser.error(f"unknown names: {', '.join(unknown)}")
    tune_process()
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    names, seeds, done = flags.names or ENCODERS, range(flags.samples), read_json(flags.out) or {}
    for name, seed, learner in itertools.product(names, seeds, LEARNERS):
        if (key := f"{name}/{learner}/{seed}") not in done:
            done[key] = run(name, learner, seed)
            write_json(flags.out, done)
            print(f"{key}: {done[key]['accuracy']:.1%} in {done[key]['seconds']:.0f} s", flush=True)
    table = [
        [name, *summary(*([done[f"{name}/{one}/{seed}"] for seed in seeds] for one in LEARNERS))]
        for name in names
    ]
    heads = ["dataset", *LEARNERS, "gain", "errors left", "seconds"]
    print(tabulate(table, heads, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
