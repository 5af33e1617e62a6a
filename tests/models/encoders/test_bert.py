import jax
import numpy as np
import pytest
import toys

from textgraft import models
from textgraft.models import Layout

call = jax.jit(lambda model, *arguments: model(*arguments))


@pytest.fixture(scope="module")
def batch(toy_tokenizer):
    return toys.random_corpus(toy_tokenizer, texts=2, rows=12).batch(np.arange(12))


@pytest.fixture(scope="module")
def classifier(toy_model):
    """With large weights, so that a token seen by the wrong row would show."""
    model = models.load_classifier(toy_model, 3)
    return jax.tree.map(lambda weight: weight * 15 if weight.ndim > 1 else weight, model)


def test_packing_changes_neither_logits_nor_gradients(classifier, batch):
    @jax.jit
    def run(layout):
        def loss(model):
            logits = model(batch.ids, batch.segments, layout)
            return (jax.nn.log_softmax(logits) * batch.labels).mean(), logits

        return jax.tree.leaves(jax.grad(loss, has_aux=True)(classifier))

    packed = Layout.packed(batch.mask.sum(axis=1), 104)
    assert len(packed.row) < 7
    padded = run(Layout.padded(batch.mask))
    assert padded[-1].std(axis=0).min() > 0.01
    for a, b in zip(run(packed), padded, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_the_stack_can_be_cut_anywhere(classifier, batch):
    encoder, layout, key = classifier.encoder, Layout.padded(batch.mask), jax.random.key(0)

    @jax.jit
    def both():
        x = encoder.embed(batch.ids, batch.segments, layout)
        lower = encoder.layers(x, layout, stop=1, key=key)
        return encoder.layers(lower, layout, start=1, key=key), encoder.layers(x, layout, key=key)

    np.testing.assert_allclose(*both(), atol=1e-5)


def test_dropout_follows_the_key(classifier, batch):
    inputs = (classifier, batch.ids, batch.segments, Layout.padded(batch.mask))
    first, again, other = (call(*inputs, jax.random.key(seed)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.01


def test_bfloat16_is_close_and_keeps_float32_weights(toy_model, batch, monkeypatch):
    monkeypatch.setattr("textgraft.models.layers.blocks._WIDE", 1)
    inputs = (batch.ids, batch.segments, Layout.padded(batch.mask))
    half = models.load_classifier(toy_model, 3, dtype="bfloat16")
    rough, exact = call(half, *inputs), call(models.load_classifier(toy_model, 3), *inputs)
    assert {leaf.dtype for leaf in jax.tree.leaves((half, rough))} == {np.dtype("float32")}
    assert 0 < np.abs(rough - exact).max() < 0.03 * np.abs(exact).max()


def test_rows_past_the_position_table_are_refused(classifier):
    ids = np.ones((1, 129), int)
    with pytest.raises(ValueError, match="exceed"):
        classifier(ids, 0 * ids, Layout.padded(ids > 0))
