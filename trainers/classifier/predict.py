"""`launch.py predict`: labels the rows of a file with a finished run's classifier."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from ...data.files.columns import find_text_columns, texts_of
from ...data.files.options import ReadOptions
from ...data.files.provenance import without_provenance
from ...data.files.tables import read_table
from ...data.files.writing import Output
from ...errors import UserError
from ..workdir import gcs
from .saved_model import load_model

log = logging.getLogger(__name__)

COLUMNS = ("prediction", "prediction_probs")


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
    texts = texts_of(table, names)

    def rows() -> Iterator[list[Any]]:
        probabilities = jax.device_get(jax.nn.softmax(saved.model.logits(texts)))
        for *cells, shares in zip(*table.columns.values(), probabilities, strict=True):
            rounded = (round(share, 6) for share in shares.tolist())
            yield [
                *cells,
                saved.classes[shares.argmax()],
                dict(zip(saved.classes, rounded, strict=True)),
            ]

    like: dict[str, list[Any]] = {COLUMNS[0]: [""], COLUMNS[1]: [dict.fromkeys(saved.classes, 0.0)]}
    out.write({**table.columns, **like}, rows())
    return len(texts)
