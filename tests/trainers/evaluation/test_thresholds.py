import numpy as np
import pytest
from scipy.special import expit

from textgraft.data.examples import MULTI_LABEL, Examples
from textgraft.trainers.evaluation.calibration import calibrate, cross_calibrated
from textgraft.trainers.evaluation.cross_validation import HeldOut
from textgraft.trainers.evaluation.label_errors import suspect_labels
from textgraft.trainers.evaluation.metrics import detailed_scores
from textgraft.trainers.evaluation.thresholds import choose_thresholds


def rows_of(truth):
    texts = [(f"row {number}",) for number in range(len(truth))]
    return Examples.of(texts, np.array(truth, np.float32), "abcdefgh"[: len(truth[0])], MULTI_LABEL)


def drawn(rows, seed=0):
    """Calibrated logits, and labels that are drawn by them."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(-3, 2.5, (rows, 8))
    return logits, (rng.random(logits.shape) < expit(logits)).astype(np.float32)


def micro_f1(truth, guesses):
    return 2 * np.sum(truth * guesses) / (truth.sum() + guesses.sum())


def test_calibration_finds_the_scale_and_the_offset():
    logits, truth = drawn(3000)
    calibration = calibrate(3 * (logits + 2), rows_of(truth))
    assert calibration[:2] == pytest.approx((3, -2), rel=0.05)


def test_thresholds_from_few_rows_are_nearly_the_best():
    (logits, truth), (new, new_truth) = drawn(40), drawn(5000, seed=1)
    thresholds = choose_thresholds(logits, truth, np.ones(40))
    best = max(micro_f1(new_truth, expit(new) >= own) for own in np.linspace(0.05, 0.95, 19))
    assert micro_f1(new_truth, expit(new) >= thresholds) > best - 0.01


def test_a_label_departs_from_the_common_threshold_as_far_as_its_rows_show():
    logits, truth = drawn(2000)
    logits[:, 0] -= 2  # It is predicted too seldom, and has many rows.
    logits[:, 1], truth[:, 1] = -12, np.arange(2000) == 0  # So is this, but it has only one.
    frequent, rare, *others = choose_thresholds(logits, truth, np.ones(2000))
    assert frequent < 0.3 * np.median(others)
    assert 0.8 * np.median(others) < rare < np.median(others)


def test_no_row_is_decided_by_thresholds_that_it_helped_to_choose():
    logits, truth = drawn(10)
    before = cross_calibrated(HeldOut(rows_of(truth), logits))
    truth[3] = 1 - truth[3]
    after = cross_calibrated(HeldOut(rows_of(truth), logits))
    assert np.flatnonzero(np.all(before.logits == after.logits, axis=1)).tolist() == [3]
    assert np.array_equal(before.answers[3], after.answers[3])


def test_each_labels_errors_are_counted_and_an_unknown_label_is_missed():
    truth = [[1, 1, 0], [1, 0, 1], [0, 0, 0], [0, 1, 0]]
    scores = detailed_scores(
        HeldOut(rows_of(truth), np.array([[2.0, -2], [2, -2], [2, -2], [-2, 2]]))
    )
    assert scores["classes"] == {
        "a": {"rows": 2, "f1": 0.8, "missed": 0, "wrongly_given": 1},
        "b": {"rows": 2, "f1": pytest.approx(2 / 3), "missed": 1, "wrongly_given": 0},
        "c": {"rows": 1, "f1": 0, "missed": 1, "wrongly_given": 0},
    }
    assert (scores["micro_f1"], scores["exact_match"]) == (pytest.approx(2 / 3), 0.25)
    assert scores["macro_f1"] == pytest.approx((0.8 + 2 / 3) / 3)


def test_the_interval_covers_the_true_score_and_is_no_point_when_all_is_right():
    logits, truth = drawn(20_000)
    true_score, covered = micro_f1(truth, logits >= 0), 0
    for part in np.arange(2400).reshape(40, -1):
        held = HeldOut(rows_of(truth[part]), logits[part], groups=np.arange(60))
        low, high = detailed_scores(held, {"rows": 60})["interval"]
        covered += low <= true_score <= high
        assert high - low < 0.3
    assert covered >= 36
    perfect = detailed_scores(HeldOut(rows_of(np.eye(4)), 8 * np.eye(4) - 4))
    assert perfect["interval"][0] < 0.6 and perfect["macro_f1_interval"][0] < 0.6


def test_a_row_that_lacks_a_sure_label_is_named():
    truth = np.tile(np.eye(4), (30, 1))
    logits = 12 * truth - 6
    logits[5, 2] = 9
    (suspect,) = suspect_labels(HeldOut(rows_of(truth), logits))
    assert (suspect["row"], suspect["label"], suspect["prediction"]) == (6, "b", "b + c")
