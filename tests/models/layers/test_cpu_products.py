import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from textgraft.models.layers.blocks import dense


def value_and_gradients(dtype, x):
    def loss(layer, x):
        y = layer(x)
        return jnp.sin(y).sum(), y

    layer = dense(256, 320, dtype, nnx.Rngs(0))
    return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1), has_aux=True))(layer, x))


def test_values_and_gradients_are_those_of_float32_but_for_rounding():
    x = jax.random.normal(jax.random.key(0), (3, 8, 256))
    rough, exact = value_and_gradients("bfloat16", x), value_and_gradients("float32", x)
    for got, wanted in zip(rough, exact, strict=True):
        assert got.dtype == jnp.float32
        assert 0 < np.linalg.norm(got - wanted) < 0.01 * np.linalg.norm(wanted)


def test_a_narrow_layer_stays_in_float32():
    x = jax.random.normal(jax.random.key(0), (8, 128))
    rough, exact = (dense(128, 512, dtype, nnx.Rngs(0))(x) for dtype in ("bfloat16", "float32"))
    np.testing.assert_array_equal(rough, exact)
