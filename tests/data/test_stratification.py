import numpy as np
import pytest

from textgraft.data.duplicates import duplicate_groups, near_duplicates
from textgraft.data.examples import MULTI_LABEL, Examples
from textgraft.data.sampling import deal_folds, hold_out, take_fraction, take_shots
from textgraft.errors import UserError


def rng(seed=0):
    return np.random.default_rng(seed)


def examples(labels, texts=None):
    labels = np.array(labels, np.float32)
    texts = [(text,) for text in texts or map(str, range(len(labels)))]
    return Examples.of(texts, labels, [f"c{n}" for n in range(labels.shape[1])], MULTI_LABEL)


ROWS = examples(rng().random((300, 20)) < np.geomspace(0.02, 0.4, 20))


def test_folds_are_equal_in_size_and_nearly_so_in_every_label():
    dealt = deal_folds(ROWS, np.arange(300), 5, rng())
    assert np.bincount(dealt).tolist() == [60] * 5
    counts = np.stack([ROWS.labels[dealt == fold].sum(axis=0) for fold in range(5)])
    assert np.abs(counts - ROWS.sizes / 5).mean() < 0.6  # It is 2 for random folds.
    assert counts[:, ROWS.sizes >= 5].min() > 0
    assert dealt.tolist() != deal_folds(ROWS, np.arange(300), 5, rng(1)).tolist()


def test_a_group_stays_together():
    groups = np.arange(300) // 3 * 3
    dealt = deal_folds(ROWS, groups, 5, rng())
    assert dealt.tolist() == dealt[groups].tolist()
    _, held = hold_out(ROWS, 0.1, rng(), groups)
    assert np.unique(groups[held.positions], return_counts=True)[1].tolist() == [3] * 10


@pytest.mark.parametrize("seed", range(3))
def test_every_label_keeps_a_row_when_rows_are_held_out(seed):
    rows = examples(np.column_stack([np.eye(12, 8), np.ones(12)]))
    rest, held = hold_out(rows, 0.5, rng(seed))
    assert rest.sizes.min() == 1
    assert held.positions.tolist() == [8, 9, 10, 11]
    with pytest.raises(UserError, match="none can be held out"):
        hold_out(examples(np.eye(4)), 0.5, rng(seed))


def test_a_fraction_has_its_share_of_every_label():
    taken = take_fraction(ROWS, 0.2, rng())
    assert len(taken) == 60
    assert np.abs(taken.sizes - 0.2 * ROWS.sizes).mean() < 0.6


def test_shots_cover_every_label_with_few_rows():
    two, three = (take_shots(ROWS, shots, rng(), "train") for shots in (2, 3))
    assert np.all(three.sizes >= np.minimum(ROWS.sizes, 3))
    assert len(three) < 20
    assert set(two.positions) < set(three.positions)


def test_copies_are_grouped_though_no_other_row_has_their_labels():
    texts = ["my parcel came late", "charged twice for it", "cannot log in today", "send a refund"]
    labels = [[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 0]]
    rows = examples(labels * 2, texts + [text + "s" for text in texts])
    assert duplicate_groups(rows).tolist() == [0, 1, 2, 3] * 2
    wider = examples([[1, 0, 0, 0], [0, 0, 0, 1]], ["my parcel came later", "something else"])
    assert near_duplicates(wider, rows).tolist() == [True, False]
