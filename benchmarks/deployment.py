"""`TextClassifier` beside its export and its int8 export, with MiniLM on Banking77.

python benchmarks/deployment.py              trains on ten rows a class, unless it has done so
python benchmarks/deployment.py --rows 300   scores and times fewer of the test rows

The first answer is timed from the start of a new process, with warm caches. One row is the median
over 100 texts, each in a call of its own. The three take turns, and each time is the best round's.
"""

import argparse
import runpy
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from machine import timed
from tabulate import tabulate

from textgraft import TextClassifier, data
from textgraft.configs.schema import MINILM
from textgraft.trainers.commands.export import export_model
from textgraft.trainers.commands.export_folder import export_bytes

SINGLE_ROWS = 100
HEADS = ("first answer", "one row", "rows a second", "size", "accuracy", "changed rows")


class Contender(NamedTuple):
    """`start` is a whole program that gives one answer."""

    folder: Path
    predict: Callable[[Sequence[str]], Sequence[str]]
    start: str


def estimator(folder: Path) -> Contender:
    start = f"import textgraft; textgraft.TextClassifier.load({str(folder)!r}).predict(['hello'])"
    return Contender(folder, TextClassifier.load(folder).predict, start)


def exported(model: Path, folder: Path, int8: bool) -> Contender:
    export_model(model, folder, int8)
    own = runpy.run_path(str(folder / "predict.py"))["Model"]()
    start = (
        f"import sys; sys.path.insert(0, {str(folder)!r}); "
        "import predict; predict.Model().predict(['hello'])"
    )
    return Contender(folder, lambda texts: [row["prediction"] for row in own.predict(texts)], start)


def seconds(contender: Contender, texts: Sequence[str]) -> list[float]:
    """For the first answer, for one row, and for all of the texts."""

    def taken(rows: Sequence[str]) -> float:
        began = time.perf_counter()
        contender.predict(rows)
        return time.perf_counter() - began

    first, _ = timed(sys.executable, "-c", contender.start)
    return [first, np.median([taken([text]) for text in texts[:SINGLE_ROWS]]), taken(texts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=Path("runs/deployment"))
    parser.add_argument("--rows", type=int, help="by default, all of the test rows")
    parser.add_argument("--rounds", type=int, default=2)
    flags = parser.parse_args()
    splits = data.load_splits(data.DataConfig(name="banking77", shots=10, dev_fraction=0), seed=0)
    train, test, names = splits.train, splits.test, np.array(splits.train.classes)
    if not flags.model.exists():
        classifier = TextClassifier(MINILM, settings={"validation.folds": 0})
        classifier.fit([text for (text,) in train.texts], names[train.labels]).save(flags.model)
    test = test.select(np.random.default_rng(0).permutation(len(test))[: flags.rows])
    texts = [text for (text,) in test.texts]

    with tempfile.TemporaryDirectory() as scratch:
        contenders = {
            "TextClassifier": estimator(flags.model),
            "export": exported(flags.model, Path(scratch, "float32"), int8=False),
            "export --int8": exported(flags.model, Path(scratch, "int8"), int8=True),
        }
        # This also compiles all that the rounds will need for the whole set.
        answers = np.array([own.predict(texts) for own in contenders.values()])
        rounds = [[seconds(own, texts) for own in contenders.values()] for _ in range(flags.rounds)]
        sizes = [export_bytes(own.folder) for own in contenders.values()]

    times, rows = np.min(rounds, axis=0), []
    for name, own, size, given in zip(contenders, times, sizes, answers, strict=True):
        (first, one, whole), ratios = own, own / times[0]
        rows.append(
            [
                name,
                f"{first:.2f} s ({ratios[0]:.2f}x)",
                f"{1000 * one:.1f} ms ({ratios[1]:.2f}x)",
                f"{len(texts) / whole:,.0f} ({1 / ratios[2]:.2f}x)",
                f"{size / 1e6:.0f} MB",
                f"{np.mean(given == names[test.labels]):.2%}",
                f"{np.sum(given != answers[0])} of {len(texts)}",
            ]
        )
    print(tabulate(rows, ["", *HEADS], "github"))


if __name__ == "__main__":
    main()
