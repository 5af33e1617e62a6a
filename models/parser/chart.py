"""Dynamic programs over the non-binarised trees of one sentence.

A tree is any set of phrases that do not cross, and its score is the sum of theirs. Phrases lie
between fences: `scores[i, j]` belongs to the words `i:j`. Single words and the whole sentence are
part of every tree, so they are not scored.

One recursion serves three ends. With log-sum-exp it is the inside algorithm, whose gradient is
each phrase's probability. With max it is CKY, whose gradient marks the best tree.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_IMPOSSIBLE = -1e9  # Finite, so that gradients stay finite.

Chart = Float[Array, "fence fence"]


def _total(scores: Chart, words: Int[Array, ""], add: Callable[..., Array]) -> Float[Array, ""]:
    """Adds up every tree, each exactly once, by splitting the first child off each node.

    child[i, j] = scores[i, j] + several[i, j]        i:j is one phrase
    several[i, j] = add_k child[i, k] + rest[k, j]    i:j is two or more siblings
    rest[i, j] = add(child[i, j], several[i, j])      i:j is one or more siblings
    """
    start, end = jnp.indices(scores.shape)

    def widen(charts: tuple[Chart, Chart], width: Array) -> tuple[tuple[Chart, Chart], Array]:
        child, rest_by_end = charts
        several = add(child + jnp.roll(rest_by_end, -width, axis=0), axis=1)
        phrase = several + jnp.sum(scores, axis=1, where=end - start == width)
        rest = add(jnp.stack([phrase, several]), axis=0)
        child = jnp.where(end - start == width, phrase[:, None], child)
        rest_by_end = jnp.where(start - end == width, rest[None, :], rest_by_end)
        return (child, rest_by_end), several[0]

    single_words = jnp.where(end - start == 1, 0.0, _IMPOSSIBLE)
    _, prefixes = jax.lax.scan(widen, (single_words, single_words.T), jnp.arange(2, len(scores)))
    return jnp.where(words > 1, prefixes[words - 2], 0.0)


def log_partition(scores: Chart, words: Int[Array, ""]) -> Float[Array, ""]:
    """The log of the summed exp(score) of all trees over the first `words` words."""
    return _total(scores, words, jax.nn.logsumexp)


def probabilities(scores: Chart, words: Int[Array, ""]) -> Chart:
    """The probability that each span is a phrase."""
    return jax.grad(log_partition)(scores, words)


def best_tree(scores: Chart, words: Int[Array, ""]) -> Bool[Array, "fence fence"]:
    """The phrases of the highest-scoring tree. Of crossing spans that tie, neither is kept."""
    return jax.grad(_total)(scores, words, jnp.max) > 0.5
