import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import toys
from transforms import TRANSFORMS, augmented

from textgraft import UserError, augment, data


def relabel(label):
    def apply(key, batch):
        return batch.replace(labels=jnp.broadcast_to(jnp.eye(3)[label], batch.labels.shape))

    return apply


@pytest.fixture(scope="module")
def corpus(toy_tokenizer):
    return toys.random_corpus(toy_tokenizer)


@pytest.fixture(scope="module")
def copies(corpus):
    return corpus.batch([0] * 2000, copy=np.arange(2000))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_chain_matches_the_reference(toy_tokenizer, transform):
    """With one phrase a row, TreeMix has no choice, and the whole result is known."""
    texts = [" ".join(f"{a}{b}" for b in "qrstuvwxyz") for a in "abcdefgh"]
    spans = [(i % 7, i % 7 + 2 + i % 2) for i in range(8)]
    parses = list(map(toys.parse, texts, spans))
    corpus = data.encode(texts, np.arange(8) % 3, toy_tokenizer, parses=parses)
    chain = augment.chain(
        augment.with_originals(augment.chain(augment.duplicate(), augment.treemix())),
        augment.maybe(relabel(0), 0.0),
    )
    batch = toys.batch_with_donors(corpus, chain)
    result = reference.rows_of(augmented(chain, batch, transform))
    for i, row in enumerate(reference.rows_of(batch)):
        reference.assert_same(result[i], row)
        sides = reference.texts_of(row), reference.texts_of(row.donor)
        expected, share = reference.splice(*sides, [spans[i]], [spans[row.donor.row]], corpus.width)
        assert reference.texts_of(result[8 + i]) == expected
        labels = (1 - share) * row.labels + share * row.donor.labels
        np.testing.assert_allclose(result[8 + i].labels, labels, atol=1e-6)
        assert result[8 + i].synthetic and result[8 + i].changed


def test_chain_applies_in_order(copies):
    assert augmented(augment.chain(relabel(0), relabel(2)), copies).labels[:, 2].all()


def test_one_of_chooses_for_each_row_by_weight_on_any_devices(copies):
    one_of = augment.one_of(relabel(0), relabel(1), relabel(2), weights=[3, 1, 0])
    result = augmented(one_of, copies)
    np.testing.assert_allclose(result.labels.mean(axis=0), [0.75, 0.25, 0], atol=0.04)
    reference.assert_same(result, augmented(one_of, copies, "pmap"))


@pytest.mark.parametrize("probability", [0, 0.3, 1])
def test_maybe(copies, probability):
    changed = augmented(augment.maybe(augment.duplicate(), probability), copies).changed
    assert changed.mean() == pytest.approx(probability, abs=0.04 * (0 < probability < 1))


def test_one_donor_serves_methods_with_different_needs(corpus):
    either = augment.one_of(augment.treemix(), augment.randmix(), weights=[0, 1])
    result = augmented(either, toys.batch_with_donors(corpus, either))
    assert result.changed.tolist() == [bool(text) for (text,) in corpus.texts]


def test_with_donors_draws_suitable_partners_from_the_batch(corpus):
    batch = corpus.batch(np.arange(24))
    result = augmented(augment.with_donors(augment.treemix(same_class=True)), batch)
    assert result.changed.tolist() == [
        any(reference.candidates(row)) for row in reference.rows_of(batch)
    ]
    np.testing.assert_allclose(result.labels, batch.labels, atol=1e-6)
    assert result.source_row.max() < 24
    foreign = (result.source_row >= 0) & (result.source_row != result.row[:, None])
    assert foreign.any(axis=1).tolist() == result.changed.tolist()


@pytest.mark.slow
def test_every_combinator_runs_on_a_mesh(corpus):
    either = augment.one_of(augment.maybe(augment.randmix(), 0.5), augment.label_smoothing())
    for copied in (augment.with_originals, augment.without_originals):
        method, batch = augment.with_donors(copied(either, copies=2)), corpus.batch(np.arange(16))
        reference.assert_same(augmented(method, batch, "mesh"), augmented(method, batch))


def test_each_of_several_copies_has_its_own_draws(corpus):
    batch = toys.batch_with_donors(corpus, augment.randmix())
    result = augmented(augment.with_originals(augment.randmix(), copies=3), batch)
    assert result.synthetic.tolist() == [False] * 32 + [True] * 96
    assert np.bincount(result.row).tolist() == [4] * 32
    assert len(np.unique(result.ids[result.changed], axis=0)) > 0.8 * result.changed.sum() > 60
    weights = augment.loss_weights(result, gamma=0.5)
    assert (weights[:32].sum(), weights[32:].sum()) == pytest.approx((1, 0.5))


def test_a_row_alone_is_not_its_own_donor(corpus):
    row = int(np.argmax([len(text) for (text,) in corpus.texts]))
    assert not augmented(
        augment.with_donors(augment.randmix()), corpus.batch([row, row])
    ).changed.any()


def test_arrays_are_arguments_not_constants(corpus):
    def fill(table, key, row):
        return row.replace(ids=table[row.ids])

    table = jnp.arange(5000)[::-1]
    chain = augment.with_originals(augment.maybe(augment.per_row(fill, table), 1.0))
    batch = corpus.batch([0])
    assert [np.shape(leaf) for leaf in jax.tree.leaves(chain)] == [(5000,), ()]
    traced = jax.make_jaxpr(lambda aug, key, batch: aug(key, batch))(
        chain, jax.random.key(0), batch
    )
    assert all(np.size(constant) < 5000 for constant in traced.consts)
    np.testing.assert_array_equal(augmented(chain, batch).ids[1], 4999 - batch.ids[0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: augment.chain(augment.randmix(), augment.treemix()), "needs the parsed spans"),
        (lambda: augment.chain(relabel(0), augment.treemix()), "keeps_spans=True"),
        (lambda: augment.with_originals(relabel(0), copies=0), "whole number of copies"),
        (lambda: augment.chain(relabel(0), augment.maybe(augment.treemix(), 0.5)), "cannot follow"),
        (lambda: augment.chain(*[augment.with_originals(augment.duplicate())] * 2), "once"),
        (lambda: augment.maybe(augment.with_originals(relabel(0)), 0.5), "adds rows"),
        (lambda: augment.with_originals(augment.with_originals(relabel(0))), "adds rows"),
        (lambda: augment.maybe(relabel(0), 1.5), "from 0 to 1"),
        (lambda: augment.one_of(relabel(0), weights=[1, 2]), "a weight for each"),
        (lambda: augment.one_of(), "at least one"),
        (lambda: augment.chain("treemix"), "is a function"),
    ],
)
def test_what_cannot_work_fails_when_it_is_built(build, message):
    with pytest.raises(UserError, match=message):
        build()
