"""The columns that `predict` adds to a file."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ...data.examples import LabelForm, Schema
from ...data.files.forms import NO_LABEL
from ...data.files.tables import Table
from ...errors import UserError

log = logging.getLogger(__name__)

Probabilities = Float[np.ndarray, " class"]


def confidence(shares: Probabilities, answer: np.ndarray) -> float:
    """The probability of a row's answer; among several labels, of its least certain yes or no."""
    if answer.ndim == 0:
        return round(float(shares[answer]), 6)
    return round(float(np.where(answer, shares, 1 - shares).min()), 6)


class AddedColumns:
    """Their names, and their cells for a row.

    Attributes:
        types: Each column's name, with a cell of its type.
    """

    def __init__(self, table: Table, schema: Schema, top_k: int | None) -> None:
        self._schema, self._top_k, self._confidence = schema, top_k, "confidence"
        self._form = schema.label_form or LabelForm(())
        if self._confidence in table.columns:
            self._confidence = "prediction_confidence"
            log.warning(
                f"{table.source} has a column 'confidence', so the model's is {self._confidence!r}."
            )
        shares = np.ones(len(schema.classes))
        model = self.cells(shares, shares > 0 if schema.multi_label else np.array(0), sure=True)
        self.types = {name: [cell] for name, cell in model.items()}
        if taken := [name for name in self.types if name in table.columns]:
            raise UserError(
                f"{table.source} has a column {taken[0]!r}, and the result needs that name. "
                "Rename it."
            )

    def cells(self, shares: Probabilities, answer: np.ndarray, *, sure: bool) -> dict[str, Any]:
        """A row that is not `sure` has its probabilities, but no prediction."""
        classes, order = self._schema.classes, np.argsort(-shares, stable=True)
        rounded = [round(share, 6) for share in shares.tolist()]
        cells: dict[str, Any] = {
            "prediction": None,
            "prediction_probs": dict(zip(classes, rounded, strict=True)),
            self._confidence: confidence(shares, answer),
        }
        if not self._schema.multi_label:
            for rank, label in enumerate(order[1 : self._top_k or 1], 2):
                cells[f"prediction_{rank}"] = classes[label]
                cells[f"{self._confidence}_{rank}"] = rounded[label]
            return cells | {"prediction": classes[answer] if sure else None}
        if self._top_k:
            cells["top_labels"] = self._spelt(order[: self._top_k])
        if self._form.marks:
            for name, applies in zip(classes, answer.tolist(), strict=True):
                cells[f"predicted_{name}"] = self._form.marks[applies] if sure else None
        return cells | {"prediction": self._spelt(order[answer[order]]) if sure else None}

    def _spelt(self, labels: Sequence[int] | np.ndarray) -> str | list[str]:
        names = [self._schema.classes[label] for label in labels]
        if self._form.separator:
            return self._form.separator.join(names) or NO_LABEL
        return names
