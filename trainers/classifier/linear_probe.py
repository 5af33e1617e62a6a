"""The learner `frozen`: a logistic regression on a frozen sentence encoder's vectors."""

import dataclasses
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ... import data
from ...models.encoders.load import Pretrained
from ...models.encoders.save import save_encoder
from ...models.hf.weights import read_tensors, write_tensors
from ..loop.evaluation import scores
from ..loop.state import Progress, Store
from ..offline.copy import Text
from ..runtime.devices import Devices
from .embedding import Embedder
from .inputs import TrainingInputs, warn_of_cuts
from .learner import Fit, Logits, chunked_logits
from .logistic import Regression, regress

log = logging.getLogger(__name__)

C_VALUES = (0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)
"""The inverse penalties that dev chooses among. In a history, they are the steps 1, 2, ..."""

_C_WITHOUT_DEV = 10.0
_HEAD = "head.safetensors"


@dataclasses.dataclass(frozen=True)
class LinearProbe:
    embed: Embedder
    head: Regression

    def logits(self, rows: Sequence[Text]) -> Logits:
        def compute(chunk: Sequence[Text]) -> tuple[Logits, int]:
            embedded = self.embed(chunk)
            return self.head(embedded.vectors), int(embedded.cut.sum())

        return chunked_logits(compute, rows, self.embed.max_length)

    def save(self, folder: Path) -> Mapping[str, Any]:
        save_encoder(folder, self.embed.tuned, self.embed.pretrained, self.embed.max_length)
        write_tensors(folder / _HEAD, self.head._asdict())
        return {"network": "frozen"}


def load(folder: Path, record: Mapping[str, Any]) -> LinearProbe:
    head = Regression(*read_tensors(folder / _HEAD, Regression._fields))
    return LinearProbe(Embedder(Pretrained(str(folder)), record["max_length"]), head)


def fit(inputs: TrainingInputs, dev: data.Examples | None, store: Store) -> Fit:
    if store.workdir:  # A run with no workdir is one of many.
        name, rows = inputs.config.model.name, len(inputs.rows)
        log.info(f"{name}, frozen: a regression on {rows} rows, on {Devices()}.")
    return fit_probe(inputs, dev, inputs.embedder, C_VALUES if dev else [_C_WITHOUT_DEV])


def fit_probe(
    inputs: TrainingInputs,
    dev: data.Examples | None,
    embedder: Callable[[], Embedder],
    c_values: Sequence[float],
) -> Fit:
    """The loss is that of fine-tuning: mean CE(originals) + γ·mean CE(usable copies)."""
    began, rows, config = time.monotonic(), inputs.rows, inputs.config
    copies = [copy for copy in inputs.copies if not copy.problem]
    originals = len(rows) * config.augment.originals
    labels = np.array([*rows.probabilities[:originals], *(copy.labels for copy in copies)])
    weights = np.ones(len(labels))
    weights[originals:] = config.augment.gamma * len(rows) / max(len(copies), 1)

    embed = embedder()
    trained = embed([*rows.texts[:originals], *(copy.texts for copy in copies)])
    held, truth = (embed(dev.texts), dev.probabilities) if dev else (trained, labels)
    warn_of_cuts("training", trained.cut, embed.max_length)
    warn_of_cuts("dev", held.cut if dev else [], embed.max_length)
    heads = {c: regress(trained.vectors, labels, weights, c) for c in c_values}
    history = [
        {"step": step, "c": c, **scores(head(held.vectors), truth)}
        for step, (c, head) in enumerate(heads.items(), 1)
    ]
    counts = {
        "synthetic_rows": len(inputs.copies),
        "unchanged_rows": len(inputs.copies) - len(copies),
        "tokens": int(trained.tokens.sum()),
    }
    progress = Progress(len(history), history, counts, time.monotonic() - began)
    model = LinearProbe(embed, heads[progress.best["c"]])
    return Fit(model, progress, Devices(), int(trained.cut[:originals].sum()))
