import dataclasses
import itertools

import numpy as np
import pytest
from prepared import training_data

from textgraft import configs, data
from textgraft.trainers.fit import fit
from textgraft.trainers.learners import stability

WORDS = ["film", "plot", "cast", "very", "good", "bad"]
TEXTS = [(" ".join(words),) for words in itertools.permutations(WORDS, 4)]


@pytest.fixture
def config(toy_model):
    settings = {"model.name": toy_model, "augment.method": "typo", "train.steps": 2}
    settings |= {"train.batch_size": 8, "data.use_label_names": False}
    return lambda changes=(): configs.load("contrastive", settings | dict(changes))


def rows(unlabelled):
    labels = np.eye(2, dtype=np.float32)[[int("good" in text) for (text,) in TEXTS[:24]]]
    labelled = data.Examples.of(TEXTS[:24], labels, ("bad", "good"))
    return dataclasses.replace(labelled, unlabelled=TEXTS[24:][:unlabelled])


def test_unlabelled_rows_get_typos_too(config):
    training = training_data(config(), rows(10))
    assert {clean for clean, _ in training.noisy} == set(TEXTS[:34])
    assert all(clean != noisy for clean, noisy in training.noisy)
    assert {copy.row for copy in training.copies} == set(range(24))


def test_an_unlabelled_row_with_no_letters_does_no_harm(config):
    training = training_data(config(), dataclasses.replace(rows(0), unlabelled=[("42",)]))
    assert {clean for clean, _ in training.noisy} == set(TEXTS[:24])


@pytest.mark.parametrize(
    "changes", [{"augment.stability": False}, {"augment.gamma": 0.5}, {"augment.originals": False}]
)
def test_copies_that_are_asked_for_as_rows_stay_rows(config, changes):
    training = training_data(config(changes), rows(0))
    assert training.copies and not training.noisy


@pytest.mark.slow
def test_with_few_texts_the_model_is_that_without_typos(config, caplog):
    ours, plain = (fit(config({"augment.method": m}), rows(0)).model for m in ("typo", "none"))
    np.testing.assert_array_equal(ours.logits(TEXTS[-8:]), plain.logits(TEXTS[-8:]))
    assert "24 texts are too few" in caplog.text


@pytest.mark.slow
def test_noisy_texts_come_nearer_to_their_clean_vectors(config, monkeypatch):
    monkeypatch.setattr(stability, "_LEARNING_RATE", 0.01)
    clean, noisy = zip(*training_data(config({"seed": 1}), rows(200)).noisy[-50:], strict=True)
    ours, plain = (fit(config({"augment.method": m}), rows(200)).model for m in ("typo", "none"))

    def distance(model):
        return np.linalg.norm(model.vectors(noisy) - plain.vectors(clean), axis=1).mean()

    assert distance(ours) < 0.9 * distance(plain)
