"""A model from label names and unlabelled rows, beside the plain cosine to the names.

python benchmarks/from_names.py                  the datasets of few_rows.py
python benchmarks/from_names.py trec sst2 ...    some

In an unbalanced pool the classes' shares fall tenfold, in a random order. The test rows are then
weighted to have the pool's shares.
"""

import argparse
import dataclasses
import functools

import numpy as np
from few_rows import ENCODERS, TEST_ROWS
from fitting import fitted
from tabulate import tabulate

from textgraft import data
from textgraft.data.splits import read_dataset
from textgraft.trainers.comparison.trials import with_test_rows
from textgraft.trainers.learners.embedding import remembering_vectors
from textgraft.trainers.learners.label_names import bare_name
from textgraft.trainers.runtime import memory

SOURCE_ROWS = 1500
POOLS = {"1,000 rows": (1000, False), "50 rows": (50, False), "300, unbalanced": (300, True)}
COLUMNS = ("cosine to the name", "to its sentence", "train")


@functools.cache
def source_and_test(name: str) -> tuple[data.Examples, data.Examples]:
    """All pools are drawn from the same rows, which are then embedded only once."""
    config = data.DataConfig(name=name, use_label_names=True)
    train, _, test, _ = with_test_rows(read_dataset(config), TEST_ROWS)
    return train.select(np.random.default_rng(0).permutation(len(train))[:SOURCE_ROWS]), test


def accuracies(name: str, rows: int, unbalanced: bool, seed: int) -> list[float]:
    (source, test), rng = source_and_test(name), np.random.default_rng(seed)
    chances = np.ones(len(source))
    if unbalanced:
        shares = rng.permutation(np.geomspace(1, 0.1, len(source.classes)))
        chances = shares[source.labels] / source.sizes[source.labels]
    count = min(rows, len(source) // 3 if unbalanced else len(source))
    pool = source.select(rng.choice(len(source), count, replace=False, p=chances / chances.sum()))
    weights = pool.sizes[test.labels] / test.sizes[test.labels] if unbalanced else None

    names = dataclasses.replace(pool.select(np.arange(0)), unlabelled=pool.texts)
    model = fitted(names, {"model.name": ENCODERS[name], "model.max_length": 128})
    vectors, sentences = model.vectors(test.texts), names.schema.descriptions
    logits = [
        vectors @ model.vectors([(text,) for text in form]).T
        for form in (map(bare_name, sentences), sentences)
    ]
    logits.append(model.logits(test.texts))
    return [100 * np.average(own.argmax(axis=1) == test.labels, weights=weights) for own in logits]


@remembering_vectors()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(ENCODERS))
    parser.add_argument("--samples", type=int, default=5)
    flags = parser.parse_args()
    memory.tune_process()
    names = flags.names or list(ENCODERS)
    for title, pool in POOLS.items():
        runs = [[accuracies(name, *pool, seed) for seed in range(flags.samples)] for name in names]
        means = np.mean(runs, axis=1).T
        rows = [[column, *own, own.mean()] for column, own in zip(COLUMNS, means, strict=True)]
        print(tabulate(rows, [title, *names, "mean"], "github", floatfmt=".1f"), end="\n\n")


if __name__ == "__main__":
    main()
