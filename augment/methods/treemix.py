"""TreeMix (Zhang, Yang and Yang, NAACL 2022, arXiv 2205.06153), and its baseline RandMix."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Int, PRNGKeyArray

from ..base import NO_TAG, Augmentation, any_donor, choose, per_row
from ..batch import Batch
from ..kernels import graft, unprotected
from ..labels import check_mixing_by_length
from ..options import is_share, number, require
from ..rules import Labels, refusal
from ..tags import cuts_mention, widened

_SLACK = 1e-3  # In words. It keeps the bounds inclusive where 0.3 * 10 is not quite 3.


def treemix(
    *,
    min_ratio: float = 0.1,
    max_ratio: float = 0.3,
    same_class: bool = False,
    same_category: bool = False,
    same_length: bool = False,
) -> Augmentation:
    """Replaces a phrase of each row by a phrase of its donor, and mixes their labels.

    With a of the row's n words replaced by b of the donor's, the label becomes
    (1 - w)·y + w·y_donor, where w = b / (n - a + b). In a pair, each text gets a phrase from the
    donor's matching text, and a, b and n count both. A row that has a text with no candidate
    phrase is left unchanged. Phrases are carried through, so it can be applied again. A phrase
    that would cut a mention is no candidate.

    >>> texts = ["the cast is very warm", "this plot drags on forever"]
    >>> tokenizer = data.word_tokenizer(texts)
    >>> subjects = [data.Parse(own.offsets, [data.Span(0, 2)]) for own in tokenizer.encode(texts)]
    >>> corpus = data.encode(texts, ["good", "bad"], tokenizer, parses=subjects)
    >>> method = jax.jit(augment.treemix(max_ratio=0.5))
    >>> batch = method(jax.random.key(0), corpus.batch([0], donors=[1]))
    >>> print(data.render(corpus, batch), corpus.classes, batch.labels)
    ['this plot is very warm'] ('bad', 'good') [[0.4 0.6]]

    Args:
        min_ratio: The least share of its own text's words that a candidate holds (λL).
        max_ratio: The greatest such share (λU).
        same_class: Only donors of the row's class.
        same_category: Only swap phrases of one category.
        same_length: Only swap phrases with as many words.
    """
    require(
        is_share(min_ratio) & is_share(max_ratio) & (min_ratio <= max_ratio),
        f"treemix needs 0 <= min_ratio <= max_ratio <= 1, not {min_ratio} and {max_ratio}.",
    )
    phrases = _Phrases(number(min_ratio), number(max_ratio), same_class, same_category, same_length)
    tags = Partial(_Phrases.tags, phrases)
    return per_row(
        _treemix, phrases, name="treemix", donor_tags=tags, needs_spans=True, keeps_spans=True
    )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Phrases:
    """Which phrases may be swapped for which."""

    min_ratio: float
    max_ratio: float
    same_class: bool = dataclasses.field(metadata={"static": True})
    same_category: bool = dataclasses.field(metadata={"static": True})
    same_length: bool = dataclasses.field(metadata={"static": True})

    def kinds(self, row: Batch) -> Int[Array, "text span"]:
        """For each text, a number for each candidate. Equal numbers may be swapped."""
        assert row.spans is not None
        if self.same_class and row.multi_label:
            raise refusal("treemix's same_class", Labels.ONE_CLASS)
        start, end, category = jnp.asarray(row.spans).T
        length, words = end - start, row.word_counts[:, None]
        text_end = jnp.cumsum(words, axis=0)
        candidate = (
            (length > 0)
            & (text_end - words <= start)
            & (end <= text_end)
            & (self.min_ratio * words - _SLACK <= length)
            & (length <= self.max_ratio * words + _SLACK)
            & unprotected(row, start, end)
            & ~cuts_mention(row, start, end)
            & ((category > 0) | (not self.same_category))
        )
        kind = category * 2**20 if self.same_category else 0
        if self.same_length:
            kind += length
        return jnp.where(candidate & candidate.any(axis=1).all(), kind, NO_TAG)

    def tags(self, row: Batch) -> Int[Array, "group span"]:
        own = self.kinds(row)
        if not self.same_class:
            return own
        label = jnp.where(own[:1] == NO_TAG, NO_TAG, jnp.argmax(row.labels))
        return jnp.concatenate([own, label])


def _treemix(phrases: _Phrases, key: PRNGKeyArray, row: Batch) -> Batch:
    def draw(key: PRNGKeyArray, own: Array, theirs: Array) -> tuple[Array, Array, Array]:
        keys = jax.random.split(key)
        swappable = (own != NO_TAG) & jnp.isin(own, theirs, method="binary_search")
        out = choose(keys[0], swappable)
        return out, choose(keys[1], theirs == own[out]), swappable.any()

    check_mixing_by_length("treemix", row)
    assert row.donor is not None and row.spans is not None and row.donor.spans is not None
    keys = jax.random.split(key, row.text_count)
    out, into, found = jax.vmap(draw)(keys, phrases.kinds(row), phrases.kinds(row.donor))
    agree = (jnp.argmax(row.labels) == jnp.argmax(row.donor.labels)) | (not phrases.same_class)
    return graft(row, row.spans[out, :2], row.donor.spans[into, :2], found.all() & agree)


def randmix(*, max_ratio: float = 0.3) -> Augmentation:
    """TreeMix with random spans in place of phrases, so it needs no parser.

    For each text it draws r ~ U(0, max_ratio), and on each side a span of round(r·n) of that
    side's n words, at least one, which is widened if it would cut a mention. A row with an empty
    text is left unchanged.

    >>> texts = ["the cast is very warm", "this plot drags on forever"]
    >>> corpus = data.encode(texts, ["good", "bad"], data.word_tokenizer(texts))
    >>> batch = jax.jit(augment.randmix())(jax.random.key(0), corpus.batch([0], donors=[1]))
    >>> print(data.render(corpus, batch), corpus.classes, batch.labels)
    ['the cast this very warm'] ('bad', 'good') [[0.2 0.8]]
    """
    require(is_share(max_ratio), f"randmix needs a max_ratio from 0 to 1, not {max_ratio}.")
    return per_row(_randmix, number(max_ratio), name="randmix", donor_tags=any_donor)


def _randmix(max_ratio: float, key: PRNGKeyArray, row: Batch) -> Batch:
    def draw(key: PRNGKeyArray, row: Batch, ratios: Array) -> tuple[Int[Array, "text 2"], Array]:
        words = row.word_counts[:, None]
        text_end = jnp.cumsum(words, axis=0)
        length = jnp.maximum(1, jnp.round(ratios[:, None] * words).astype(int))
        start = jnp.broadcast_to(jnp.arange(len(row.ids)), (row.text_count, len(row.ids)))
        allowed = (text_end - words <= start) & (start + length <= text_end)
        allowed &= unprotected(row, *widened(row, start, jnp.minimum(start + length, text_end)))
        chosen = jax.vmap(choose)(jax.random.split(key, row.text_count), allowed)
        return jnp.stack([chosen, chosen + length[:, 0]], axis=1), allowed.any(axis=1).all()

    check_mixing_by_length("randmix", row)
    assert row.donor is not None
    keys = jax.random.split(key, 3)
    ratios = jax.random.uniform(keys[0], (row.text_count,), maxval=max_ratio)
    out, found = draw(keys[1], row, ratios)
    into, offered = draw(keys[2], row.donor, ratios)
    return graft(row, out, into, found & offered & (max_ratio > 0))
