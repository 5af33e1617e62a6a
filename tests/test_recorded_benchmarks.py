import importlib
from pathlib import Path

import numpy as np
import pytest

from textgraft.trainers.comparison.statistics import Scores

ROWS = 101  # The bits do not fill their last byte.


@pytest.fixture
def recorded(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("recorded")


def test_each_run_is_made_once_and_only_whole_seeds_are_compared(recorded, tmp_path):
    path, made, right = tmp_path / "runs.jsonl", [], {"none": 50, "same": 50, "better": 80}

    def make(run):
        made.append(run)
        return recorded.Outcome(np.arange(ROWS) < right[run.arm], 10, "float32")

    runs = [recorded.Run("toy", arm, seed) for seed in range(4) for arm in right]
    recorded.run_missing(path, runs[:4], make)
    recorded.run_missing(path, runs[:-1], make)
    assert made == runs[:-1]

    scores = recorded.paired(recorded.read(path), "toy", list(right))
    assert (scores.runs, scores.rows) == (3, ROWS)
    assert scores.arms["better"].sum(axis=1).tolist() == [80, 80, 80]
    same, better = recorded.gains([scores], [("same", "none"), ("better", "none")])
    assert same.startswith("+0.0 (") and better.startswith("**+29.7 (")


def test_the_mean_of_four_datasets_has_half_the_interval_of_one(recorded):
    right = np.random.default_rng(0).random((2, 5, ROWS)) < 0.7
    scores = Scores({"none": right[0] * 1.0, "other": right[1] * 1.0})
    low, high = scores.difference("other", "none").interval
    mean, half = 100 * (low + high) / 2, 100 * (high - low) / 4
    [cell] = recorded.gains([scores] * 4, [("other", "none")])
    assert cell.strip("*") == f"{mean:+.1f} ({mean - half:+.1f} to {mean + half:+.1f})"
