"""A finished run's classifier, in a folder that stands alone: a learner's files, and a record."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ... import data, hosts
from ...configs.learners import FINETUNE, FROZEN, LEARNERS
from ...configs.schema import Config
from ...errors import UserError
from ..workdir import records
from .learner import Model, find_learner

_RECORD = "textgraft.json"


class SavedModel(NamedTuple):
    """`texts` is the number of texts in a row."""

    model: Model
    classes: Sequence[str]
    texts: int


@hosts.on_first
def save_model(path: Path, model: Model, config: Config, rows: data.Examples) -> None:
    path.mkdir(exist_ok=True)
    (path / _RECORD).unlink(missing_ok=True)
    record = {
        "learner": config.learner_name,
        "classes": rows.classes,
        "texts": len(rows.texts[0]),
        "max_length": config.model.max_length,
        **model.save(path),
    }
    records.write_json(path / _RECORD, record)  # Last, so that its presence vouches for the rest.


def load_model(path: Path) -> SavedModel:
    """From a finished run's workdir, or from its `model` folder, wherever that has been moved."""
    path = path.expanduser().absolute()
    path = path if (path / _RECORD).exists() else path / "model"
    if (record := records.read_json(path / _RECORD)) is None:
        if (records.read_json(path.parent / "run.json") or {}).get("kind") != "classifier":
            raise UserError(f"{path.parent} is no classifier's workdir or model folder.")
        if (path.parent / "results.json").exists():
            raise UserError(f"{path} is missing. If it was moved, give its new path instead.")
        raise UserError(f"The run in {path.parent} has not finished. Run its command again.")
    # The first release had two learners, and did not record their names.
    learner = record.get("learner", FROZEN if record.get("network") == FROZEN else FINETUNE)
    if learner not in LEARNERS:
        raise UserError(f"{path} is of the learner {learner!r}. Upgrade textgraft to open it.")
    return SavedModel(find_learner(learner).load(path, record), record["classes"], record["texts"])
