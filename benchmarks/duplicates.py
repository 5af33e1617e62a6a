"""Whether `train`'s score on a file that holds copies is what its model gets on new rows.

python benchmarks/duplicates.py

Each file is 200 training rows and up to four copies of each, shuffled and cut down to text and
label. The frozen learner reports a score by its five folds, and is then scored on test rows.
Last, the time to find the near-duplicates is measured at two sizes.
"""

import time

import numpy as np
from fitting import right
from machine import distinct_rows
from tabulate import tabulate

import textgraft
from textgraft import data
from textgraft.configs.schema import MINILM
from textgraft.data.duplicates import duplicate_groups
from textgraft.data.sampling import take_fraction
from textgraft.data.splits import read_dataset
from textgraft.trainers.comparison.trials import with_test_rows
from textgraft.trainers.defaults import resolve, usable_rows
from textgraft.trainers.fit import fit
from textgraft.trainers.learners.embedding import remembering_vectors
from textgraft.trainers.runtime import memory

DATASETS = ("sst2", "trec", "snips")
METHODS = ("none", "eda", "typo", "randmix")
ROWS, COPIES, TEST_ROWS = 200, 4, 500


def with_copies(rows: data.Examples, method: str) -> data.Examples:
    if method == "none":
        return rows
    texts = [text for (text,) in rows.texts]
    made = textgraft.augment_data(texts, rows.labels, method=method, n=COPIES)
    made = [made[row] for row in np.random.default_rng(0).permutation(len(made))]
    labels = np.eye(len(rows.classes))[[row["label"] for row in made]]
    return data.Examples.of([(row["text"],) for row in made], labels, rows.classes)


def accuracies(rows: data.Examples, test: data.Examples) -> list[float]:
    """The reported one if only exact duplicates share a fold, the default's, and the true one."""
    found = []
    for kind in ("exact", "near"):
        config = resolve(rows, {"model.name": MINILM, "learner": "frozen", "data.duplicates": kind})
        model, _, held, *_ = fit(config, usable_rows(rows, config.data))
        found.append(np.mean(held.logits.argmax(axis=1) == held.rows.labels))
    found.append(right(model, test).mean())
    return [100 * accuracy for accuracy in found]


def seconds_to_group(count: int) -> float:
    texts = [(text,) for text in distinct_rows(count)]
    rows = data.Examples.of(texts, np.eye(2)[np.arange(count) % 2], ("a", "b"))
    began = time.process_time()
    duplicate_groups(rows)
    return time.process_time() - began


@remembering_vectors()
def main() -> None:
    memory.tune_process()
    lines = {method: [] for method in METHODS}
    for name in DATASETS:
        dataset = with_test_rows(read_dataset(data.DataConfig(name=name)), TEST_ROWS)
        rows = take_fraction(dataset.train, ROWS / len(dataset.train), np.random.default_rng(0))
        for method in METHODS:
            found = accuracies(with_copies(rows, method), dataset.test)
            lines[method].append(" / ".join(f"{accuracy:.1f}" for accuracy in found))
    print("Reported with exact duplicates only / reported by default / on test rows")
    print(tabulate([[method, *own] for method, own in lines.items()], ["", *DATASETS], "github"))
    small, large = seconds_to_group(10_000), seconds_to_group(100_000)
    print(f"10,000 rows take {small:.1f} s, and 100,000 take {large / small:.1f} times as long.")


if __name__ == "__main__":
    main()
