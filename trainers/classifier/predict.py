"""`launch.py predict`: labels the rows of a file with a finished run's classifier."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ... import data
from ...data.files.columns import find_text_columns, texts_of
from ...data.files.options import ReadOptions
from ...data.files.provenance import without_provenance
from ...data.files.tables import read_table
from ...data.files.writing import Output
from ...errors import UserError
from ...progress import progress_bar
from ..loop.evaluation import Evaluator
from ..runtime.devices import Devices
from ..workdir import gcs
from .embedding import Text, embed_rows
from .saved_model import SavedModel, load_model

log = logging.getLogger(__name__)

COLUMNS = ("prediction", "prediction_probs")

_CHUNK_ROWS = 4096


def predict_file(workdir: Path, source: Path, out: Output, read_options: ReadOptions) -> int:
    """Writes the file's columns, and each row's likeliest label and probabilities."""
    with gcs.model_copy(workdir) as local:
        saved = load_model(local)
    table = read_table(source, read_options)
    names = find_text_columns(without_provenance(table), read_options)
    log.info(f"{source}: {len(table)} rows, text in {' and '.join(map(repr, names))}.")
    if len(names) != saved.texts:
        raise UserError(
            f"This model reads {saved.texts} text(s) a row, but {source} has {len(names)}. "
            "Name the columns with --text-column, and for pairs --pair-column."
        )
    if taken := [name for name in COLUMNS if name in table.columns]:
        raise UserError(
            f"{source} has a column {taken[0]!r}, and the result needs that name. Rename it."
        )
    texts, evaluator = texts_of(table, names), Evaluator(Devices())

    def rows() -> Iterator[list[Any]]:
        cells, cut = zip(*table.columns.values(), strict=True), 0
        for first in progress_bar(range(0, len(texts), _CHUNK_ROWS), "Predicting"):
            logits, shortened = _logits(saved, evaluator, texts[first : first + _CHUNK_ROWS])
            cut += shortened
            for shares in jax.device_get(jax.nn.softmax(logits)):
                rounded = (round(share, 6) for share in shares.tolist())
                yield [
                    *next(cells),
                    saved.classes[shares.argmax()],
                    dict(zip(saved.classes, rounded, strict=True)),
                ]
        if cut:
            log.warning(
                f"{cut} rows were judged by their first {saved.max_length} tokens, as in training."
            )

    like: dict[str, list[Any]] = {COLUMNS[0]: [""], COLUMNS[1]: [dict.fromkeys(saved.classes, 0.0)]}
    out.write({**table.columns, **like}, rows())
    return len(texts)


def _logits(
    saved: SavedModel, evaluator: Evaluator, rows: Sequence[Text]
) -> tuple[np.ndarray, int]:
    """With the number of rows that were cut to fit."""
    if saved.head is not None:
        embedded = embed_rows(evaluator, saved.model, saved.tokenizer, rows, saved.max_length)
        return saved.head(embedded.vectors), int(embedded.cut.sum())
    corpus = data.encode(rows, [0] * len(rows), saved.tokenizer, max_length=saved.max_length)
    return evaluator.logits(saved.model, corpus), sum(row.cut for row in corpus.rows)
