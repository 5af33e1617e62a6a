"""Simulated comparisons, in which the truth is known."""

import numpy as np
import pytest
import scipy.stats

from textgraft.trainers.comparison.statistics import Difference
from textgraft.trainers.comparison.summary import against_baseline

NAMES = ["none", "a", "b", "c", "d"]


@pytest.fixture(autouse=True)
def without_power_analysis(monkeypatch):
    monkeypatch.setattr(Difference, "detectable", lambda self, tried: 0)  # It is most of the time.


def cells(right):
    return [{"right": (run.astype(np.uint8) + ord("0")).tobytes().decode()} for run in right]


def outcomes(right, folds=None):
    named = dict(zip(NAMES, map(cells, right), strict=False))
    return [m["outcome"] for m in against_baseline(named, folds, len(named) - 1, 0.02).values()]


def on_a_test_set(rng, seeds, rows, luck, affinity, lead=0.0):
    """A method has `luck` in each run and an `affinity` for each row, and neither on average."""
    skill = rng.normal(1, 1, rows) + rng.normal(0, 0.3, (seeds, 1))
    skill = skill + luck * rng.normal(size=(5, seeds, 1)) + affinity * rng.normal(size=(5, 1, rows))
    skill[1] += lead
    return skill + rng.normal(0, 0.5, skill.shape) > 0


def cross_validated(rng, repeats):
    """Nearest centroids on 200 rows. Each method reads features of its own, all equally good."""
    labels = np.arange(200) % 2
    features = rng.normal(0, 1, (5, 200, 8)) + 0.4 * labels[:, None]
    right = []
    for _ in range(repeats):
        folds = np.repeat(rng.permutation(100) % 5, 2)
        for fold in range(5):
            a, b = (features[:, (folds != fold) & (labels == c)].mean(1)[:, None] for c in (0, 1))
            sides = np.sum((features[:, folds == fold] - (a + b) / 2) * (b - a), axis=2)
            right.append((sides > 0) == labels[folds == fold])
    return np.stack(right, axis=1)


@pytest.mark.parametrize(
    ("simulate", "folds"),
    [
        (lambda rng: on_a_test_set(rng, 3, 500, luck=0.3, affinity=0), None),
        (lambda rng: on_a_test_set(rng, 3, 500, luck=0.4, affinity=0.7), None),
        (lambda rng: on_a_test_set(rng, 10, 100, luck=0, affinity=1), None),
        (lambda rng: cross_validated(rng, 1), 5),
        (lambda rng: cross_validated(rng, 3), 5),
    ],
    ids=["seeds differ", "both differ", "rows differ", "folds", "repeated folds"],
)
def test_methods_with_no_effect_are_called_winners_or_losers_in_at_most_5_percent(simulate, folds):
    rng = np.random.default_rng(0)
    found = [{"better", "worse"} & set(outcomes(simulate(rng), folds)) for _ in range(500)]
    assert np.mean(list(map(bool, found))) <= 0.05


@pytest.mark.parametrize("rows", [100, 150, 200, 400])
def test_a_gain_that_matters_is_seldom_ruled_out_though_few_rows_show_it(rows):
    def outcome(gained):
        right = np.broadcast_to(np.arange(rows) < [[[0]], [[gained]]] * np.ones(1), (2, 5, rows))
        return outcomes(right)[0]

    wrong = [gained for gained in range(20) if outcome(gained) == "no gain"]
    assert scipy.stats.binom.pmf(wrong, rows, 0.02).sum() <= 0.025


def test_a_t_test_over_seeds_alone_would_fail_that():
    rng = np.random.default_rng(0)
    scores = np.stack([on_a_test_set(rng, 10, 100, 0, 1).mean(axis=2) for _ in range(200)])
    p = scipy.stats.ttest_1samp(scores[:, 1:] - scores[:, :1], 0, axis=2, alternative="greater")[1]
    assert np.mean(p.min(axis=1) * 8 < 0.05) > 0.2


def test_a_large_gain_or_loss_is_found_four_times_in_five():
    rng = np.random.default_rng(0)
    for lead, outcome in ((0.6, "better"), (-0.6, "worse")):
        found = [outcomes(on_a_test_set(rng, 5, 1000, 0.05, 0.2, lead))[0] for _ in range(20)]
        assert found.count(outcome) >= 16 and set(found) <= {outcome, "too little data"}


def test_no_gain_takes_enough_data():
    rng = np.random.default_rng(0)
    assert set(outcomes(on_a_test_set(rng, 10, 5000, 0, 0))) == {"no gain"}
    assert set(outcomes(on_a_test_set(rng, 3, 30, 0, 0))) == {"too little data"}
    assert set(outcomes(on_a_test_set(rng, 1, 5000, 0, 0, lead=3))) == {"too little data"}
