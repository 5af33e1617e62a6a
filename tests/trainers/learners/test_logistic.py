import jax
import numpy as np
import optax
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from textgraft.trainers.learners.logistic import regress


@pytest.mark.parametrize("c", [0.1, 100])
def test_the_gradient_of_the_stated_loss_vanishes_at_the_result(c):
    rng = np.random.default_rng(0)
    vectors, weights = rng.normal(3, 1, (30, 5)), rng.random(30)
    labels = rng.dirichlet(np.full(3, 0.3), 30)

    def loss(model):
        kernel, bias = model
        losses = optax.softmax_cross_entropy(vectors @ kernel + bias, labels)
        return weights @ losses + (kernel**2).sum() / (2 * c)

    found = regress(vectors, labels, weights, c)
    assert optax.tree.norm(jax.grad(loss)(tuple(found))) < 1e-3
    np.testing.assert_allclose(found(vectors), vectors @ found.kernel + found.bias)


def test_a_class_with_no_rows_is_never_guessed():
    found = regress(np.eye(2), np.eye(3)[:2], np.ones(2), 10)
    assert np.isfinite(found.bias).all() and found(np.eye(2)).argmax(axis=1).tolist() == [0, 1]


def test_with_several_labels_it_is_scikit_learns_one_vs_rest():
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(3, 1, (30, 5)), rng.integers(2, size=(30, 3))
    found = regress(vectors, labels, np.ones(30), 10, multi_label=True)
    theirs = OneVsRestClassifier(LogisticRegression(C=10, tol=1e-8)).fit(vectors, labels)
    np.testing.assert_allclose(found(vectors), theirs.decision_function(vectors), atol=1e-3)
