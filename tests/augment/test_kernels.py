import random

import jax
import numpy as np
import pytest
import reference
import toys
from transforms import TRANSFORMS

from textgraft import UserError, augment, data


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("texts", [1, 2])
def test_splice_and_mix_labels_match_the_reference(toy_tokenizer, texts, transform):
    corpus = toys.random_corpus(toy_tokenizer, texts=texts, rows=200, max_length=16 + 16 * texts)
    usable = np.flatnonzero(corpus.batch(np.arange(200)).word_counts.all(axis=1))
    rows, donors = corpus.batch(usable[:64]), corpus.batch(usable[64:128])
    rng = random.Random(0)

    def draw(batch):
        counts = np.asarray(batch.word_counts)
        local = np.array(
            [[sorted(rng.choices(range(n + 1), k=2)) for n in row] for row in counts.tolist()]
        )
        return local, local + (counts.cumsum(axis=1) - counts)[..., None]

    def kernel(row, donor, spans, donor_spans):
        spliced, share = augment.splice(row, donor, spans, donor_spans)
        return spliced.replace(labels=augment.mix_labels(row.labels, donor.labels, share))

    (local, spans), (donor_local, donor_spans) = draw(rows), draw(donors)
    result = TRANSFORMS[transform](
        lambda _, arguments: jax.vmap(kernel)(*arguments), (), (rows, donors, spans, donor_spans)
    )

    for i, (row, donor, got) in enumerate(
        zip(*map(reference.rows_of, (rows, donors, result)), strict=True)
    ):
        arguments = (reference.texts_of(row), reference.texts_of(donor), local[i], donor_local[i])
        expected, share = reference.splice(*arguments, corpus.width)
        assert got.shortened == (expected != reference.splice(*arguments, 1000)[0])
        assert reference.texts_of(got) == expected
        np.testing.assert_allclose(
            got.labels, (1 - share) * row.labels + share * donor.labels, atol=1e-6
        )
        assert got.changed and not got.spans.any()
    assert 0 < result.shortened.sum() < 64


def test_the_papers_worked_case_counts_words_not_pieces(toy_tokenizer):
    corpus = data.encode(["a b c d e f g h i j", "kkk lll mmm nnn ooo p"], [0, 1], toy_tokenizer)
    row, donor = reference.rows_of(corpus.batch([0, 1]))
    spliced, share = jax.jit(augment.splice)(row, donor, np.array([[2, 5]]), np.array([[0, 5]]))
    np.testing.assert_allclose(
        augment.mix_labels(row.labels, donor.labels, share), [7 / 12, 5 / 12], rtol=1e-6
    )
    rendered = data.render(corpus, jax.tree.map(lambda x: x[None], spliced))
    assert rendered == ["a b kkk lll mmm nnn ooo f g h i j"]


def test_a_donor_from_another_vocabulary_is_refused(toy_tokenizer):
    (row,) = reference.rows_of(data.encode(["a b"], [0], toy_tokenizer).batch([0]))
    with pytest.raises(UserError, match="share a tokenizer"):
        augment.splice(row, row.replace(vocabulary="other"), [[0, 1]], [[0, 1]])


@pytest.mark.parametrize("texts", [1, 2])
def test_all_edits_at_once_equal_a_list_version(toy_tokenizer, texts):
    batch = toys.random_corpus(toy_tokenizer, texts=texts, rows=48, max_length=40).batch(
        np.arange(48)
    )
    rng, edit, shortened = random.Random(0), jax.jit(augment.edit_words), 0
    for row in reference.rows_of(batch):
        width, expected = len(row.ids), []
        source, dropped = np.full(width, -1), np.zeros(width, bool)
        instead, before = np.full((2, width, 3), -1)
        for segment, words in enumerate(reference.texts_of(row)):
            starts = np.flatnonzero((row.roles == reference.FIRST) & (row.segments == segment))
            expected.append([])
            for start, word, other in zip(
                starts, words, rng.sample(range(len(words)), len(words)), strict=True
            ):
                new, fate = tuple(rng.choices(range(5, 20), k=rng.randint(1, 3))), rng.random()
                if rng.random() < 0.4:
                    before[start, :2] = 7
                    expected[-1].append(reference.Word((7, 7), -1, -1))
                if fate < 0.2:
                    dropped[start] = True
                elif fate < 0.4:
                    instead[start, : len(new)] = new
                    expected[-1].append(word._replace(ids=new))
                else:
                    source[start] = starts[other] if fate < 0.6 else -1
                    expected[-1].append(words[other] if fate < 0.6 else word)
        nowhere = [(0, 0)] * texts
        fitted, _ = reference.splice(expected, expected, nowhere, nowhere, width)
        result = jax.device_get(
            edit(row, source=source, dropped=dropped, instead=instead, before=before)
        )
        assert reference.texts_of(result) == fitted
        assert result.shortened == (fitted != expected)
        shortened += result.shortened
    assert 0 < shortened < 48
