"""What a method did to the rows: a sample of its edits, and whether they kept their labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from ... import data
from ...augment import Batch
from ...data.detokenize import render_rows
from ..classifier.embedding import Embedder, Text
from ..classifier.logistic import regress
from ..loop.step import on_host
from ..offline.copy import agrees

_READ = 256  # Rows of a run that are searched for edits.
_JUDGED = 64
_SHOWN = 4
_JUDGE_ROWS = 400  # Of train and of dev, beside the sources.
_JUDGE_FOLDS = 5
_JUDGE_C = 10.0


class Edit(NamedTuple):
    row: int
    texts: Text
    labels: Float[np.ndarray, " class"]


class EditCounter:
    """Watches the batches that a run trains on. Where rows are added, only those count."""

    def __init__(self, corpus: data.Corpus) -> None:
        self.corpus = corpus
        self.edits: list[Edit] = []
        self._rows = self._changed = 0

    @property
    def unchanged(self) -> float:
        return 1 - self._changed / self._rows

    def add(self, shares: Batch) -> None:
        """`shares` has the axes (device, micro-batch, row)."""
        synthetic, changed = map(np.ravel, jax.device_get((shares.synthetic, shares.changed)))
        counted = synthetic if synthetic.any() else ~synthetic
        if self._rows < _READ:
            batch = jax.tree.map(lambda x: x[counted], on_host(shares))
            made = map(Edit, batch.row.tolist(), render_rows(self.corpus, batch), batch.labels)
            self.edits += [edit for edit in made if edit.texts != self.corpus.texts[edit.row]]
        self._rows += int(counted.sum())
        self._changed += int(changed[counted].sum())


def describe_edits(edits: Sequence[Edit], rows: data.Examples) -> dict[str, Any]:
    """A cell's `edits` to show, and those that are `unjudged` until it gets its `fidelity`."""
    edits = list({(edit.row, edit.texts): edit for edit in edits}.values())[:_JUDGED]
    shown = [
        {
            "before": rows.texts[edit.row],
            "label": rows.classes[rows.labels[edit.row]],
            "after": edit.texts,
            "labels": {rows.classes[i]: float(edit.labels[i]) for i in np.flatnonzero(edit.labels)},
        }
        for edit in edits[:_SHOWN]
    ]
    unjudged = [(edit.row, edit.texts, edit.labels.tolist()) for edit in edits]
    return {"edits": shown, "unjudged": unjudged, "fidelity": {"kept": 0, "judged": 0}}


def fidelity(unjudged: Sequence[Any], splits: data.Splits, embed: Embedder) -> dict[str, int]:
    """Of the edits whose source a judge labels rightly, those that it gives their likeliest label.

    The judge is the frozen encoder, fitted to rows of train and dev. It has never seen the source
    of an edit that it judges, or it would recognise the words that are left.
    """
    edits = [Edit(row, tuple(texts), np.array(labels)) for row, texts, labels in unjudged]
    rng, sources = np.random.default_rng(0), np.array([edit.row for edit in edits])
    train = np.union1d(sources, rng.permutation(len(splits.train))[:_JUDGE_ROWS])
    known = (
        splits.train.select(train),
        splits.dev.select(rng.permutation(len(splits.dev))[:_JUDGE_ROWS]),
    )
    vectors = embed([text for rows in known for text in rows.texts]).vectors
    labels = np.concatenate([rows.probabilities for rows in known])
    folds, places = np.arange(len(labels)) % _JUDGE_FOLDS, np.searchsorted(train, sources)
    copies, kept, judged = embed([edit.texts for edit in edits]).vectors, 0, 0
    for fold in np.unique(folds[places]):
        seen = folds != fold
        judge = regress(vectors[seen], labels[seen], np.ones(seen.sum()), _JUDGE_C)
        for edit, place, copy in zip(edits, places, copies, strict=True):
            if folds[place] == fold and judge(vectors[place]).argmax() == labels[place].argmax():
                judged += 1
                kept += agrees(int(judge(copy).argmax()), edit.labels)
    return {"kept": kept, "judged": judged}
