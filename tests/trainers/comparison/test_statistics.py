import numpy as np
import pytest
import scipy.stats

from textgraft.trainers.comparison import statistics
from textgraft.trainers.comparison.statistics import Difference, holm, over_folds, over_seeds


def test_holm_steps_down_and_never_reorders():
    assert holm([0.04, 0.01, 0.03, 0.5], 4) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([0.04, 0.01], 30) == pytest.approx([1, 0.3])
    assert holm([], 2) == []


def test_over_folds_widens_the_t_test_by_nadeau_and_bengios_factor():
    gains = np.random.default_rng(0).integers(-1, 2, (10, 40)).astype(float)
    plain, found = scipy.stats.ttest_1samp(gains.mean(axis=1), 0), over_folds(gains, 5)
    assert found.mean / found.error == pytest.approx(plain.statistic / np.sqrt(1 + 10 / 4))
    assert found.freedom == 9


@pytest.mark.parametrize("axis", [0, 1])
def test_over_seeds_is_the_t_test_where_only_seeds_or_only_rows_differ(axis):
    values = np.random.default_rng(0).normal(0.1, 0.3, 50)
    found = over_seeds(np.repeat(np.expand_dims(values, axis), 60, axis))
    plain = scipy.stats.ttest_1samp(values, 0)
    assert found.p == pytest.approx(plain.pvalue)
    assert found.interval == pytest.approx(tuple(plain.confidence_interval()))


def test_methods_that_agree_on_few_rows_are_not_proved_equal():
    for found in (over_seeds(np.zeros((5, 20))), over_folds(np.zeros((5, 4)), 5)):
        assert found.p == 1 and found.interval[1] > 0.1


@pytest.mark.parametrize(("freedom", "tried"), [(2, 1), (4, 6), (200, 30)])
def test_the_detectable_gain_is_found_four_times_in_five(freedom, tried):
    gain, rng = Difference(0, 0.01, freedom).detectable(tried), np.random.default_rng(0)
    errors = 0.01 * np.sqrt(rng.chisquare(freedom, 20_000) / freedom)
    p = 2 * scipy.stats.t.sf(rng.normal(gain, 0.01, 20_000) / errors, freedom)
    assert np.mean(p * tried < statistics.ALPHA) == pytest.approx(0.8, abs=0.01)


def test_no_figure_exceeds_what_an_accuracy_can_do():
    found = Difference(0.3, 0.2, 1)
    assert found.interval == (-1, 1) and found.detectable(1000) == 1
