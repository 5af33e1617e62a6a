"""Asks how much of TreeMix's published gain on RTE comes from the way that its code measures it.

The authors' code differs from a fair comparison in three ways. It leaves dropout off after the
first evaluation, it gives the baseline batches of 128 rows and so a quarter of the updates, and it
keeps the best score on the split that it reports. This applies each alone, and then all together.
The last of them chooses a model on the rows that score it, so these figures are a diagnosis, and
are no scores of textgraft's.

By default the encoder is a two-layer BERT at ten times the paper's rate. On 490 rows held out of
RTE's training file it scores 61%, where MiniLM sentence encoders of three and six layers score 53%
and 56%. With a GPU, pass `--model google-bert/bert-base-uncased --learning-rate 2e-5`.

Run it again to resume, or with --table to see the runs that have finished. On a CPU, a process for
each core is quickest, as in `taskset -c 0 python ...`.
"""

import argparse
import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import recorded
from jaxtyping import Array, Bool, PRNGKeyArray
from recorded import Outcome, Run
from relabel import SMALL_BERT
from tabulate import tabulate

from textgraft import configs, data
from textgraft.models import Layout
from textgraft.trainers.comparison.statistics import Scores
from textgraft.trainers.fit import check
from textgraft.trainers.learners.base import pretrained_encoder
from textgraft.trainers.loop.evaluation import Evaluator, encode_for_inference
from textgraft.trainers.loop.flat import flat, whole
from textgraft.trainers.loop.objectives import Objective, Prepared
from textgraft.trainers.loop.optimiser import adamw
from textgraft.trainers.loop.step import State, TrainStep
from textgraft.trainers.prepare import prepare
from textgraft.trainers.runtime.devices import Devices
from textgraft.trainers.runtime.memory import tuned_for_training

EVAL_EVERY = 50  # Updates, as in the authors' code.


class Arm(NamedTuple):
    method: str
    batch_size: int
    keeps_dropout: bool


ARMS = {
    "none": Arm("none", 32, True),
    "treemix": Arm("treemix", 32, True),
    "none, dropout off": Arm("none", 32, False),
    "treemix, dropout off": Arm("treemix", 32, False),
    "none, batches of 128": Arm("none", 128, True),
    "none, batches of 128, dropout off": Arm("none", 128, False),
}
FAIR = "a fair comparison"
PROTOCOLS = {
    FAIR: ("none", "treemix", "right"),
    "dropout off": ("none, dropout off", "treemix, dropout off", "right"),
    "fewer updates for the baseline": ("none, batches of 128", "treemix", "right"),
    "the best score": ("none", "treemix", "right_at_best"),
    "all three": ("none, batches of 128, dropout off", "treemix, dropout off", "right_at_best"),
}
"""The baseline's arm, TreeMix's arm, and the evaluation that counts."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class WithoutDropout(Objective):
    objective: Objective

    def prepare(self, key: PRNGKeyArray, batch: Any, model: Any) -> Prepared:
        return self.objective.prepare(key, batch, model)

    def for_loss(self) -> "WithoutDropout":
        return WithoutDropout(self.objective.for_loss())

    def loss(self, model: Any, rows: Prepared, layout: Layout, key: PRNGKeyArray | None) -> Array:
        return self.objective.loss(model, rows, layout, None)


def evaluations(
    config: configs.Config, splits: data.Splits, keeps_dropout: bool
) -> Iterator[Bool[np.ndarray, " row"]]:
    """Trains as `Loop` does, and yields the test rows that each evaluation gets right."""
    training = prepare(splits.train, check(config, splits.train))
    loader, objective = training.loader, training.classification_loss()
    test = encode_for_inference(splits.test.texts, loader.corpus.tokenizer, config.model.max_length)

    devices, steps = Devices(), config.train.updates(loader.rows)
    optimiser, evaluator = adamw(config.train, steps), Evaluator(devices)
    at_first, later = (
        TrainStep(
            loss, optimiser, devices, accumulation=config.train.accumulation, seed=config.seed
        )
        for loss in (objective, objective if keeps_dropout else WithoutDropout(objective))
    )
    at_first.sizes = at_first.plan(loader, steps)
    model = pretrained_encoder(config.model).classifier(len(splits.train.classes), config.seed)
    state = State(*map(flat, devices.replicate(State(model, optimiser.init(model)))))

    for done, packed in enumerate(at_first.prepare(loader, range(steps)), start=1):
        state, _ = (at_first if done <= EVAL_EVERY else later).update(state, packed)
        if done % EVAL_EVERY == 0 or done == steps:
            yield evaluator.logits(whole(state.model), test).argmax(axis=1) == splits.test.labels


@tuned_for_training()
def make(flags: argparse.Namespace, run: Run) -> Outcome:
    """Every arm passes over all training rows five times. RTE's dev rows are the test rows."""
    arm, folder = ARMS[run.arm], Path(os.environ["TEXTGRAFT_DATA"], run.dataset)
    settings = {
        "seed": run.seed,
        "data.name": str(folder / "train.tsv"),
        "data.test": str(folder / "dev.tsv"),
        "data.dev_fraction": 0,
        "model.name": flags.model,
        "train.learning_rate": flags.learning_rate,
        "train.repeats": 1,
        "train.batch_size": arm.batch_size,
        "train.accumulation": arm.batch_size // 32,
    }
    config = configs.load("treemix_rte" if arm.method == "treemix" else "baseline_rte", settings)
    splits = data.load_splits(config.data, config.seed)
    right = list(evaluations(config, splits, arm.keeps_dropout))
    updates = config.train.updates(len(splits.train))
    return Outcome(right[-1], updates, config.model.precision, max(right, key=np.mean))


def table(path: Path) -> str:
    """TreeMix's gain under each protocol, and how much more that is than in a fair comparison."""
    lines, rows, gains = recorded.read(path), [], {}
    for name, (baseline, treemix, field) in PROTOCOLS.items():
        if not (scores := recorded.paired(lines, "rte", list(ARMS), field)):
            return "No seed has finished all its runs."
        gains[name] = scores.arms[treemix] - scores.arms[baseline]
        means = [f"{100 * scores.arms[arm].mean():.1f}" for arm in (baseline, treemix)]
        rows.append([name, scores.runs, *means, *recorded.gains([scores], [(treemix, baseline)])])
    added = recorded.gains([Scores(gains)], [(name, FAIR) for name in gains if name != FAIR])
    rows = [[*row, cell] for row, cell in zip(rows, ["", *added], strict=True)]
    columns = ["", "seeds", "baseline", "TreeMix", "gain", "more than in a fair comparison"]
    return tabulate(rows, columns, "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--table", action="store_true")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--model", default=SMALL_BERT)
    parser.add_argument("--learning-rate", type=float, default=2e-4)
    parser.add_argument("--results", type=Path, default=recorded.RESULTS)
    flags = parser.parse_args()
    name = f"treemix_diagnosis_{Path(flags.model).name}_{flags.learning_rate:g}.jsonl"
    path = flags.results / name
    if not flags.table:
        runs = [Run("rte", arm, seed) for seed in range(flags.seeds) for arm in ARMS]
        recorded.run_missing(path, runs, functools.partial(make, flags))
    print(table(path))


if __name__ == "__main__":
    main()
