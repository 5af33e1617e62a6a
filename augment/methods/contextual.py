"""Contextual augmentation (Kobayashi, NAACL 2018, arXiv 1805.06201), which C-BERT builds on."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ...errors import UserError
from ...models import ContextLM
from ...models.language import LanguageModel, check_classes
from ..base import Augmentation, row_keys, uniforms
from ..batch import Batch, Role, select
from ..kernels import replace_words
from ..lm_inference import Sampling, fill, predict
from ..options import Static, check_rate, number, require
from ..protocols import MaskFiller
from ..rules import Labels, refusal

Choice = Callable[[float, Float[Array, " token"], Bool[Array, " token"], Batch], Array]
"""Which words of a row to replace, from the rate, a uniform number a token, and those allowed."""


def contextual(
    lm: ContextLM,
    *,
    rate: float = 0.25,
    temperature: float = 1.0,
    top_k: int | None = None,
    guidance: float | None = None,
    count_guidance: float | None = None,
    always_replace: bool | None = None,
) -> Augmentation:
    """Replaces words by draws from a bidirectional LSTM (Kobayashi, NAACL 2018).

    Each word, with probability `rate`, gives way to one from softmax(logits / temperature), which
    the model predicts from the original words around it.

    >>> from flax import nnx
    >>> from textgraft import models
    >>> texts = ["the cast is very warm"]
    >>> corpus = data.encode(texts, ["good"], data.word_tokenizer(texts))
    >>> lm = models.ContextLM(corpus.tokenizer, 8, nnx.Rngs(0))  # Unfitted, it draws any word.
    >>> method = augment.contextual(lm)
    >>> data.render(corpus, jax.jit(method)(jax.random.key(0), corpus.batch([0])))
    ['the cast the very warm']

    Args:
        lm: From `textgraft.fit`, for `contextual` or `contextual_label`.
        rate: The paper's p.
        temperature: The paper's τ, as a divisor.
        top_k: Draw among this many of the likeliest words only.
        guidance: Adds this many times the label's effect on the logits. The paper has none.
        count_guidance: As in `cbert`. The paper has none.
        always_replace: Never draw the word that was there. The paper may.
    """
    if not isinstance(lm, ContextLM):
        raise UserError('contextual takes the model from textgraft.fit("contextual", ...).')
    require(guidance is None or bool(lm.classes), "guidance needs the labels of contextual_label.")
    options = rate, temperature, top_k, guidance, count_guidance, bool(always_replace)
    return replace_by_lm("contextual", lm, _each_by_chance, *options)


def _each_by_chance(rate: float, draws: Array, allowed: Array, row: Batch) -> Array:
    return allowed & (draws < rate)


def replace_by_lm(
    name: str,
    model: LanguageModel | MaskFiller,
    choose: Choice,
    rate: float,
    temperature: float,
    top_k: int | None,
    guidance: float | None,
    count_guidance: float | None,
    always_replace: bool,
    strength: float = 1.0,
) -> Augmentation:
    """Has `model` draw a word in the place of each one that `choose` picks."""
    check_rate(name, rate)
    require(
        count_guidance is None or getattr(model, "log_count_ratios", None) is not None,
        "count_guidance needs a model that was fitted with labels, by textgraft.fit.",
    )
    steering = {"guidance": guidance, "count_guidance": count_guidance, "label_strength": strength}
    for option, value in steering.items():
        holds = value is None or (value >= 0) & (value < math.inf)
        require(holds, f"{option} must be 0 or more, not {value}.")
    require(
        (temperature > 0) & (top_k is None or top_k >= 1),
        f"{name} needs a temperature above 0 and a top_k of at least 1, "
        f"not {temperature} and {top_k}.",
    )
    numbers = map(number, (rate, temperature, *steering.values()))
    apply = Partial(_replace, model, Static((choose, top_k, always_replace)), *numbers)
    tokenizer = None if isinstance(model, MaskFiller) else model.tokenizer
    return Augmentation(apply, name, keeps_spans=True, lengthens=False, tokenizer=tokenizer)


def _replace(
    model: LanguageModel | MaskFiller,
    fixed: Static[tuple[Choice, int | None, bool]],
    rate: float,
    temperature: float,
    guidance: float | None,
    count_guidance: float | None,
    strength: float,
    key: PRNGKeyArray,
    batch: Batch,
) -> Batch:
    choose, top_k, always_replace = fixed.value
    if batch.multi_label:
        _refuse_one_class(model, guidance, strength)
    choosing, drawing = (row_keys(part, batch) for part in jax.random.split(key))
    if isinstance(model, MaskFiller):
        mask_id: int | None = model.mask_id
        unknown_id, draw, bias = -1, Partial(fill, model), None
    else:  # A ContextLM has no mask, since it never sees the word that it predicts.
        mask_id, unknown_id = model.tokenizer.mask_id, model.tokenizer.unknown_id
        draw, bias = Partial(predict, model), _count_bias(model, count_guidance, batch.labels)

    def choose_words(key: PRNGKeyArray, row: Batch) -> tuple[Batch, Array]:
        # What the model cannot read, such as an emoji, it could not replace by anything alike.
        allowed = (row.roles == Role.FIRST_PIECE.value) & (row.ids != unknown_id) & ~row.locked
        chosen = choose(rate, uniforms(key, len(row.ids)), allowed, row)
        return replace_words(row, chosen, row.ids)

    hidden, chosen = jax.vmap(choose_words)(choosing, batch)  # Of each, the first piece is left.
    excluded = jnp.where(always_replace, hidden.ids, -1)
    told = hidden.replace(
        ids=hidden.ids if mask_id is None else jnp.where(chosen, mask_id, hidden.ids),
        labels=strengthened(hidden.labels, strength),
    )
    sampling = Sampling(temperature, top_k, guidance, excluded, batch.labels.shape[-1], bias)
    ids = draw(drawing, told, chosen, sampling)
    differs = jnp.any(ids != batch.ids, axis=1)
    return select(differs, hidden.replace(ids=ids, changed=jnp.ones_like(differs)), batch)


def _refuse_one_class(
    model: LanguageModel | MaskFiller, guidance: float | None, strength: float
) -> None:
    if not isinstance(model, MaskFiller) and model.classes:
        raise refusal("A language model that is told the label", Labels.ONE_CLASS)
    if guidance is not None:
        raise refusal("guidance", Labels.ONE_CLASS)
    require(strength == 1, str(refusal("label_strength", Labels.ONE_CLASS)))


def _count_bias(
    model: LanguageModel, weight: float | None, labels: Float[Array, "row class"]
) -> Float[Array, "row vocabulary"] | None:
    if weight is None:
        return None
    assert model.log_count_ratios is not None
    check_classes(model.classes, labels)
    return weight * labels @ model.log_count_ratios


def strengthened(labels: Float[Array, "row class"], strength: float) -> Float[Array, "row class"]:
    """Weights that sum to 1, and lie `strength` times as far from even ones as `labels`."""
    return labels + (strength - 1) * (labels - 1 / labels.shape[-1])
