import jax
import numpy as np
import pytest
import scipy.stats
import toys
from flax import nnx
from transforms import augmented

from textgraft import UserError, augment, data
from textgraft.models import Layout
from textgraft.models.word_level.classifiers import CNNClassifier


@jax.jit
def logits(method, model, batch, layout):
    return method.logits(model, batch, layout)


@jax.jit
def written_out(model, batch):
    """For each number of layers before the mix, the logits, on padded rows and whole layers."""
    donor, layout = batch.donor, Layout.padded(np.ones(batch.ids.shape, bool))
    share, masks = batch.mixed.share[:, None, None], [batch.roles > 0, donor.roles > 0]
    states, results = [model.embed(b.ids, b.segments, layout) for b in (batch, donor)], []

    def run(layer, x, mask):
        return layer(x, x, mask[:, None, :], None)

    for depth in range(model.depth + 1):
        x = (1 - share) * states[0] + share * states[1]
        for layer in list(model.encoder.stack)[depth:]:
            x = run(layer, x, masks[0] | masks[1])
        results.append(model.classify(x[:, 0]))
        if depth < model.depth:
            states = [
                run(model.encoder.stack[depth], *pair) for pair in zip(states, masks, strict=True)
            ]
    return results


@pytest.mark.parametrize(
    ("method", "depths"),
    [
        (augment.embedmix(alpha=2), {0: 0}),
        (augment.tmix(alpha=2, layers=(3, 9, 12)), {3: 1, 9: 2, 12: 3}),
    ],
)
def test_logits_follow_the_formula(toy_model, toy_tokenizer, method, depths):
    corpus, model = (
        toys.random_corpus(toy_tokenizer, texts=2, rows=16),
        toys.classifier(toy_model, 3),
    )
    method = augment.with_originals(method)
    batch = augmented(method, toys.batch_with_donors(corpus, method))
    ours = logits(method, model, batch, Layout.packed(batch.mask.sum(axis=1), 64))
    expected = np.array(written_out(model, batch))

    mixed = np.flatnonzero(batch.changed)
    assert set(batch.mixed.layer[mixed]) == set(depths) and len(mixed) > 10
    assert len(set(np.sign((batch.donor.mask.sum(1) - (batch.roles > 0).sum(1))[mixed])) - {0}) == 2
    at = [depths[layer] for layer in batch.mixed.layer[mixed]]
    np.testing.assert_allclose(ours[mixed], expected[at, mixed], atol=1e-4)
    plain = logits(
        augment.chain(), model, batch.replace(mixed=None), Layout.padded(batch.roles > 0)
    )
    np.testing.assert_allclose(ours[:16], plain[:16], atol=1e-4)
    assert np.abs(ours - plain)[mixed].mean() > 0.05


def test_a_word_classifier_reads_mixed_word_vectors(toy_tokenizer):
    method, model = (
        augment.embedmix(alpha=2),
        CNNClassifier(len(toy_tokenizer), 3, 0.0, nnx.Rngs(0)),
    )
    batch = augmented(
        method, toys.batch_with_donors(toys.random_corpus(toy_tokenizer, rows=8), method)
    )
    layout, share = Layout.padded(batch.mask), batch.mixed.share[:, None, None]
    words = (1 - share) * model.word_table[batch.ids] + share * model.word_table[batch.donor.ids]
    expected = jax.jit(CNNClassifier.__call__)(
        model, batch.ids, batch.segments, layout, None, words
    )
    np.testing.assert_allclose(logits(method, model, batch, layout), expected, atol=1e-5)
    with pytest.raises(UserError, match="Call its `logits`"):
        method.word_vectors(batch, model.word_table, layout)


def test_the_weight_is_a_folded_beta_and_layers_are_uniform(toy_tokenizer):
    corpus = data.encode(["good", "bad"], [0, 1], toy_tokenizer)
    batch = augmented(augment.tmix(), corpus.batch([0] * 2000, donors=[1] * 2000, copy=range(2000)))
    assert batch.mixed.share.max() <= 0.5
    shares = np.array([1e-4, 0.01, 0.1, 0.3])
    observed = np.mean(batch.mixed.share[:, None] <= shares, axis=0)
    np.testing.assert_allclose(observed, 2 * scipy.stats.beta(0.2, 0.2).cdf(shares), atol=0.035)
    np.testing.assert_allclose(np.bincount(batch.mixed.layer)[[7, 9, 12]], 2000 / 3, rtol=0.1)
