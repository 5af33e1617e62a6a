import itertools

import jax
import numpy as np
import pytest
import scipy.special

from textgraft.models.parser import chart


def all_trees(words):
    spans = [(i, j) for i in range(words) for j in range(i + 2, words + 1) if j - i < words]
    return [
        tree
        for size in range(max(1, words - 1))
        for tree in itertools.combinations(spans, size)
        if not any(a < c < b < d for (a, b), (c, d) in itertools.permutations(tree, 2))
    ]


@pytest.mark.parametrize(("words", "count"), [(1, 1), (2, 1), (3, 3), (4, 11), (5, 45), (6, 197)])
def test_the_chart_agrees_with_listing_every_tree(words, count):
    scores = np.random.default_rng(words).normal(size=(8, 8)).astype(np.float32)
    trees = all_trees(words)
    assert len(trees) == count
    totals = np.array([sum(scores[span] for span in tree) for tree in trees])
    marginals = np.zeros_like(scores)
    for tree, probability in zip(trees, scipy.special.softmax(totals), strict=True):
        for span in tree:
            marginals[span] += probability

    assert jax.jit(chart.log_partition)(scores, words) == pytest.approx(
        scipy.special.logsumexp(totals), abs=1e-5
    )
    np.testing.assert_allclose(jax.jit(chart.probabilities)(scores, words), marginals, atol=1e-5)
    best = np.argwhere(jax.jit(chart.best_tree)(scores, words)).tolist()
    assert set(map(tuple, best)) == set(trees[totals.argmax()])


def test_tied_spans_never_cross():
    spans = np.argwhere(jax.jit(chart.best_tree)(np.ones((8, 8), np.float32), 7)).tolist()
    assert not any(a < c < b < d for (a, b), (c, d) in itertools.permutations(spans, 2))
