import numpy as np

from textgraft.data.examples import MULTI_LABEL, Schema
from textgraft.trainers.evaluation.active_learning import most_informative


def test_each_kind_of_uncertain_row_is_asked_for_once():
    kinds = np.repeat([0, 1, 2, 3], [12, 6, 6, 40])  # The least certain are all of the first.
    logits = np.column_stack([kinds + np.linspace(0, 0.5, 64), np.zeros(64)])
    chosen = most_informative(logits, Schema(("a", "b")), lambda rows: np.eye(4)[kinds[rows]], 3)
    assert kinds[chosen].tolist()[0] == 0 and sorted(kinds[chosen]) == [0, 1, 2]


def test_rows_that_all_look_alike_still_fill_the_count():
    chosen = most_informative(
        np.zeros((20, 2)), Schema(("a", "b")), lambda r: np.ones((len(r), 3)), 4
    )
    assert len(set(chosen.tolist())) == 4


def test_among_several_labels_a_row_is_uncertain_near_a_labels_own_threshold():
    schema = Schema(("a", "b"), task_name=MULTI_LABEL, thresholds=(0.5, 0.12))
    assert most_informative(np.array([[5, 0.0], [5, -2]]), schema, np.ones, 1).tolist() == [1]
