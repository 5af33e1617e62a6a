import numpy as np
import pytest

import textgraft
from textgraft import configs
from textgraft.trainers.learners.label_names import trusted, trusted_among_several
from textgraft.trainers.learners.logistic import regress

CLASSES = np.arange(5)
LABELS = np.repeat(CLASSES, 10)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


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


def test_names_that_say_nothing_cost_no_accuracy():
    rng, changes, truth = np.random.default_rng(0), [], np.repeat(CLASSES, 200)
    for _ in range(30):
        centres, names = rng.normal(size=(2, 5, 32))
        rows, test = (unit(centres[y] + 2 * rng.normal(size=(len(y), 32))) for y in (LABELS, truth))
        vectors, labels = np.vstack([rows, unit(names)]), np.eye(5)[[*LABELS, *CLASSES]]

        def accuracy(kept, vectors=vectors, labels=labels, test=test):
            head = regress(vectors, labels, np.append(np.ones(50), 3 * kept), 10)
            return np.mean(head(test).argmax(axis=1) == truth)

        plain, kept = accuracy(np.zeros(5)), trusted(unit(names), CLASSES, rows, LABELS)
        changes.append([accuracy(kept) - plain, accuracy(np.ones(5)) - plain])
    chosen, all_names = np.mean(changes, axis=0)
    assert all_names < -0.02 and chosen > -0.01


@pytest.mark.parametrize(
    ("good", "bad", "used"),
    [("good", "bad", ["bad", "good"]), ("bad", "good", []), ("1", "0", None)],
    ids=["true", "misleading", "numbers"],
)
def test_only_true_names_change_the_classifier(toy_model, toy_reviews, tmp_path, good, bad, used):
    text = (toy_reviews / "train.tsv").read_text().replace("\tgood", "\t+").replace("\tbad", "\t-")
    (path := tmp_path / "rows.tsv").write_text(text.replace("+", good).replace("-", bad))

    def train(names):
        settings = {"model.name": toy_model, "data.name": path, "data.use_label_names": names}
        return textgraft.train(configs.load("frozen", settings), tmp_path / str(names))

    named, plain = train(True), train(False)
    assert named["train"].get("label_names") == used
    assert (named["history"] == plain["history"]) == (not used)


def test_among_several_labels_names_are_judged_by_their_own_rows():
    rng = np.random.default_rng(0)
    names, labels = rng.normal(size=(12, 64)), (rng.random((60, 12)) < 0.15).astype(np.int8)
    labels[:, 11] = 0  # No row can test this name.
    rows, classes = labels @ names + rng.normal(size=(60, 64)), np.arange(12)
    assert trusted_among_several(names, classes, rows, labels).all()
    swapped = trusted_among_several(names[[1, 0, *range(2, 12)]], classes, rows, labels)
    assert swapped.tolist() == [False, False, *[True] * 10]
    assert not trusted_among_several(np.roll(names, 1, axis=0), classes, rows, labels).any()
