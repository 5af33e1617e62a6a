"""Contextual augmentation (Kobayashi, NAACL 2018, arXiv 1805.06201), which C-BERT builds on."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ...errors import UserError
from ...models import ContextLM
from ...models.language import LanguageModel
from ..base import Augmentation, check_rate, row_keys, uniforms
from ..batch import Batch, Role, select
from ..kernels import replace_words
from ..lm_inference import predict

Choice = Callable[[Float[Array, " token"], Bool[Array, " token"], Batch], Bool[Array, " token"]]
"""Which words of a row to replace, given a uniform number for each token, and which are allowed."""


def contextual(
    lm: ContextLM, *, rate: float = 0.25, temperature: float = 1.0, top_k: int | None = None
) -> Augmentation:
    """Replaces words by draws from a bidirectional LSTM (Kobayashi, NAACL 2018).

    Each word, with probability `rate`, gives way to one from softmax(logits / temperature), which
    the model predicts from the original words around it. It may draw the same word again.

    Args:
        lm: From `textgraft.fit`, for `contextual` or `contextual_label`.
        rate: The paper's p.
        temperature: The paper's τ, as a divisor.
        top_k: Draw among this many of the likeliest words only.
    """
    if not isinstance(lm, ContextLM):
        raise UserError('contextual takes the model from textgraft.fit("contextual", ...).')
    check_rate("contextual", rate)

    def choose(draws: Array, allowed: Array, row: Batch) -> Array:
        return allowed & (draws < rate)

    return replace_by_lm("contextual", lm, choose, temperature, top_k)


def replace_by_lm(
    name: str,
    model: LanguageModel,
    choose: Choice,
    temperature: float,
    top_k: int | None,
    strength: float = 1.0,
) -> Augmentation:
    """Has `model` draw a word in the place of each one that `choose` picks."""
    if not temperature > 0 or (top_k is not None and top_k < 1):
        raise UserError(
            f"{name} needs a temperature above 0 and a top_k of at least 1, "
            f"not {temperature} and {top_k}."
        )

    def replace(model: LanguageModel, key: PRNGKeyArray, batch: Batch) -> Batch:
        choosing, drawing = (row_keys(part, batch) for part in jax.random.split(key))
        # A ContextLM has no mask, since it never sees the word that it predicts.
        mask_id = model.tokenizer.mask_id

        def hide(key: PRNGKeyArray, row: Batch) -> tuple[Batch, Array]:
            # What the model cannot read, such as an emoji, it could not replace by anything alike.
            allowed = (row.roles == Role.FIRST_PIECE.value) & (
                row.ids != model.tokenizer.unknown_id
            )
            chosen = choose(uniforms(key, len(row.ids)), allowed & ~row.protected, row)
            return replace_words(row, chosen, row.ids if mask_id is None else mask_id)

        hidden, chosen = jax.vmap(hide)(choosing, batch)
        told = hidden.replace(labels=strengthened(hidden.labels, strength))
        ids = predict(model, drawing, told, chosen, temperature, top_k)
        differs = jnp.any(ids != batch.ids, axis=1)
        return select(differs, hidden.replace(ids=ids, changed=jnp.ones_like(differs)), batch)

    apply = Partial(replace, model)
    return Augmentation(apply, name, keeps_spans=True, lengthens=False, tokenizer=model.tokenizer)


def strengthened(labels: Float[Array, "row class"], strength: float) -> Float[Array, "row class"]:
    """Weights that sum to 1, and lie `strength` times as far from even ones as `labels`."""
    return labels + (strength - 1) * (labels - 1 / labels.shape[-1])
