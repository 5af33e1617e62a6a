import numpy as np
import pytest
from sklearn.metrics import f1_score

from textgraft.trainers.comparison.one_label import OneLabel, f1_by_row, unselected
from textgraft.trainers.comparison.robustness import with_typos
from textgraft.trainers.comparison.statistics import Scores
from textgraft.trainers.learners.linear_probe import C_VALUES


def guessed(rng, truth, skill=0.7):
    return np.where(rng.random(len(truth)) < skill, truth, rng.choice(truth, len(truth)))


def test_the_rows_scores_are_the_jackknifes_around_scikit_learns_macro_f1():
    rng = np.random.default_rng(0)
    guess = guessed(rng, truth := rng.choice(3, 60, p=[0.7, 0.2, 0.1]))
    left = [f1_score(np.delete(truth, i), np.delete(guess, i), average="macro") for i in range(60)]
    expected = f1_score(truth, guess, average="macro") + 59 * (np.mean(left) - np.array(left))
    assert f1_by_row(truth, guess) == pytest.approx(expected)


def test_the_interval_of_macro_f1_keeps_its_level_with_a_rare_class():
    rng, folds, missed = np.random.default_rng(0), np.arange(200)[None] % 5, []
    truth = np.repeat([0, 1, 2], [170, 22, 8])
    for _ in range(300):
        arms = {name: f1_by_row(truth, guessed(rng, truth))[None] for name in "ab"}
        scores = Scores(arms, folds, OneLabel().unit("macro_f1", truth))
        low, high = scores.difference(*"ab").interval
        missed.append(not low <= 0 <= high)
    assert np.mean(missed) <= 0.05


def test_a_runs_luckiest_evaluation_does_not_count():
    assert unselected([{"accuracy": 0.9}, {"accuracy": 0.6}]) == 0.6
    assert unselected([{"c": c, "accuracy": 1 / c} for c in C_VALUES]) == 0.01


def test_a_test_row_always_gets_the_same_typos_in_about_one_word_in_four():
    row = (" ".join(["word"] * 1000), "12 + 3")
    text, _ = with_typos(row)
    assert with_typos(row)[0] == text and text.split().count("word") == pytest.approx(720, abs=50)
