import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_score
from toys import TAGS, tagged_rows

from textgraft import TextClassifier, UserError

TEXTS, LISTS = tagged_rows(30)
NEW, NEW_LISTS = tagged_rows(12, seed=1)
MATRIX, NEW_MATRIX = (
    np.array([[t in own for t in TAGS] for own in y], int) for y in (LISTS, NEW_LISTS)
)


@pytest.fixture(scope="module")
def frozen(toy_model):
    settings = {"data.use_label_names": False, "validation.folds": 1}
    return lambda: TextClassifier(toy_model, "frozen", settings=settings)


@pytest.fixture(scope="module")
def fitted(frozen):
    return frozen().fit(TEXTS, LISTS)


def test_lists_come_back_as_lists_by_the_thresholds(fitted):
    over = fitted.predict_proba(NEW) >= fitted.thresholds_
    assert fitted.classes_.tolist() == list(TAGS)
    assert fitted.predict(NEW) == [np.array(TAGS)[own].tolist() for own in over]
    assert fitted.score(NEW, NEW_LISTS) == np.all(over == NEW_MATRIX, axis=1).mean()
    assert average_precision_score(NEW_MATRIX, fitted.predict_proba(NEW)) > 0.8
    assert fitted.score(NEW, NEW_MATRIX) == fitted.score(NEW, NEW_LISTS)
    assert fitted.predict([" "]) == [[]]
    assert "Micro F1" in fitted.report_


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (MATRIX, [0, 1, 2]),
        (MATRIX.tolist(), [0, 1, 2]),
        (scipy.sparse.csr_matrix(MATRIX), [0, 1, 2]),
        (pd.DataFrame(MATRIX.astype(bool), columns=TAGS), list(TAGS)),
    ],
)
def test_a_matrix_gives_the_same_model_and_comes_back_as_a_matrix(frozen, fitted, y, classes):
    model = pickle.loads(pickle.dumps(frozen().fit(TEXTS, y)))
    assert model.classes_.tolist() == classes
    np.testing.assert_allclose(model.predict_proba(NEW), fitted.predict_proba(NEW), atol=1e-4)
    assert np.array_equal(model.predict(NEW), fitted.predict_proba(NEW) >= fitted.thresholds_)


def test_labels_keep_their_type_and_none_is_unlabelled(frozen, fitted, caplog):
    numbers = pd.Series([*({10 * TAGS.index(tag) for tag in own} for own in LISTS), None])
    model = frozen().fit([*TEXTS, "the film"], numbers)
    assert model.predict(NEW) == [[10 * TAGS.index(t) for t in own] for own in fitted.predict(NEW)]
    assert model.results_["train"]["rows"] == 30
    assert "Left out 1 rows that have no label" in caplog.text


def test_scikit_learns_scorers_work(frozen):
    assert cross_val_score(frozen(), TEXTS, MATRIX, scoring="f1_micro", cv=2).min() > 0.5


def test_a_table_of_other_numbers_is_refused(frozen):
    with pytest.raises(UserError, match="must hold 0 or 1 for each row and label"):
        frozen().fit(TEXTS, 2 * MATRIX)


def test_a_matrix_as_lists_may_have_an_unlabelled_row(frozen, fitted):
    model = frozen().fit([*TEXTS, "the film"], [*MATRIX.tolist(), None])
    np.testing.assert_allclose(model.predict_proba(NEW), fitted.predict_proba(NEW), atol=1e-4)
