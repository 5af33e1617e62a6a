"""Decides, from the labelled rows, which of the classes' names are fit to be training rows."""

import itertools
import re
from collections.abc import Mapping

import numpy as np
import scipy  # Loads `stats`, which is slow to import, only in a run that uses it.
from jaxtyping import Bool, Float, Int

from ...data.examples import Examples, Text
from .embedding import Embedder

_CHANCE = 0.5
# The mean AUC below which the names as a whole say too little. Rare labels make it noisier.
_USEFUL, _USEFUL_AMONG_SEVERAL = 0.55, 0.6
_RIVAL = 0.2  # A name that fits another class so much better than its own is misleading.


def usable_names(rows: Examples, frozen: Embedder) -> dict[int, Text] | None:
    """A row for each description that agrees with its class's rows. None if there are none."""
    named: dict[int, Text] = {
        number: (text,) for number, text in enumerate(rows.schema.descriptions) if text
    }
    if rows.schema.multi_label:  # A name is then a part of a text, as each label's evidence is.
        named = {number: (bare_name(text),) for number, (text,) in named.items()}
    if not named or rows.schema.texts == 2:  # A name is no example of a pair.
        return None
    if not rows:
        return named
    names, texts = np.split(frozen([*named.values(), *rows.texts]).vectors, [len(named)])
    judge = trusted_among_several if rows.schema.multi_label else trusted
    kept = judge(names, np.array(list(named)), texts, rows.labels)
    return dict(itertools.compress(named.items(), kept))


def bare_name(description: str) -> str:
    return re.sub(r"\AThis is (.*)\.\Z", r"\1", description)


def with_names_as_rows(rows: Examples, names: Mapping[int, Text]) -> Examples:
    """The `rows`, and then each name as a row that has only its own label."""
    own = np.eye(len(rows.classes), dtype=np.float32)[list(names)]
    texts, labels = [*rows.texts, *names.values()], np.vstack([rows.probabilities, own])
    return Examples.of(texts, labels, rows.classes, rows.schema.task_name)


def trusted(
    names: Float[np.ndarray, "name hidden"],
    classes: Int[np.ndarray, " name"],
    rows: Float[np.ndarray, "row hidden"],
    labels: Int[np.ndarray, " row"],
) -> Bool[np.ndarray, " name"]:
    """Whether each name lies nearer to the rows of its own class than to the others.

    The measure is the AUC of a row's similarity to the name. The vectors must come from an encoder
    that was not tuned on these rows. A name that no row can test is all that its class has, so it
    stays.
    """
    auc = _auc(names, rows, labels[:, None] == np.arange(max(labels.max(), classes.max()) + 1))
    own = auc[np.arange(len(names)), classes]
    tested = np.isin(classes, labels) & (len(np.unique(labels)) > 1)
    useful = not tested.any() or own[tested].mean() > _USEFUL
    return ~tested | ((own > _CHANCE) & (own > auc.max(axis=1) - _RIVAL) & useful)


def trusted_among_several(
    names: Float[np.ndarray, "name hidden"],
    classes: Int[np.ndarray, " name"],
    rows: Float[np.ndarray, "row hidden"],
    labels: Int[np.ndarray, "row class"],
) -> Bool[np.ndarray, " name"]:
    """`trusted`, where many labels have only a row or two, which any name may fit by chance.

    So a rival's AUC is lowered by its standard error. A name that no row can test counts as the
    others do as a whole.
    """
    sizes, auc = labels.sum(axis=0), _auc(names, rows, labels == 1)
    own, tested = auc[np.arange(len(names)), classes], ((sizes > 0) & (sizes < len(rows)))[classes]
    rivals = np.max(auc - 1 / np.sqrt(12 * np.maximum(sizes, 1)), axis=1)
    useful = not tested.any() or own[tested].mean() > _USEFUL_AMONG_SEVERAL
    return (~tested | ((own > _CHANCE) & (own > rivals - _RIVAL))) & useful


def _auc(
    names: Float[np.ndarray, "name hidden"],
    rows: Float[np.ndarray, "row hidden"],
    members: Bool[np.ndarray, "row class"],
) -> Float[np.ndarray, "name class"]:
    """The chance that a name is nearer to a row of a class than to a row outside it."""
    # What all names share, such as the words around them, would otherwise decide the order.
    centred = names - names.mean(axis=0) if len(names) > 1 else names
    ranks, sizes = scipy.stats.rankdata(rows @ centred.T, axis=0), members.sum(axis=0)
    wins = ranks.T @ members - sizes * (sizes + 1) / 2
    return wins / np.maximum(sizes * (len(rows) - sizes), 1)
