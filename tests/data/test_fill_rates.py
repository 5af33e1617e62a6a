import random
import re

import numpy as np

from textgraft.data.entities import Entity
from textgraft.data.fill_rates import fill_rates


def rates(lines, types):
    """A word in capitals is a mention, whose first letter is its type."""
    entities = [
        tuple(Entity(*word.span(), word[0][0]) for word in re.finditer(r"[A-Z]\w*", line))
        for line in lines
    ]
    return fill_rates([(line,) for line in lines], entities, types).tolist()


def test_a_rate_is_the_share_of_words_that_no_other_row_has():
    lines = ["play S1 in C1", "play S2 in C1", "play S3 in C1 or S3", "play S4 in C2"]
    assert rates(lines, ["S", "C", "unseen"]) == [1, 0.25, 0]


def test_no_word_is_replaced_where_context_does_not_tell_the_type():
    rng = random.Random(0)
    lines = [[f"w{rng.randrange(50)}" for _ in range(20)] for _ in range(60)]
    for number, words in enumerate(lines):
        words[rng.randrange(1, 19)] = f"{'PL'[number % 2]}{number}"
    assert rates(list(map(" ".join, lines)), ["P", "L"]) == [0, 0]


def test_repeated_rows_count_once():
    lines = ["play S1 now", "play S2 now", "S3 is on"]
    assert rates(lines * 3, ["S"]) == rates(lines, ["S"]) == [1]


def test_rows_without_mentions_give_numbers():
    assert np.array_equal(rates(["", "nothing here"], ["S"]), [0])
