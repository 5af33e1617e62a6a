import numpy as np
import pytest
import scipy.stats
import toys

from textgraft import augment, data

LONG, SHORT = "a b c d e f g h i j", "a b c"


def donors(tokenizer, texts, labels, **options):
    parses = [toys.parse(text, (0, 2, "NP")) for text in texts]
    corpus = data.encode(texts, labels, tokenizer, parses=parses)
    return data.Donors(corpus, augment.treemix(**options))


def test_donors_are_uniform_over_the_other_rows_with_a_candidate(toy_tokenizer):
    drawn = donors(toy_tokenizer, [LONG, SHORT] * 6, [0] * 6 + [1] * 6).draw(
        [0] * 1000, copy=np.arange(1000)
    )
    rows, counts = np.unique(drawn, return_counts=True)
    assert rows.tolist() == [2, 4, 6, 8, 10]
    assert scipy.stats.chisquare(counts).pvalue > 0.001


def test_a_rare_partner_is_found_and_a_row_without_one_gets_itself(toy_tokenizer):
    labels = [1, 2, *[0] * 600, 1]
    found = donors(toy_tokenizer, [LONG] * 603, labels, same_class=True)
    assert found.draw([0, 1, 602]).tolist() == [602, 1, 0]


def test_a_draw_depends_on_seed_row_and_copy_alone(toy_tokenizer):
    found, rows = donors(toy_tokenizer, [LONG] * 50, [0] * 50), np.arange(50)
    drawn = found.draw(rows).tolist()
    assert drawn == [found.draw([row])[0] for row in rows]
    assert drawn != found.draw(rows, seed=1).tolist()
    assert drawn != found.draw(rows, copy=1).tolist()


def test_any_says_whether_some_row_has_a_partner(toy_tokenizer):
    assert donors(toy_tokenizer, [SHORT, LONG, LONG], [0, 0, 1]).any()
    assert not donors(toy_tokenizer, [SHORT, SHORT, LONG], [0, 0, 1]).any()


@pytest.mark.parametrize("seed", [0, 2**32 - 1, 2**32, 2**70])
def test_a_seed_keeps_its_draws_so_that_a_resumed_run_gets_the_same_donors(toy_tokenizer, seed):
    guesses = np.random.default_rng([seed, 7, 3]).integers(50, size=9)
    found = donors(toy_tokenizer, [LONG] * 50, [0] * 50)
    assert found.draw([7], seed=seed, copy=3).tolist() == [guesses[guesses != 7][0]]
