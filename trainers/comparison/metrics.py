"""From the predictions that cells have stored to a score for each row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ...data.examples import Examples
from ...models.tasks import Metric
from ...storage import digest
from .jackknife import RowScores
from .one_label import unselected
from .scoring import SCORINGS, Scoring, task_of
from .statistics import Scores
from .trials import FOLDS, Trial

Cells = Sequence[Mapping[str, Any]]


def has_guesses(cells: Mapping[str, Cells]) -> bool:
    """Some stored cells have only which rows were right, and that gives no macro-F1."""
    return all(cell["guesses"] for runs in cells.values() for cell in runs)


def on_test(cells: Mapping[str, Cells], trials: Sequence[Trial], metric: str | Metric) -> Scores:
    """In cross-validation, a seed's folds are scored together, with the rows in their order."""
    tests = [trial.splits.test for trial in trials if trial.splits.test]
    scoring, each = _scoring(trials[0]), 1 if trials[0].validation else FOLDS
    order = np.argsort(_by_seed([test.positions for test in tests], each), axis=1)

    def joined(runs: Sequence[np.ndarray]) -> np.ndarray:
        return _by_seed(runs, each)[np.arange(len(order))[:, None], order]

    def by_row(runs: Cells) -> Float[np.ndarray, "seed row"]:
        pairs = zip(tests, runs, strict=True)
        recorded = joined([scoring.recorded("", test, cell, metric) for test, cell in pairs])
        return np.stack(
            [scoring.by_row(metric, *seed) for seed in zip(truth, recorded, strict=True)]
        )

    truth = joined([scoring.truth(test) for test in tests])
    folds = joined([np.full(len(test), run % each) for run, test in enumerate(tests)])
    arms = {name: by_row(runs) for name, runs in cells.items()}
    return Scores(arms, folds, scoring.unit(metric, truth[0]))


def on_dev(cells: Mapping[str, Cells], trials: Sequence[Trial], metric: str | Metric) -> Scores:
    """For trials with a test set."""
    if not has_guesses(cells):
        rows = min(len(trial.splits.dev or ()) for trial in trials)
        return Scores({name: _unpaired(name, runs, rows) for name, runs in cells.items()})
    scoring, devs = _scoring(trials[0]), [trial.validation for trial in trials if trial.validation]
    rows = min(map(len, devs))

    def by_row(dev: Examples, cell: Mapping[str, Any]) -> RowScores:
        recorded = scoring.recorded("validation_", dev, cell, metric)
        return scoring.by_row(metric, scoring.truth(dev)[:rows], recorded[:rows])

    arms = {name: np.stack([*map(by_row, devs, runs)]) for name, runs in cells.items()}
    return Scores(arms, None, scoring.unit(metric, scoring.truth(devs[0])[:rows]))


def on_one_run(cell: Mapping[str, Any], trial: Trial, metric: Metric) -> float:
    test = trial.splits.test
    assert test is not None
    return float(metric(test.labels, _scoring(trial).recorded("", test, cell, metric)))


def _scoring(trial: Trial) -> Scoring:
    return SCORINGS[task_of(trial.splits.train, trial.splits.dev, trial.splits.test)]


def _by_seed(runs: Sequence[np.ndarray], each: int) -> np.ndarray:
    return np.stack([np.concatenate(runs[at : at + each]) for at in range(0, len(runs), each)])


def _unpaired(name: str, runs: Cells, rows: int) -> Float[np.ndarray, "seed row"]:
    """From accuracies alone. To be cautious, each arm is taken to be right on other rows."""
    ranks = np.random.default_rng(int(digest(name), 16)).permutation(rows)
    return np.array([ranks < round(rows * unselected(cell["history"])) for cell in runs], float)
