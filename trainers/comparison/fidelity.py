"""What a method did to the rows: a sample of its edits, and whether they kept their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import data
from ...configs.schema import Config
from ...data.duplicates import groups_of_any_label
from ...data.sampling import deal_folds, split_folds
from ..fit import fit
from ..offline.copy import Copy
from .marked_edits import marked_edit

_JUDGED = 64
_SHOWN = 4
_JUDGE_ROWS = 400  # Of train and of dev, beside the sources.
_JUDGE_FOLDS = 5


def describe_edits(
    edits: Sequence[Copy], rows: data.Examples, corpus: data.Corpus | None
) -> dict[str, Any]:
    """A cell's `edits` to show, and those that are `unjudged` until it gets its `fidelity`.

    With several labels a row none is judged, since a judge seldom gets all of a source's right.
    Nor is any with entities. Those edits are of the rows of the `corpus` that was trained on.
    """
    edits = list({(edit.row, edit.texts): edit for edit in edits}.values())[:_JUDGED]
    if corpus and corpus.entity_types:
        shown = [marked_edit(edit, corpus, rows.classes) for edit in edits[:_SHOWN]]
    else:
        shown = [_described(edit, rows) for edit in edits[:_SHOWN]]
    judged = [] if rows.schema.multi_label or rows.schema.entity_types else edits
    unjudged = [(edit.row, edit.texts, edit.labels.tolist()) for edit in judged]
    return {"edits": shown, "unjudged": unjudged, "fidelity": {"kept": 0, "judged": 0}}


def _described(edit: Copy, rows: data.Examples) -> dict[str, Any]:
    """Of several labels, a copy shows those that it has by half or more."""
    names, several = rows.label_names(edit.row), rows.schema.multi_label
    shown = np.flatnonzero(edit.labels >= 0.5 if several else edit.labels)
    return {
        "before": rows.texts[edit.row],
        "label": names if several else names[0],
        "after": edit.texts,
        "labels": {rows.classes[i]: float(edit.labels[i]) for i in shown},
    }


def fidelity(unjudged: Sequence[Any], splits: data.Splits, judge: Config) -> dict[str, int]:
    """Of the edits whose source a judge labels rightly, those that it gives their likeliest label.

    The `judge` is fitted to rows of train and dev. It has never seen the source of an edit that it
    judges, or it would recognise the words that are left.
    """
    edits = [Copy(row, 0, tuple(texts), np.array(labels)) for row, texts, labels in unjudged]
    assert splits.dev is not None
    rng, sources = np.random.default_rng(0), np.array([edit.row for edit in edits])
    train = np.union1d(sources, rng.permutation(len(splits.train))[:_JUDGE_ROWS])
    own = splits.train.select(train)
    dev = splits.dev.select(rng.permutation(len(splits.dev))[:_JUDGE_ROWS])
    labels = np.concatenate([own.probabilities, dev.probabilities])
    known = data.Examples.of([*own.texts, *dev.texts], labels, own.classes)
    dealt = deal_folds(known, groups_of_any_label(known.texts), _JUDGE_FOLDS, rng)
    places, task, kept, judged = np.searchsorted(train, sources), own.schema.task, 0, 0
    for fold in split_folds(known, np.where(np.isin(dealt, dealt[places]), dealt, -1)):
        model = fit(judge, fold.train).model
        before = task.decide(model.logits([known.texts[place] for place in places]))
        after = task.decide(model.logits([edit.texts for edit in edits]))
        right = (dealt[places] == fold.number) & (before == known.labels[places])
        judged += int(right.sum())
        kept += sum(edits[i].agrees(after[i]) for i in np.flatnonzero(right))
    return {"kept": kept, "judged": judged}
