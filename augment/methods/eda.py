"""Methods that need no model: EDA (Wei and Zou 2019, arXiv 1901.11196), AEDA (Karimi et al. 2021,
arXiv 2108.13230), and Kobayashi's synonym baseline.

L is the number of a text's words, punctuation left out. Each text of a pair is edited alone.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ...errors import UserError
from ...models.hf.tokenizer import Tokenizer, as_tokenizer
from ...words import MARKS
from ..base import Augmentation, per_row, share_of, uniforms
from ..batch import Batch, Role
from ..kernels import NO_PIECE, edit_words, in_order, lowest, ranks, word_lengths
from ..options import Static, check_rate, number
from ..synonyms import Drawn, Synonyms, in_round_size

Edits = dict[str, Array]
"""Arguments for `edit_words`."""

Kinds = tuple[Bool[Array, " id"], ...]
"""`Tokenizer.kinds`, as arguments of the program and not constants in it."""

Operation = Callable[[Any, float, "_Text"], Edits]


@dataclasses.dataclass(frozen=True)
class _Text:
    """One text of a row. Words are marked at their first token.

    Attributes:
        words: Its words of letters or digits.
        free: Those that may be edited: not locked, and not part of a contraction.
        gaps: Those before which a word may be inserted: not between two locked words, and not
            after a word that begins with a mark or a symbol, which may be glued to them.
        draws: Three uniform numbers for each token.
    """

    row: Batch
    words: Bool[Array, " token"]
    free: Bool[Array, " token"]
    gaps: Bool[Array, " token"]
    draws: Float[Array, "3 token"]


def eda(synonyms: Synonyms, *, rate: float = 0.1) -> Augmentation:
    """Gives each row one of `eda_replace`, `eda_insert`, `eda_swap` and `eda_delete`.

    `rate` is the paper's α.

    >>> tokenizer = data.word_tokenizer(["the cast is very warm", "friendly"])
    >>> corpus = data.encode(["the cast is very warm"], ["good"], tokenizer)
    >>> method = augment.eda(augment.Synonyms.of(tokenizer, {"warm": ["friendly"]}))
    >>> data.render(corpus, jax.jit(method)(jax.random.key(1), corpus.batch([0])))
    ['the cast is very friendly warm']
    """
    return _method("eda", synonyms, rate, _replace, _insert, _swap, _delete)


def eda_replace(synonyms: Synonyms, *, rate: float = 0.1) -> Augmentation:
    """Replaces max(1, ⌊rate·L⌋) words, none a stop word, by synonyms.

    >>> tokenizer = data.word_tokenizer(["the cast is very warm", "friendly"])
    >>> corpus = data.encode(["the cast is very warm"], ["good"], tokenizer)
    >>> method = augment.eda_replace(augment.Synonyms.of(tokenizer, {"warm": ["friendly"]}))
    >>> data.render(corpus, jax.jit(method)(jax.random.key(0), corpus.batch([0])))
    ['the cast is very friendly']
    """
    return _method("eda_replace", synonyms, rate, _replace, keeps_spans=True)


def eda_insert(synonyms: Synonyms, *, rate: float = 0.1) -> Augmentation:
    """Inserts max(1, ⌊rate·L⌋) synonyms of the text's words, none a stop word, at random places.

    >>> tokenizer = data.word_tokenizer(["the cast is very warm", "friendly"])
    >>> corpus = data.encode(["the cast is very warm"], ["good"], tokenizer)
    >>> method = augment.eda_insert(augment.Synonyms.of(tokenizer, {"warm": ["friendly"]}))
    >>> data.render(corpus, jax.jit(method)(jax.random.key(0), corpus.batch([0])))
    ['the cast is very friendly warm']
    """
    return _method("eda_insert", synonyms, rate, _insert)


def eda_swap(tokenizer: Tokenizer, *, rate: float = 0.1) -> Augmentation:
    """Swaps max(1, ⌊rate·L⌋) pairs of words. No word is in two pairs.

    >>> texts = ["the cast is very warm"]
    >>> corpus = data.encode(texts, ["good"], data.word_tokenizer(texts))
    >>> swap = augment.eda_swap(corpus.tokenizer)
    >>> data.render(corpus, jax.jit(swap)(jax.random.key(0), corpus.batch([0])))
    ['the cast is warm very']
    """
    return _method("eda_swap", tokenizer, rate, _swap, takes=Tokenizer)


def eda_delete(tokenizer: Tokenizer, *, rate: float = 0.1) -> Augmentation:
    """Deletes each word with probability `rate`, but keeps at least one.

    >>> texts = ["the cast is very warm"]
    >>> corpus = data.encode(texts, ["good"], data.word_tokenizer(texts))
    >>> delete = augment.eda_delete(corpus.tokenizer, rate=0.3)
    >>> data.render(corpus, jax.jit(delete)(jax.random.key(0), corpus.batch([0])))
    ['the cast is']
    """
    return _method("eda_delete", tokenizer, rate, _delete, takes=Tokenizer)


def aeda(tokenizer: Tokenizer, *, rate: float = 1 / 3) -> Augmentation:
    """Puts one of `. , ! ? ; :` before q distinct words, q uniform in 1..max(1, ⌊rate·L⌋).

    >>> texts = ["the cast is very warm"]
    >>> corpus = data.encode(texts, ["good"], data.word_tokenizer(texts))
    >>> punctuate = augment.aeda(corpus.tokenizer)
    >>> data.render(corpus, jax.jit(punctuate)(jax.random.key(0), corpus.batch([0])))
    ['the cast is very? warm']
    """
    return _method("aeda", tokenizer, rate, _punctuate, takes=Tokenizer)


def synonym(synonyms: Synonyms, *, rate: float = 0.25, stop_words: bool = True) -> Augmentation:
    """Replaces each word that has synonyms by one of them, with probability `rate`.

    With `stop_words` and raw synonyms, as in the paper, that includes "it" and "a".

    >>> tokenizer = data.word_tokenizer(["the cast is very warm", "friendly"])
    >>> corpus = data.encode(["the cast is very warm"], ["good"], tokenizer)
    >>> method = augment.synonym(augment.Synonyms.of(tokenizer, {"warm": ["friendly"]}), rate=1)
    >>> data.render(corpus, jax.jit(method)(jax.random.key(0), corpus.batch([0])))
    ['the cast is very friendly']
    """
    operation = _replace_any if stop_words else _replace_content
    return _method("synonym", synonyms, rate, operation, keeps_spans=True)


def _mark_ids(tokenizer: Tokenizer) -> Int[np.ndarray, " mark"]:
    return np.array([mark.ids[-1] for mark in tokenizer.encode([f"a{m}" for m in MARKS])], np.int32)


def _punctuate(marks: Int[Array, " mark"], rate: float, text: _Text) -> Edits:
    count = jnp.ceil((1 - text.draws[2, text.words.argmax()]) * share_of(rate, text.words.sum()))
    picked = jnp.asarray(marks)[(text.draws[1] * len(marks)).astype(int), None]
    return {"before": _only(lowest(text.draws[0], text.gaps, count), picked)}


def _replace_each(stop_words: bool, synonyms: Synonyms, rate: float, text: _Text) -> Edits:
    drawn = synonyms.draw(text.row, text.draws[1], stop_words)
    return _replaced(drawn.found & text.free & (text.draws[0] < rate), drawn)


_replace_any, _replace_content = (functools.partial(_replace_each, own) for own in (True, False))


def _replace(synonyms: Synonyms, rate: float, text: _Text) -> Edits:
    drawn = synonyms.draw(text.row, text.draws[1], stop_words=False)
    count = share_of(rate, text.words.sum())
    return _replaced(lowest(text.draws[0], drawn.found & text.free, count), drawn)


def _replaced(chosen: Bool[Array, " token"], drawn: Drawn) -> Edits:
    articles = jnp.roll(jnp.where(chosen, drawn.article, NO_PIECE), -1)
    return {"instead": _only(chosen, drawn.pieces).at[:, 0].max(articles)}


def _insert(synonyms: Synonyms, rate: float, text: _Text) -> Edits:
    picked, found, _ = synonyms.draw(text.row, text.draws[1], stop_words=False)
    found &= text.free
    count = jnp.minimum(share_of(rate, text.words.sum()), found.sum())
    rank = ranks(text.draws[0], text.gaps)
    lenders = in_order(ranks(text.draws[2], found))
    return {"before": _only(text.gaps & (rank < count), picked[lenders[rank]])}


def _swap(_: object, rate: float, text: _Text) -> Edits:
    pairs = jnp.minimum(share_of(rate, text.words.sum()), text.free.sum() // 2)
    rank = ranks(text.draws[0], text.free)
    partner = in_order(rank)[(rank ^ 1).clip(max=len(rank) - 1)]
    return {"source": jnp.where(rank < 2 * pairs, partner, -1)}


def _delete(_: object, rate: float, text: _Text) -> Edits:
    dropped = text.free & (text.draws[0] < rate)
    spared = lowest(text.draws[1], dropped, dropped.sum() == text.words.sum())
    return {"dropped": dropped & ~spared}


def _only(chosen: Bool[Array, " token"], words: Int[Array, "token piece"]) -> Array:
    return jnp.where(chosen[:, None], words, NO_PIECE)


def _method(
    name: str,
    given: Synonyms | Tokenizer,
    rate: float,
    *operations: Operation,
    takes: type = Synonyms,
    keeps_spans: bool = False,
) -> Augmentation:
    """Gives each row one of `operations`, each of which plans the edits of one text."""
    check_rate(name, rate)
    if takes is Synonyms and not isinstance(given, Synonyms):
        raise UserError(
            f"{name} takes what data.load_synonyms returns, not {type(given).__name__}."
        )
    synonyms = given if takes is Synonyms and isinstance(given, Synonyms) else None
    tokenizer = synonyms.tokenizer if synonyms else as_tokenizer(given)
    kinds = tuple(map(in_round_size, tokenizer.kinds))
    words = _mark_ids(tokenizer) if _punctuate in operations else synonyms
    bound = words, kinds, Static(operations), number(rate)
    return per_row(_edit, *bound, name=name, keeps_spans=keeps_spans, tokenizer=tokenizer)


def _edit(
    words: Synonyms | Int[Array, " mark"] | None,
    kinds: Kinds,
    fixed: Static[tuple[Operation, ...]],
    rate: float,
    key: PRNGKeyArray,
    row: Batch,
) -> Batch:
    operations, (picking, *keys) = fixed.value, jax.random.split(key, 4)
    pick = jax.random.randint(picking, (), 0, len(operations))
    draws = jnp.stack([uniforms(key, len(row.ids)) for key in keys])
    edits: Edits = {}
    for text in _texts(kinds, row, draws):
        for place, operation in enumerate(operations):
            for kind, planned in operation(words, rate, text).items():
                # "No edit" is the least value of each kind, so the texts' plans join by max.
                nothing = jnp.full_like(planned, False if planned.dtype == bool else -1)
                planned = jnp.where(pick == place, planned, nothing)
                edits[kind] = jnp.maximum(edits.get(kind, nothing), planned)
    return edit_words(row, **edits)


def _texts(kinds: Kinds, row: Batch, draws: Float[Array, "3 token"]) -> list[_Text]:
    first = row.roles == Role.FIRST_PIECE.value
    lettered, clitic = (jnp.asarray(kind)[row.ids] & first for kind in kinds)
    contracted = clitic[jnp.arange(len(first)) + word_lengths(row)]
    starts = jnp.where(row.roles == Role.LATER_PIECE.value, 0, jnp.arange(len(first)))
    previous = jnp.roll(jax.lax.cummax(starts), 1)
    spaced = (lettered | (row.roles == Role.SPECIAL.value))[previous]
    inside = ~spaced | (row.locked & row.locked[previous])
    texts = []
    for text in range(row.text_count):
        words = lettered & (row.segments == text)
        texts.append(_Text(row, words, words & ~row.locked & ~contracted, words & ~inside, draws))
    return texts
