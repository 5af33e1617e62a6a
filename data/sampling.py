"""Seeded, stratified choices of rows. The rows chosen stay in their order."""

import logging

import numpy as np
from jaxtyping import Bool, Int

from ..errors import UserError
from .examples import Examples

log = logging.getLogger(__name__)

PerClass = Int[np.ndarray, " class"]


def hold_out(
    examples: Examples, fraction: float, rng: np.random.Generator
) -> tuple[Examples, Examples]:
    """The rest, and a share of each class. Every class keeps a row among the rest."""
    sizes = _sizes(examples)
    quotas = _apportion(sizes, fraction, low=np.zeros_like(sizes), high=np.maximum(sizes - 1, 0))
    if not quotas.any():
        raise UserError(
            "Every class has a single row, so none can be held out for a dev set. Add rows, or "
            "give a dev file with --config.data.dev=FILE."
        )
    held = _draw(examples, quotas, rng)
    return examples.select(np.flatnonzero(~held)), examples.select(np.flatnonzero(held))


def take_fraction(examples: Examples, fraction: float, rng: np.random.Generator) -> Examples:
    """A share of each class, and at least one row of it."""
    sizes = _sizes(examples)
    quotas = _apportion(sizes, fraction, low=np.minimum(sizes, 1), high=sizes)
    return examples.select(np.flatnonzero(_draw(examples, quotas, rng)))


def take_shots(examples: Examples, shots: int, rng: np.random.Generator, split: str) -> Examples:
    """`shots` rows of each class. A smaller class gives all it has, with a warning."""
    sizes = _sizes(examples)
    if shots > int(sizes.max()):
        flag = "--config.data.shots" if split == "train" else "--config.data.dev_shots"
        raise UserError(
            f"No class has {shots} {split} rows; the largest has {sizes.max()}. Lower {flag}."
        )
    short = [f"{name} ({n})" for name, n in zip(examples.classes, sizes, strict=True) if n < shots]
    if short:
        log.warning(
            "These classes have fewer than %d %s rows, and give all they have: %s.",
            *(shots, split, ", ".join(short)),
        )
    return examples.select(np.flatnonzero(_draw(examples, np.minimum(sizes, shots), rng)))


def deal_folds(examples: Examples, folds: int, rng: np.random.Generator) -> Int[np.ndarray, " row"]:
    """Each row's fold. Folds differ by at most one distinct row, in each class and in all.

    Duplicates share a fold, so that no row is scored after its twin was learnt.
    """
    distinct, places = _distinct(examples)
    order = np.lexsort((class_ranks(distinct, rng), distinct.labels))
    return (np.argsort(order) % folds)[places]


def distinct_sizes(examples: Examples) -> PerClass:
    """The rows of each class, where duplicates count once."""
    return _sizes(_distinct(examples)[0])


def _distinct(examples: Examples) -> tuple[Examples, Int[np.ndarray, " row"]]:
    """The first row with each text, and every row's place among those."""
    firsts: dict[str, int] = {}
    twins = [firsts.setdefault(text, row) for row, text in enumerate(examples.folded)]
    distinct, places = np.unique(twins, return_inverse=True)
    return examples.select(distinct), places


def _sizes(examples: Examples) -> PerClass:
    return np.bincount(examples.labels, minlength=len(examples.classes))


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
