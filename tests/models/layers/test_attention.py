import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from textgraft.configs import ModelConfig
from textgraft.models import Layout
from textgraft.models.layers import attention, hardware

KEY = jax.random.key(0)
VISIBLE = Layout.packed(np.array([9, 7, 12]), 16).together()
X = jax.random.normal(KEY, (2, 16, 32)) * 10


def layer(dtype="float32"):
    return attention.Attention(32, 4, 0.5, dtype, nnx.Rngs(0))


def value_and_gradient(dtype="float32", key=None):
    def loss(x):
        read = layer(dtype)(x, x, VISIBLE, key).astype(float)
        return jnp.square(read).sum(), read

    return jax.jit(jax.grad(loss, has_aux=True))(X)


def pretend(monkeypatch, platform, **facts):
    device = types.SimpleNamespace(platform=platform, **facts)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    monkeypatch.setattr(jax, "default_backend", lambda: platform)


def test_long_lanes_give_the_same_values_and_gradients(monkeypatch):
    together = value_and_gradient()
    monkeypatch.setattr(attention, "_LONG", 8)
    np.testing.assert_allclose(value_and_gradient(), together, atol=1e-5)
    twins = layer()(*[X[jnp.array([0, 0])]] * 2, VISIBLE[:1], KEY)
    assert not np.allclose(twins[0], twins[1], atol=1e-3)  # Each lane has its own dropout.


def test_a_gradient_keeps_no_weights_of_long_lanes():
    x, visible = jnp.zeros((16, 512, 32)), jnp.ones((16, 512, 512), bool)
    gradient = jax.jit(jax.grad(lambda x, visible: layer()(x, x, visible, KEY).sum()))
    memory = gradient.lower(x, visible).compile().memory_analysis().temp_size_in_bytes
    assert memory < 16 * 4 * 512 * 512 * 4


def test_a_recent_gpu_gets_the_fused_kernel_where_there_is_no_dropout(monkeypatch):
    """XLA's implementation of the same call stands in for cuDNN's."""
    plain, calls, real = value_and_gradient("bfloat16"), [], jax.nn.dot_product_attention

    def fused(*arrays, implementation, **options):
        calls.append(implementation)
        return real(*arrays, **options)

    monkeypatch.setattr(jax.nn, "dot_product_attention", fused)
    pretend(monkeypatch, "gpu", compute_capability="9.0")
    value_and_gradient("float32"), value_and_gradient("bfloat16", KEY)
    assert calls == []
    for got, wanted in zip(value_and_gradient("bfloat16"), plain, strict=True):
        np.testing.assert_allclose(got, wanted, atol=0.03 * np.abs(wanted).max())
    assert calls == ["cudnn"]


@pytest.mark.parametrize(
    ("platform", "facts", "default"),
    [
        ("tpu", {}, "bfloat16"),
        ("gpu", {"compute_capability": "7.5"}, "float32"),
        ("gpu", {"compute_capability": "10.0"}, "bfloat16"),
        ("gpu", {"compute_capability": "gfx90a"}, "float32"),
    ],
)
def test_the_default_precision_follows_the_hardware(monkeypatch, platform, facts, default):
    pretend(monkeypatch, platform, **facts)
    assert ModelConfig().precision == default
    assert ModelConfig(dtype="float32").precision == ModelConfig(name="cnn").precision == "float32"


@pytest.mark.parametrize(
    ("described", "default"),
    [
        ("vendor_id : AuthenticAMD\nflags : avx2 avx512_bf16 fma", "bfloat16"),
        ("vendor_id : AuthenticAMD\nflags : avx2 fma", "float32"),
        ("vendor_id : GenuineIntel\nflags : avx2 avx512_bf16 fma", "float32"),
        (None, "float32"),
    ],
)
def test_on_a_cpu_it_follows_the_processor(monkeypatch, tmp_path, described, default):
    monkeypatch.setattr(hardware, "_CPU_INFO", tmp_path / "cpuinfo")
    if described:
        (tmp_path / "cpuinfo").write_text(described)
    assert ModelConfig().precision == default
    assert ModelConfig(dtype="float32").precision == ModelConfig(name="cnn").precision == "float32"


def test_asking_jax_for_full_precision_makes_float32_the_default(monkeypatch):
    pretend(monkeypatch, "tpu")
    with jax.default_matmul_precision("highest"):
        assert ModelConfig().precision == "float32"
