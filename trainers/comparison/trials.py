"""The splits that a comparison's arms are run on."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from ...data import Examples
from ...data.duplicates import Duplicates, duplicate_groups, repeats
from ...data.entities import types_of
from ...data.sampling import deal_folds, distinct_sizes, split_folds, take_fraction
from ...data.splits import DataConfig, Dataset, Splits, sample_splits
from ...errors import UserError
from ..evaluation.scored_rows import without_repeats, without_unlabelled

FOLDS = 5

_VALIDATION_ROWS = 500


class Trial(NamedTuple):
    """The rows of one run of each arm.

    Attributes:
        generator_seed: It is the same for trials with the same training rows, which share models.
        validation: Beside a test set, the dev rows by which an arm is recommended. They are not
            cut down to `dev_shots`.
    """

    name: str
    seed: int
    generator_seed: int
    splits: Splits
    validation: Examples | None = None


def with_test_rows(dataset: Dataset, rows: int | None) -> Dataset:
    if rows is None:
        return dataset
    if dataset.test is None:
        raise UserError("--test-rows samples a test set, and there is none. Give one with --test.")
    return dataset._replace(test=_at_most(dataset.test, rows))


def without_repeated_rows(dataset: Dataset, kind: Duplicates) -> Dataset:
    """Leaves out the dev and test rows that the training file holds too."""
    dev = without_repeats(dataset.dev, dataset.everything, kind, "dev")
    test = without_repeats(dataset.test, dataset.everything, kind, "test")
    return dataset._replace(dev=dev, test=test)


def with_new_unlabelled_rows(trial: Trial, config: DataConfig) -> Trial:
    """Leaves the trial's scored texts out of its unlabelled rows."""
    splits = trial.splits
    scored = (rows.texts for rows in (splits.dev, splits.test, trial.validation) if rows)
    train = without_unlabelled(splits.train, [*itertools.chain(*scored)], config.duplicates)
    return trial._replace(splits=dataclasses.replace(splits, train=train))


def _at_most(rows: Examples, most: int) -> Examples:
    return take_fraction(rows, min(1, most / len(rows)), np.random.default_rng(0))


def trials(dataset: Dataset, config: DataConfig, first: int, seeds: int) -> Iterator[Trial]:
    """One for each seed; or with no test set, one for each of its folds."""
    sampled = config.shots is not None or config.fraction is not None
    for seed in range(first, first + seeds):
        if dataset.test is not None:
            fixed = seed if sampled else first
            dev = sample_splits(dataset, dataclasses.replace(config, dev_shots=None), fixed).dev
            splits = sample_splits(dataset, config, fixed)
            yield Trial(f"seed{seed}", seed, fixed, splits, dev and _at_most(dev, _VALIDATION_ROWS))
            continue
        for fold in split_folds(dataset.train, _folds(dataset.train, config, seed)):
            own, part = (
                seed * FOLDS + fold.number,
                dataset._replace(train=fold.train, test=fold.held),
            )
            yield Trial(f"seed{seed}-fold{fold.number}", own, own, sample_splits(part, config, own))


def cautions(dataset: Dataset, scores_repeats: bool) -> Iterator[str]:
    """What a reader of the results must know about the data."""
    rows = dataset.train
    if copies := len(dataset.everything) - len(rows):
        yield (
            f"The file holds {copies} synthetic rows, and the baseline trains on them too. To "
            "learn whether such rows help, compare the original file."
        )
    if dataset.test is None:
        sizes = zip(rows.classes, rows.sizes, strict=True)
        if rare := [f"{name} ({size})" for name, size in sizes if 0 < size < FOLDS]:
            yield f"These labels have fewer rows than folds: {_first_of(rare)}."
        counts = collections.Counter(
            name for own in rows.entities or () for name in types_of([own])
        )
        if rare := [f"{name} ({size})" for name, size in sorted(counts.items()) if size < FOLDS]:
            yield f"These entity types have fewer rows than folds: {_first_of(rare)}."
        return
    if unknown := dataset.test.schema.entity_types[len(rows.schema.entity_types) :]:
        yield f"These entity types have no training row, and count as missed: {_first_of(unknown)}."
    if unknown := dataset.test.classes[len(rows.classes) :]:
        yield f"These test labels have no training row, and count as missed: {_first_of(unknown)}."
    if seen := repeats(dataset.test.texts, dataset.everything.texts).sum():
        held = f"The training file also holds {seen} of the {len(dataset.test)} test rows"
        yield f"{held}." if scores_repeats else f"{held}, and those are not scored."


def _first_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(names[:10]) + more


def _folds(rows: Examples, config: DataConfig, seed: int) -> Int[np.ndarray, " row"]:
    groups = duplicate_groups(rows, config.duplicates)
    sizes = distinct_sizes(rows, groups)
    if rows.entities is not None and sizes.sum() < FOLDS:
        raise UserError(
            f"With no test set, {config.name} is cut into {FOLDS} folds, but it has only "
            f"{sizes.sum()} different rows. Add rows, or give a test file with --test."
        )
    if rows.entities is None and sizes.max() < FOLDS:
        raise UserError(
            f"With no test set, {config.name} is cut into {FOLDS} folds, but no label has "
            f"{FOLDS} different rows. Add rows, or give a test file with --test."
        )
    return deal_folds(rows, groups, FOLDS, np.random.default_rng(seed))
