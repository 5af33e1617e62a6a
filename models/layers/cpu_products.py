"""A linear layer's products in bfloat16, in the form that XLA runs quickly on a CPU.

XLA uses the processor's bfloat16 instructions only for a product of two matrices that gives
float32, and whose left factor is not transposed. It would run any other at float32's speed.
The gradients that JAX derives do not have that form, so all three products are written here, in a
`custom_vjp`. Forward-mode derivatives therefore need float32.

Einsum letters: t token, i input feature, o output feature.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_einsum = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)


def bfloat16_dot(
    x: Float[Array, "*shape input"], kernel: Float[Array, "input output"], *_: Any, **__: Any
) -> Float[Array, "*shape output"]:
    """`x @ kernel`, as the `dot_general` of an `nnx.Linear`."""
    return _product(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)


@jax.custom_vjp
def _product(x: Array, kernel: Array) -> Array:
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return _einsum("ti,io->to", x, kernel), (x, kernel)


def _backward(factors: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    (x, kernel), gradient = factors, gradient.astype(jnp.bfloat16)
    # XLA would fold a plain transpose into the product. Flat and behind a barrier, it is a copy.
    turned = jax.lax.optimization_barrier(x.T.ravel()).reshape(x.T.shape)
    return _einsum("to,io->ti", gradient, kernel), _einsum("it,to->io", turned, gradient)


_product.defvjp(_forward, _backward)
