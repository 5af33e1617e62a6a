import numpy as np
import pytest

from textgraft.trainers.classifier.logistic import regress
from textgraft.trainers.weak_supervision.self_training import pseudo_label, self_train


def errors(shares, seed):
    """On clusters in these shares, with three labelled rows each: before and after."""
    rng = np.random.default_rng(seed)
    centres, eye = rng.normal(size=(len(shares), 32)), np.eye(len(shares))
    known, hidden = np.repeat(range(len(shares)), 3), rng.choice(len(shares), 400, p=shares)
    vectors = centres[[*known, *hidden]] + 1.7 * rng.normal(size=(len(known) + 400, 32))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def predict(pseudo):
        labels, weights = np.vstack([eye[known], pseudo[0]]), [*np.ones(len(known)), *pseudo[1]]
        return regress(vectors, labels, np.array(weights), 10)(vectors[len(known) :])

    before = predict((eye[hidden] * 0 + 1 / len(shares), np.zeros(400)))
    after = predict(self_train(predict, 400, len(shares), len(known)))
    return [np.mean(logits.argmax(axis=1) != hidden) for logits in (before, after)]


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.55, 0.25, 0.15, 0.05]], ids=["even", "uneven"])
def test_unlabelled_rows_lower_the_error(shares):
    before, after = np.mean([errors(shares, seed) for seed in range(8)], axis=0)
    assert after < before


def test_a_class_of_which_the_classifier_is_unsure_keeps_its_share():
    noise = np.random.default_rng(0).normal(size=(200, 2)) * 0.05
    labels, kept = pseudo_label(np.repeat([[2, 0], [0, 0.5]], 100, 0) + noise, 0.5)
    assert np.bincount(labels.argmax(axis=1)[kept]).tolist() == [50, 50]


def test_many_unlabelled_rows_do_not_drown_the_labelled_ones():
    logits = np.random.default_rng(0).normal(size=(20_000, 2))
    pseudo = self_train(lambda _: logits, 20_000, 2, labelled=10)
    assert pseudo.weights.sum() == pytest.approx(0.9 * 20 * 10, rel=0.01)


@pytest.mark.parametrize("logits", [[[3, 0, 0]], [[900, -900, -900]] * 4])
def test_one_row_or_one_class_is_still_labelled(logits):
    labels, kept = pseudo_label(np.array(logits, float), 0.5)
    np.testing.assert_allclose(labels.sum(axis=1), 1)
    assert (labels.argmax(axis=1) == 0).all() and kept.all()
