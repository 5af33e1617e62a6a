import dataclasses

import jax
import numpy as np
import pytest
import reference
import toys
from transforms import augmented

from textgraft import augment, data


def phrases(row):
    words = [word for text in reference.texts_of(row) for word in text]
    return {(tuple(words[start:end]), kind) for start, end, kind in row.spans.tolist() if end}


@pytest.mark.parametrize(
    ("texts", "multi_label", "way"),
    [
        (2, True, "jit"),
        pytest.param(1, True, "pmap", marks=pytest.mark.slow),
        pytest.param(1, True, "mesh", marks=pytest.mark.slow),
        pytest.param(1, False, "jit", marks=pytest.mark.slow),
        pytest.param(2, False, "pmap", marks=pytest.mark.slow),
    ],
)
def test_it_matches_the_reference(toy_tokenizer, texts, multi_label, way):
    corpus = toys.random_corpus(toy_tokenizer, texts=texts, rows=64, max_length=44 * texts)
    if multi_label:
        labels = np.random.default_rng(0).choice(np.float32([0, 0.3, 1]), (64, 3))
        corpus = dataclasses.replace(corpus, labels=labels, multi_label=True)
    batch = toys.batch_with_donors(corpus, augment.concat())
    result, orders = augmented(augment.concat(), batch, way), []
    for source, row in zip(*map(reference.rows_of, (batch, result)), strict=True):
        joins = [reference.concat(source, donor_first) for donor_first in (False, True)]
        if joins[0] is None:
            reference.assert_same(row, source)
            continue
        orders.append([texts for texts, _ in joins].index(reference.texts_of(row)))
        np.testing.assert_allclose(row.labels, joins[orders[-1]][1], atol=1e-6)
        assert row.changed
        assert row.shortened or phrases(row) == phrases(source) | phrases(source.donor)
    assert min(orders.count(0), orders.count(1)) > 5
    too_long = (batch.donor.row != batch.row) & ~result.changed if multi_label else result.shortened
    assert too_long.sum() > 5


@pytest.fixture(scope="module")
def joined():
    method = jax.jit(augment.concat())

    def both_orders(*texts):
        corpus = data.encode(texts, [["a"], ["b"]], data.word_tokenizer(texts), width=32)
        batch = corpus.batch([0] * 8, donors=[1] * 8, copy=range(8))
        made = method(
            jax.random.key(0),
            batch.replace(vocabulary="", donor=batch.donor.replace(vocabulary="")),
        )
        return set(data.render(corpus, made.replace(vocabulary=batch.vocabulary)))

    return both_orders


@pytest.mark.parametrize(
    ("one", "other", "gap"),
    [
        ("my card  is lost", "The Fee (why?)\nis HIGH", " "),
        ("It broke.", "iPhone app fails", " "),
        (", and then", '"Refund', " "),
        ("Yes", "No", " "),
        ("我的卡丢了。", "手续费是多少？", ""),
        ("我的卡丢了。", "What is the fee?", " "),
    ],
)
def test_both_texts_stay_as_they_were_written(joined, one, other, gap):
    assert joined(one, other) == {one + gap + other, other + gap + one}


def test_one_space_is_left_where_the_texts_meet(joined):
    assert joined(" a b \n", "\tC d ") == {" a b C d ", "\tC d a b \n"}


@pytest.mark.slow
def test_ids_need_no_closing_token_and_may_hold_a_special_one():
    ids, labels = [[1, 9, 2], [3, 4, 0]] * 4, [[1, 0], [0, 1]] * 4
    batch = augment.Batch.from_ids(
        ids, labels, pad_id=0, special_ids=[9], width=6, multi_label=True
    )
    donors = jax.tree.map(lambda field: field[::-1], batch)
    made = augmented(augment.concat(), batch.replace(donor=donors))
    assert set(map(tuple, made.ids[::2].tolist())) == {(1, 9, 2, 3, 4, 0), (3, 4, 1, 9, 2, 0)}
    assert made.labels.all()
