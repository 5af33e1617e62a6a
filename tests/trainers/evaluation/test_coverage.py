import numpy as np
import pytest

from textgraft import UserError
from textgraft.data import Examples
from textgraft.trainers.evaluation.coverage import LEVELS, confidence_for, coverage_at
from textgraft.trainers.evaluation.cross_validation import HeldOut


def held(*groups):
    """Each group is a confidence in the first class, its right rows and its wrong ones."""
    shares = [[sure, 1 - sure] for sure, right, wrong in groups for _ in range(right + wrong)]
    labels = [label for _, right, wrong in groups for label in [0] * right + [1] * wrong]
    return HeldOut(Examples.of([("x",)] * len(labels), np.eye(2)[labels], "ab"), np.log(shares))


def test_a_row_that_is_unsure_or_out_of_scope_is_not_covered():
    rows, in_scope = held((0.6, 2, 2), (0.9, 5, 1)), np.arange(10) != 9
    assert coverage_at([0, 0.9, 0.95], rows, in_scope) == [
        {"min_confidence": 0, "rows": 9, "coverage": 0.9, "precision": 7 / 9},
        {"min_confidence": 0.9, "rows": 5, "coverage": 0.5, "precision": 1},
    ]


def test_the_lowest_confidence_that_is_precise_enough_is_chosen():
    coverage = coverage_at(LEVELS, held((0.6, 10, 10), (0.8, 18, 2), (0.97, 40, 0)), True)
    assert [confidence_for(coverage, own) for own in (0.8, 0.9, 0.97)] == [0, 0.61, 0.81]


def test_a_few_rows_that_are_all_right_do_not_show_a_high_precision():
    with pytest.raises(UserError, match=r"The most that they show is 0\.9\."):
        confidence_for(coverage_at(LEVELS, held((0.9, 10, 0)), True), 0.95)
    with pytest.raises(UserError, match="no record of its precision"):
        confidence_for([], 0.95)
