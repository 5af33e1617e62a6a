import itertools

import numpy as np
import pytest

from textgraft.models.viterbi import best_tags


def is_valid(tags):
    pairs = zip((0, *tags), tags, strict=False)
    return all(tag == 0 or tag % 2 or before in (tag - 1, tag) for before, tag in pairs)


def total(scores, tags, penalty):
    adjacent = sum(before > 0 and tag % 2 for before, tag in itertools.pairwise(tags))
    return sum(scores[word, tag] for word, tag in enumerate(tags)) - penalty * adjacent


@pytest.mark.parametrize("penalty", [0, 1])
def test_it_finds_the_best_of_all_valid_sequences(penalty):
    rng = np.random.default_rng(0)
    for words in [0, 1, 2, 3, 4] * 8:
        scores = rng.normal(size=(words, 5))
        valid = filter(is_valid, itertools.product(range(5), repeat=words))
        best = max(valid, key=lambda tags: total(scores, tags, penalty))
        assert best_tags(scores, penalty).tolist() == list(best)
