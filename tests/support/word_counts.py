"""A whole learner in one file: naive Bayes over words. The tests give it a row in the table."""

import json

import numpy as np

from textgraft.trainers.learners.base import Fit
from textgraft.trainers.loop.state import Progress
from textgraft.trainers.runtime.devices import Devices


class WordCounts:
    tokenizer = None

    def __init__(self, counts, schema, scale=1):
        self.counts, self.schema, self.scale = counts, schema, scale

    def vectors(self, rows):
        none = [0] * len(self.schema.classes)
        found = [[none, *(self.counts.get(w, none) for w in " ".join(row).split())] for row in rows]
        return np.array([np.log1p(row).sum(axis=0) for row in found])

    def logits(self, rows):
        return self.scale * self.vectors(rows)

    def calibrated(self, calibration):
        return WordCounts(self.counts, self.schema, self.scale / calibration.temperature)

    def on_tokens(self):
        return None

    def save(self, folder):
        (folder / "counts.json").write_text(json.dumps(self.counts))
        return {"file": "counts.json", "scale": self.scale}


def defaults(config, rows):
    return {}


def fit(training, dev, config, store):
    rows, counts = training.rows, {}
    copies = [(copy.texts, copy.labels) for copy in training.copies if not copy.problem]
    for texts, labels in [*zip(rows.texts, rows.probabilities, strict=True), *copies]:
        for word in " ".join(texts).split():
            counts[word] = (counts.get(word, 0) + labels).tolist()
    model, dev = WordCounts(counts, rows.schema), dev or rows
    history = [{"step": 1, **rows.schema.task.metrics(model.logits(dev.texts), dev.probabilities)}]
    return Fit(model, Progress(1, history, {"tokens": len(counts)}), Devices())


def load(folder, schema, record):
    return WordCounts(json.loads((folder / record["file"]).read_text()), schema, record["scale"])
