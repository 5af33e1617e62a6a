"""Rounds of `suggest`, labelling and `train`, beside labelling random rows. Run it again to resume.

python benchmarks/suggest.py                          the datasets of few_rows.py
python benchmarks/suggest.py snips --off-topic 0.3    some, with CLINC150's out-of-scope queries

Both start from the label names, and both train on the rest of the pool as unlabelled rows. The
dataset's labels stand for the person who labels. An off-topic row costs a label, and gets `other`.
"""

import argparse
import dataclasses
import itertools
from pathlib import Path

import numpy as np
from few_rows import ENCODERS
from from_names import source_and_test
from out_of_scope import far_texts
from tabulate import tabulate

from textgraft import data
from textgraft.data.examples import Schema
from textgraft.data.files.label_sets import with_classes
from textgraft.trainers.commands.suggest import choose_rows
from textgraft.trainers.defaults import resolve, usable_rows
from textgraft.trainers.fit import fit
from textgraft.trainers.learners.embedding import remembering_vectors
from textgraft.trainers.learners.saved_model import SavedModel
from textgraft.trainers.learners.training_rows import TrainingRows
from textgraft.trainers.learners.zero_shot import with_rows
from textgraft.trainers.runtime import memory
from textgraft.trainers.workdir.records import read_json, write_json

ROUND, ROUNDS, RANDOM = 50, 4, (200, 300)


def pool_of(source: data.Examples, off_topic: float, rng: np.random.Generator) -> data.Examples:
    """Its last class is `other`."""
    own = source.select(rng.permutation(len(source))[: len(source) * 9 // 10])
    far = rng.permutation(far_texts("oos.tsv"))[: round(len(own) * off_topic / (1 - off_topic))]
    own = with_classes(own, (*own.classes, "other"))
    return with_rows(own, [(str(text),) for text in far], np.full(len(far), len(source.classes)))


def trained(pool: data.Examples, labelled: np.ndarray, given: dict[str, object]) -> SavedModel:
    rows = pool.select(np.flatnonzero(labelled))
    classes = pool.classes if rows.sizes[-1] else pool.classes[:-1]
    descriptions = (*pool.schema.descriptions, "This is other.")[: len(classes)]
    rows = dataclasses.replace(
        rows,
        schema=Schema(classes, descriptions=descriptions),
        soft=None,
        unlabelled=list(itertools.compress(pool.texts, ~labelled)),
    )
    config = resolve(rows, given if rows else given | {"learner": "frozen"})
    done = fit(config, usable_rows(rows, config.data))
    return SavedModel(done.model, "", None, None, TrainingRows.of(rows.texts), done.scope)


def simulated(name: str, flags: argparse.Namespace, seed: int) -> dict[str, float]:
    (source, test), rng = source_and_test(name), np.random.default_rng(seed)
    pool, found = pool_of(source, flags.off_topic, rng), {}
    far = pool.labels == len(source.classes)
    given = {"model.name": ENCODERS[name], "model.max_length": 128, "learner": flags.learner}
    given |= {"validation.folds": 0, "seed": seed}

    def accuracy(saved: SavedModel) -> float:
        return float(np.mean(saved.model.logits(test.texts).argmax(axis=1) == test.labels))

    labelled, least_sure = np.zeros(len(pool), bool), []
    for number in range(ROUNDS + 1):
        saved = trained(pool, labelled, given | {"validation.report": number < ROUNDS})
        found[f"suggested {number * ROUND}"] = accuracy(saved)
        if number < ROUNDS:
            shares = saved.model.schema.task.probabilities(saved.model.logits(pool.texts))
            least_sure += [far[np.argsort(shares.max(axis=1) + labelled)[:ROUND]].mean()]
            labelled[choose_rows(saved, pool.texts, ROUND, labelled)[0]] = True
    ranks = rng.permutation(len(pool))
    found |= {f"random {rows}": accuracy(trained(pool, ranks < rows, given)) for rows in RANDOM}
    if flags.off_topic:
        found["off topic: suggested"] = float(far[labelled].mean())
        found["least confident"] = float(np.mean(least_sure))
    return found


@remembering_vectors()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(ENCODERS))
    parser.add_argument("--learner", default="frozen")
    parser.add_argument("--off-topic", type=float, default=0, help="their share of the pool")
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/suggest.json"))
    flags = parser.parse_args()
    memory.tune_process()
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    done, rows = read_json(flags.out) or {}, []
    for name in flags.names or ENCODERS:
        runs = []
        for seed in range(flags.samples):
            if (key := f"{flags.learner} {flags.off_topic} {name} {seed}") not in done:
                done[key] = simulated(name, flags, seed)
                write_json(flags.out, done)
            runs.append(done[key])
        rows.append([name, *100 * np.mean([list(run.values()) for run in runs], axis=0)])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    print(tabulate(rows, ["dataset", *runs[0]], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
