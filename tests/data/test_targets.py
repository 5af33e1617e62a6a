"""Several labels a row, as they are given in Python."""

import numpy as np
import pytest
import scipy.sparse

from textgraft import UserError, augment, data

TEXTS = ["a b", "c", "d"]
TOKENIZER = data.word_tokenizer(TEXTS)
MATRIX = [[1, 1], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    "labels",
    [
        [["fee", "card"], [], ["fee", "fee"]],
        [{"fee", "card"}, (), np.array(["fee"])],
        np.array([["fee", "card"], [], ["fee"]], object),
    ],
)
def test_lists_of_names_imply_the_task(labels):
    corpus = data.encode(TEXTS, labels, TOKENIZER)
    assert corpus.classes == ("card", "fee") and corpus.labels.tolist() == MATRIX
    batch = corpus.select(np.array([2, 0])).batch([0], donors=[1])
    assert batch.multi_label and batch.donor.multi_label


@pytest.mark.parametrize("form", [list, np.bool_, np.int8, scipy.sparse.csr_matrix])
def test_an_indicator_matrix(form):
    corpus = data.encode(TEXTS, form(MATRIX), TOKENIZER, multi_label=True)
    assert corpus.labels.dtype == np.float32 and corpus.labels.tolist() == MATRIX


@pytest.mark.parametrize(("label", "expected"), [([], [0, 0]), (["a"], [0, 1])])
def test_one_row(label, expected):
    row = data.encode_row("c", label, TOKENIZER, classes=["b", "a"], width=8)
    assert row.multi_label and row.labels.tolist() == expected


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (MATRIX, {}, "pass multi_label=True"),
        ([[0, 2], [1], []], {"multi_label": True}, "differ in length"),
        ([[0, 2], [1, 0], [0, 1]], {"multi_label": True}, "Row 0 has 2 for class 1"),
        ([[0, np.nan]] * 3, {"multi_label": True}, "Row 0 has nan"),
        (["a;b", "a", "b"], {"multi_label": True}, "needs a list of names"),
        (MATRIX, {"multi_label": True, "classes": 3}, "each of the 3 classes"),
        ([["a"], None, []], {}, "row 1 has None"),
        ([["a", "b"], [], [""]], {}, "Row 2 has no label"),
        ([["a"], ["c"], []], {"classes": ["a", "b"]}, "'c'"),
        ([[], [], []], {}, "No row has a label"),
        ([["a"], ["b"]], {}, "There are 3 texts"),
    ],
)
def test_mistakes_are_named(labels, options, message):
    with pytest.raises(UserError, match=message):
        data.encode(TEXTS, labels, TOKENIZER, **options)


@pytest.mark.parametrize("labels", [[0, 1], [[0, 2], [1, 0]], [["a"], ["b"]], [[0, 1], [1]]])
def test_own_ids_need_an_indicator_matrix(labels):
    with pytest.raises(UserError, match=r"several labels a row|array of numbers"):
        augment.Batch.from_ids([[1], [2]], labels, pad_id=0, multi_label=True)
