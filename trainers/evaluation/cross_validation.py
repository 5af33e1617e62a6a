"""Logits for labelled rows, from models that were not trained on them."""

import collections
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from ... import data
from ...configs.schema import Config
from ...data import sampling
from ...data.duplicates import Groups, duplicate_groups
from ...data.examples import Text
from ...data.files.provenance import originals, with_their_copies
from ...errors import Damaged
from ...models.tasks import Logits
from ..loop.evaluation import without_warnings_of_cuts
from ..workdir.records import read_json, write_json
from .scored_rows import without_unlabelled

_HOLD_OUT_ONE_IN = 3
_NEVER_HELD_OUT = -1
_OUTPUTS = ("logits", "teacher", "margins")

FitFold = Callable[[data.Examples, Sequence[Text], str], Mapping[str, np.ndarray]]
"""Takes a fold's training rows, its held-out texts and its title. Gives those texts' `HeldOut`
"logits", and perhaps their "teacher" and "margins"."""


class HeldOut(NamedTuple):
    """Labelled rows, with the logits of a classifier that never saw them, and of any teacher.

    Attributes:
        groups: Which rows are near-duplicates, if that is known. They tell no more than one row.
        answers: What the classifier decided, if its thresholds are not those of the rows' schema.
        margins: Those of the classifier's scope, if it has one.
    """

    rows: data.Examples
    logits: Logits
    teacher: Logits | None = None
    groups: Groups | None = None
    answers: np.ndarray | None = None
    margins: Float[np.ndarray, " row"] | None = None

    @property
    def guesses(self) -> np.ndarray:
        return self.rows.schema.task.decide(self.logits) if self.answers is None else self.answers


def cross_validate(
    everything: data.Examples,
    fit: FitFold,
    folds: int,
    config: Config,
    *,
    scorable: Bool[np.ndarray, " original"] | bool = True,
    workdir: Path | None = None,
) -> HeldOut | None:
    """Scores the originals of `everything` that are `scorable`. None if there are too few.

    With one fold, a third of the rows is held out. With one label a row, a class's only row never
    is. Each fold's logits are kept in `workdir`, so that a resumed run does not train it again.
    """
    rows, duplicates, task = originals(everything), config.data.duplicates, everything.schema.task
    if not rows:
        return None
    groups, rng = duplicate_groups(rows, duplicates), np.random.default_rng(config.seed)
    dealt = sampling.deal_folds(rows, groups, folds if folds > 1 else _HOLD_OUT_ONE_IN, rng)
    dealt[dealt >= folds] = _NEVER_HELD_OUT
    if not (rows.schema.multi_label or rows.schema.entity_types):
        dealt[sampling.distinct_sizes(rows, groups)[rows.labels[groups]] < 2] = _NEVER_HELD_OUT
    elif len(np.unique(groups)) < 2:
        return None
    scored = (dealt != _NEVER_HELD_OUT) & scorable
    if not scored.any():
        return None

    def train_and_predict(fold: sampling.Fold) -> dict[str, Any]:
        train = with_their_copies(fold.train, everything)
        train = without_unlabelled(train, fold.held.texts, duplicates)
        with without_warnings_of_cuts():  # The fit to all rows has counted them.
            outputs = fit(train, fold.held.texts, f"Fold {fold.number + 1} of {folds}")
        return {name: task.to_json(own) for name, own in outputs.items()}

    found: dict[str, dict[int, Any]] = collections.defaultdict(dict)
    for fold in sampling.split_folds(rows, dealt):
        if not scored[fold.places].any():
            continue
        path = workdir / f"fold{fold.number + 1}.json" if workdir else None
        if not (own := _stored_fold(path, len(fold.held)) if path else {}):
            own = train_and_predict(fold)
            if path:
                write_json(path, own)
        for name, by_row in own.items():
            found[name] |= zip(fold.places.tolist(), by_row, strict=True)
    places = np.flatnonzero(scored)
    outputs = {
        name: task.from_json([own[int(row)] for row in places])
        for name, own in found.items()
        if len(own) == len(found["logits"])  # A stored fold may lack what the others have.
    }
    return HeldOut(rows.select(places), groups=groups[scored], **outputs)


def _stored_fold(path: Path, rows: int) -> dict[str, list[Any]]:
    try:
        stored = read_json(path) or {}
    except Damaged:
        return {}
    return {name: stored[name] for name in _OUTPUTS if len(stored.get(name, ())) == rows}
