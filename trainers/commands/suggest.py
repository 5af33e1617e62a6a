"""`launch.py suggest`: writes the rows of a file that are most worth labelling."""

import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from ...data.duplicates import repeat_groups
from ...data.examples import HIDDEN, Schema, Text
from ...data.files.columns import texts_of
from ...data.files.marked import plain_rows
from ...data.files.options import ReadOptions
from ...data.files.provenance import synthetic_rows, without_provenance
from ...data.files.tables import Table, read_table
from ...data.files.true_labels import true_labels
from ...data.files.writing import Output
from ...errors import UserError
from ..evaluation.active_learning import most_informative
from ..learners.saved_model import SavedModel, load_model
from ..workdir import gcs
from .predict import text_columns
from .predictions import AddedColumns, Answers

log = logging.getLogger(__name__)

_ANSWER = re.compile(r"prediction(_\d+|_probs|_confidence)?|scope_score|in_scope")


class Suggested(NamedTuple):
    """What was written.

    Attributes:
        label_column: The one to fill in.
        passed_over: How many rows could not be chosen, for each reason that applied.
    """

    rows: int
    label_column: str
    passed_over: dict[str, int]


def suggest_file(
    workdir: Path, source: Path, out: Output, options: ReadOptions, count: int
) -> Suggested:
    """Each row keeps its columns, and gains the model's `prediction` and an empty label."""
    with gcs.model_copy(workdir) as local:
        saved = load_model(local)
    schema = saved.model.schema
    if schema.entity_types:
        raise UserError(
            "suggest chooses rows for a classifier, and this model marks entities. To correct its "
            "marks in a labelling tool, write them with predict."
        )
    table = read_table(source, options)
    marked = plain_rows(without_provenance(table), options)
    names = text_columns(marked.plain, schema, marked.options)
    texts = texts_of(marked.plain, names)
    labels = true_labels(marked.plain, names, schema, marked.options).indices
    labelled = (labels[:, 0] if schema.multi_label else labels) != HIDDEN
    chosen, guesses, passed_over = choose_rows(
        saved, texts, count, labelled | synthetic_rows(table)
    )

    label = _label_column(schema, names)
    kept = _kept_columns(marked.plain, names, label)
    added = AddedColumns(Table(table.source, {}), schema, top_k=None)
    records: list[dict[str, Any]] = [
        {name: cells[row] for name, cells in kept.items()}
        | {"prediction": added.cells(shares, guess, sure=True)["prediction"], label: None}
        for row, shares, guess in zip(chosen, guesses.shares, guesses.guesses, strict=True)
    ]
    out.write(kept | {"prediction": added.types["prediction"], label: [""]}, records)
    return Suggested(len(records), label, passed_over)


def choose_rows(
    saved: SavedModel, texts: Sequence[Text], count: int, labelled: Bool[np.ndarray, " row"]
) -> tuple[list[int], Answers, dict[str, int]]:
    """Up to `count` rows, the model's answers for those, and how many were passed over and why."""
    passed_over, left = {}, np.ones(len(texts), bool)

    def pass_over(reason: str, rows: Bool[np.ndarray, " row"]) -> None:
        if number := int(np.sum(left & rows)):
            passed_over[reason] = number
        left[rows] = False
        if not left.any():
            reasons = "; ".join(f"{number} {why}" for why, number in passed_over.items())
            raise UserError(f"No row is left to suggest: {reasons}.")

    pass_over("have no text", np.array([not "".join(row).strip() for row in texts]))
    pass_over("have a label already", labelled)
    if saved.training_rows:
        pass_over("were trained on", saved.training_rows.repeated_by(texts))
    else:
        log.warning(
            "Which rows this model was trained on is not on record here, so some of those may be "
            "suggested. Give its workdir in the place of its folder."
        )
    groups = repeat_groups(texts)
    is_first = np.isin(np.arange(len(texts)), np.unique(groups, return_index=True)[1])
    pass_over("repeat another row", ~is_first | np.isin(groups, groups[labelled]))

    candidates = np.flatnonzero(left)
    found = Answers.of(saved, list(itertools.compress(texts, left)))
    pass_over("are out of scope", np.isin(np.arange(len(texts)), candidates[~found.in_scope]))
    found, candidates = found.select(found.in_scope), candidates[found.in_scope]
    chosen = most_informative(
        found.logits,
        saved.model.schema,
        lambda rows: saved.model.vectors([texts[row] for row in candidates[rows]]),
        count,
    )
    return candidates[chosen].tolist(), found.select(chosen), passed_over


def _label_column(schema: Schema, texts: Sequence[str]) -> str:
    """That of the training file, where one cell with a name holds a row's labels."""
    own = schema.columns and schema.columns.label
    several_columns = schema.label_form and len(schema.label_form.columns) > 1
    if not own or several_columns or own.isdigit() or "." in own or own in ("prediction", *texts):
        return "label"
    return own


def _kept_columns(table: Table, texts: Sequence[str], label: str) -> dict[str, Sequence[Any]]:
    """All but an earlier model's answers. A text that has no column with a name gets one."""
    usual = dict(zip(texts, ("text", "text_pair"), strict=False))
    kept = {}
    for name in dict.fromkeys([*table.columns, *texts]):
        if name in texts:
            has_name = name in table.columns and not name.isdigit()
            kept[name if has_name else usual[name]] = table.cells(name)
        elif not _ANSWER.fullmatch(name) and name != table.find(label):
            kept[f"column_{name}" if name.isdigit() else name] = table.columns[name]
    return kept
