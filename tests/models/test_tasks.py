import numpy as np
import pytest
import scipy.special
from sklearn import metrics

from textgraft.models.tasks import MultiLabel, SingleLabel


def test_macro_f1_is_the_mean_over_classes_that_occur():
    truth, guess = np.eye(6)[[0, 0, 0, 1, 5]], np.eye(6)[[0, 0, 1, 1, 2]]
    scores = SingleLabel().metrics(guess, truth)
    assert (scores["accuracy"], scores["macro_f1"]) == pytest.approx((0.6, (4 / 5 + 2 / 3 + 0) / 3))


def test_the_loss_is_that_of_the_probabilities():
    task, logits, labels = SingleLabel(), np.log([[1.0, 3]]), np.array([[0.5, 0.5]])
    np.testing.assert_allclose(task.probabilities(logits), [[0.25, 0.75]])
    assert task.loss(logits, labels) == pytest.approx(-np.log([0.25, 0.75]).mean())
    assert task.decide(logits).tolist() == [1]


def test_the_scores_of_several_labels_are_scikit_learns():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(50, 4))
    truth = logits + rng.normal(size=(50, 4)) > 0.5
    task = MultiLabel(thresholds=(0.3, 0.5, 0.6, 0.7))
    guesses = scipy.special.expit(logits) >= task.thresholds
    found = task.metrics(logits, truth.astype(np.float32))
    assert found["micro_f1"] == pytest.approx(metrics.f1_score(truth, guesses, average="micro"))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(truth, guesses, average="macro"))
    assert found["exact_match"] == metrics.accuracy_score(truth, guesses)
    precision = metrics.average_precision_score(truth, logits)
    assert found["mean_average_precision"] == pytest.approx(precision)
