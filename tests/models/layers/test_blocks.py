import jax
import jax.numpy as jnp
import numpy as np
import pytest

from textgraft.models.layers.blocks import dropout, gelu


def test_gelu_is_the_exact_one():
    x = jnp.linspace(-8, 8, 1001)
    np.testing.assert_allclose(gelu(x), jax.nn.gelu(x, approximate=False), atol=2e-6)


def test_dropout_keeps_the_mean_and_its_masks_are_independent():
    x = jnp.ones((512, 768))
    first, second = (np.asarray(dropout(jax.random.key(seed), x, 0.1)) for seed in (0, 1))
    assert np.unique(first) == pytest.approx([0, 1 / 0.9])
    assert first.mean() == pytest.approx(1, abs=0.003)
    for axis in (0, 1):  # Each row and column drops as a binomial would.
        expected = np.sqrt(0.09 / x.shape[axis])
        assert (first == 0).mean(axis).std() == pytest.approx(expected, rel=0.15)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1), np.roll(first, 64, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01


def test_dropout_is_off_without_a_key():
    np.testing.assert_array_equal(dropout(None, jnp.ones(100), 0.5), 1)
