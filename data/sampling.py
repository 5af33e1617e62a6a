"""Seeded, stratified choices of rows. The rows chosen stay in their order."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from ..errors import UserError
from .duplicates import Groups
from .examples import NO_CLASSES, Examples
from .stratification import cover, share, spare_share, stratify

log = logging.getLogger(__name__)

PerClass = Int[np.ndarray, " class"]


class Fold(NamedTuple):
    """The rows that one fold trains on, those that it holds out, and the places of the latter."""

    number: int
    train: Examples
    held: Examples
    places: Int[np.ndarray, " held"]


def hold_out(
    examples: Examples, fraction: float, rng: np.random.Generator, groups: Groups | None = None
) -> tuple[Examples, Examples]:
    """The rest, and a share of each class. Every class keeps a row among the rest.

    The rows of one of the `groups` count as one, and stay together.
    """
    distinct, places = _distinct(examples, np.arange(len(examples)) if groups is None else groups)
    if _has_several_strata(examples):
        held = spare_share(distinct.strata, fraction, rng)[places]
    else:
        sizes = distinct.sizes
        low, high = np.zeros_like(sizes), np.maximum(sizes - 1, 0)
        held = _draw(distinct, _apportion(sizes, fraction, low=low, high=high), rng)[places]
    if not held.any():
        raise UserError(
            "Every class has a single row, or only copies of one, so none can be held out for a "
            "dev set. Add rows, or give a dev file with --config.data.dev=FILE."
        )
    return examples.select(np.flatnonzero(~held)), examples.select(np.flatnonzero(held))


def take_fraction(examples: Examples, fraction: float, rng: np.random.Generator) -> Examples:
    """A share of each class. With one label a row, that is at least one row of it."""
    if _has_several_strata(examples):
        return examples.select(np.flatnonzero(share(examples.strata, fraction, rng)))
    sizes = examples.sizes
    quotas = _apportion(sizes, fraction, low=np.minimum(sizes, 1), high=sizes)
    return examples.select(np.flatnonzero(_draw(examples, quotas, rng)))


def take_shots(examples: Examples, shots: int, rng: np.random.Generator, split: str) -> Examples:
    """`shots` rows of each class. A smaller class gives all it has, with a warning.

    With several labels a row, a class may get more, from rows that were taken for other classes.
    Each entity type counts as such a class.
    """
    names, sizes = examples.classes, examples.sizes
    if examples.entities is not None:
        names = (*(() if names == NO_CLASSES else names), *examples.schema.entity_types)
        sizes = examples.strata.sum(axis=0)
    if shots > int(sizes.max()):
        flag = "--config.data.shots" if split == "train" else "--config.data.dev_shots"
        raise UserError(
            f"No class has {shots} {split} rows; the largest has {sizes.max()}. Lower {flag}."
        )
    short = [f"{name} ({n})" for name, n in zip(names, sizes, strict=True) if n < shots]
    if short:
        log.warning(
            "These classes have fewer than %d %s rows, and give all they have: %s.",
            *(shots, split, ", ".join(short)),
        )
    if _has_several_strata(examples):
        return examples.select(np.flatnonzero(cover(examples.strata, shots, rng)))
    return examples.select(np.flatnonzero(_draw(examples, np.minimum(sizes, shots), rng)))


def deal_folds(
    examples: Examples, groups: Groups, folds: int, rng: np.random.Generator
) -> Int[np.ndarray, " row"]:
    """Each row's fold. Folds differ by at most one group in all, and so they do in each class,
    or with several labels a row or entities nearly so.

    The rows of a group share a fold, so that no row is scored after its twin was learnt.
    """
    distinct, places = _distinct(examples, groups)
    if _has_several_strata(examples):
        sizes = np.bincount(np.arange(len(distinct)) % folds)
        return stratify(distinct.strata, sizes, rng)[places]
    order = np.lexsort((class_ranks(distinct, rng), distinct.labels))
    return (np.argsort(order) % folds)[places]


def split_folds(examples: Examples, dealt: Int[np.ndarray, " row"]) -> Iterator[Fold]:
    """Holds out each of the `dealt` folds in turn. A row whose fold is negative never is."""
    for number in np.unique(dealt[dealt >= 0]).tolist():
        others, places = np.flatnonzero(dealt != number), np.flatnonzero(dealt == number)
        yield Fold(number, examples.select(others), examples.select(places), places)


def distinct_sizes(examples: Examples, groups: Groups) -> PerClass:
    """The rows of each class, where a group counts once."""
    return _distinct(examples, groups)[0].sizes


def _has_several_strata(examples: Examples) -> bool:
    return examples.schema.multi_label or examples.entities is not None


def _distinct(examples: Examples, groups: Groups) -> tuple[Examples, Int[np.ndarray, " row"]]:
    """The first row of each group, and every row's place among those.

    With several labels a row, it has those of its whole group.
    """
    firsts, places = np.unique(groups, return_inverse=True)
    distinct = examples.select(firsts)
    if examples.schema.multi_label:
        rows, classes = np.nonzero(examples.labels == 1)
        distinct.labels[places[rows], classes] = 1
    return distinct, places


def _apportion(sizes: PerClass, fraction: float, *, low: PerClass, high: PerClass) -> PerClass:
    """Rows for each class by largest remainder, so that they add up to the share of the whole."""
    exact = sizes * fraction
    quotas = np.clip(exact.astype(int), low, high)
    missing = max(round(exact.sum()), 1) - quotas.sum()
    neediest = np.argsort(quotas - exact, kind="stable")
    quotas[neediest[(quotas < high)[neediest]][: max(missing, 0)]] += 1
    return quotas


def _draw(
    examples: Examples, quotas: PerClass, rng: np.random.Generator
) -> Bool[np.ndarray, " row"]:
    """Takes the front of one shuffle of each class, so a larger sample contains a smaller one."""
    return class_ranks(examples, rng) < quotas[examples.labels]


def class_ranks(examples: Examples, rng: np.random.Generator) -> Int[np.ndarray, " row"]:
    """Each row's place in a shuffle of its class."""
    order = np.lexsort((rng.random(len(examples)), examples.labels))
    labels, ranks = examples.labels[order], np.empty(len(examples), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return ranks
