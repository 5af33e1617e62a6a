"""Logistic regression, multinomial or one-vs-rest, on soft labels and weighted rows."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Float
from threadpoolctl import ThreadpoolController

_SHORT_PRODUCT = 5e8  # Multiplications.
_pools = functools.cache(ThreadpoolController)  # Finding them is slower than a small regression.


class Regression(NamedTuple):
    kernel: Float[np.ndarray, "hidden class"]
    bias: Float[np.ndarray, " class"]

    def __call__(self, vectors: Float[np.ndarray, "row hidden"]) -> Float[np.ndarray, "row class"]:
        return vectors @ self.kernel + self.bias


def regress(
    vectors: Float[np.ndarray, "row hidden"],
    labels: Float[np.ndarray, "row class"],
    weights: Float[np.ndarray, " row"],
    c: float,
    multi_label: bool = False,
) -> Regression:
    """Minimises Σ weight·CE + ‖kernel‖² / 2c by L-BFGS. `c` is scikit-learn's C."""
    centre = vectors.mean(axis=0)  # The bias is free, so centring only speeds the search.
    inputs = np.column_stack([vectors - centre, np.ones(len(vectors))])
    shape, total = (inputs.shape[1], labels.shape[1]), weights.sum()
    penalty = np.append(np.full(len(centre), 1 / c), 0)[:, None]
    cross_entropy = _of_sigmoids if multi_label else _of_softmax

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(shape)
        losses, predicted = cross_entropy(inputs @ matrix, labels)
        value = np.sum(penalty * matrix**2) / 2 + weights @ losses
        slope = penalty * matrix + inputs.T @ (weights[:, None] * (predicted - labels))
        return value / total, slope.ravel() / total

    options = {"maxiter": 2000, "gtol": 1e-7, "ftol": 1e-12}
    # NumPy and SciPy each have a pool of threads, and in short products the two only compete.
    threads = 1 if inputs.size * shape[1] < _SHORT_PRODUCT else None
    with _pools().limit(limits=threads, user_api="blas"):
        found = scipy.optimize.minimize(
            loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options
        ).x.reshape(shape)
    kernel, bias = found[:-1], found[-1] - centre @ found[:-1]
    return Regression(kernel.astype(np.float32), bias.astype(np.float32))


def _of_softmax(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cross-entropy, and the probabilities."""
    logs = scipy.special.log_softmax(logits, axis=1)
    return -np.sum(labels * logs, axis=1), np.exp(logs)


def _of_sigmoids(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.sum(np.logaddexp(0, logits) - labels * logits, axis=1), scipy.special.expit(logits)
