import numpy as np
import pytest

import textgraft
from textgraft import configs
from textgraft.trainers.weak_supervision.label_names import trusted

CLASSES = np.arange(5)
LABELS = np.repeat(CLASSES, 10)


@pytest.fixture
def vectors():
    """The names of five classes, and ten rows around each."""
    rng = np.random.default_rng(0)
    names = rng.normal(size=(5, 32))
    return names, names[LABELS] + rng.normal(size=(50, 32))


def test_names_that_lie_among_their_rows_are_trusted(vectors):
    names, rows = vectors
    assert trusted(names, CLASSES, rows, LABELS).all()
    assert trusted(names[[3]], CLASSES[[3]], rows, LABELS).all()


def test_two_swapped_names_are_left_out_and_the_others_kept(vectors):
    names, rows = vectors
    assert trusted(names[[1, 0, 2, 3, 4]], CLASSES, rows, LABELS).tolist() == [0, 0, 1, 1, 1]


def test_names_that_say_nothing_are_seldom_trusted(vectors):
    draws = np.random.default_rng(1).normal(size=(100, 5, 32))
    assert np.mean([trusted(names, CLASSES, vectors[1], LABELS) for names in draws]) < 0.15


@pytest.mark.parametrize(
    ("good", "bad", "used"),
    [("good", "bad", ["bad", "good"]), ("bad", "good", []), ("1", "0", [])],
    ids=["true", "misleading", "numbers"],
)
def test_only_true_names_change_the_classifier(toy_model, toy_reviews, tmp_path, good, bad, used):
    text = (toy_reviews / "train.tsv").read_text().replace("\tgood", "\t+").replace("\tbad", "\t-")
    (path := tmp_path / "rows.tsv").write_text(text.replace("+", good).replace("-", bad))

    def train(names):
        settings = {"model.name": toy_model, "data.name": path, "data.use_label_names": names}
        return textgraft.train(configs.load("frozen", settings), tmp_path / str(names))

    named, plain = train(True), train(False)
    assert named["train"]["label_names"] == used
    assert (named["history"] == plain["history"]) == (not used)
