import itertools

import numpy as np

from textgraft.models.viterbi import best_tags


def is_valid(tags):
    pairs = zip((0, *tags), tags, strict=False)
    return all(tag == 0 or tag % 2 or before in (tag - 1, tag) for before, tag in pairs)


def test_it_finds_the_best_of_all_valid_sequences():
    rng = np.random.default_rng(0)
    for words in [0, 1, 2, 3, 4] * 8:
        scores = rng.normal(size=(words, 5))
        valid = filter(is_valid, itertools.product(range(5), repeat=words))
        best = max(valid, key=lambda tags: sum(scores[word, tag] for word, tag in enumerate(tags)))
        assert best_tags(scores).tolist() == list(best)
