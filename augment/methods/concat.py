"""Joins two whole rows, so that with several labels a row the result's are known exactly."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from ..base import Augmentation, any_donor, per_row
from ..batch import Batch, select
from ..kernels import graft


def concat() -> Augmentation:
    """Joins each row to its donor, which comes first or last with equal chance.

    With several labels a row, the result has the union of both rows' labels, and a row is left
    unchanged if the two do not fit the batch's width. With one, the labels are mixed by each row's
    share of the words. In a pair, each text is joined to the donor's matching text, in the same
    order. Phrases are carried through.

    >>> texts = ["My card is lost.", "What is the fee?"]
    >>> corpus = data.encode(texts, [["card", "lost"], ["fee"]], data.word_tokenizer(texts))
    >>> batch = jax.jit(augment.concat())(jax.random.key(0), corpus.batch([0], donors=[1]))
    >>> print(data.render(corpus, batch), corpus.classes, batch.labels)
    ['My card is lost. What is the fee?'] ('card', 'fee', 'lost') [[1. 1. 1.]]
    """
    return per_row(_concat, name="concat", donor_tags=any_donor, keeps_spans=True)


def _concat(key: PRNGKeyArray, row: Batch) -> Batch:
    assert row.donor is not None
    own, theirs = _whole_texts(row), _whole_texts(row.donor)
    gaps = jnp.where(jax.random.bernoulli(key), own[:, 1:], own[:, :1])
    joined = graft(row, jnp.tile(gaps, 2), theirs, jnp.array(True))
    # The words that were cut may be all that carried one of the labels.
    return select(joined.shortened & row.multi_label, row, joined)


def _whole_texts(row: Batch) -> Int[Array, "text 2"]:
    ends = jnp.cumsum(row.word_counts)
    return jnp.stack([ends - row.word_counts, ends], axis=1)
