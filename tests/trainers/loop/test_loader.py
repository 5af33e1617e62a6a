import numpy as np
import reference
import toys

from textgraft import augment, data
from textgraft.trainers.loop.loader import Loader


def test_each_epoch_has_every_row_once_in_a_new_order(toy_tokenizer):
    loader = Loader(toys.random_corpus(toy_tokenizer, rows=20), 8, seed=0)
    first, second = np.concatenate([loader(step).row for step in range(5)]).reshape(2, 20)
    assert sorted(first) == sorted(second) == list(range(20))
    assert first.tolist() != second.tolist()
    assert loader(2).copy.tolist() == [0] * 4 + [1] * 4


def test_a_batch_is_a_function_of_seed_and_step(toy_tokenizer):
    corpus = toys.random_corpus(toy_tokenizer)
    donors = data.Donors(corpus, augment.randmix()).draw
    used, fresh, other = (Loader(corpus, 8, seed, donors) for seed in (0, 0, 1))
    for step in range(30):
        used(step)
    reference.assert_same(used(7), fresh(7))
    assert other(7).row.tolist() != fresh(7).row.tolist()
