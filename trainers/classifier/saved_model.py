"""A finished run's classifier, in a folder that stands alone: a learner's files, and a record."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ... import data, hosts
from ...configs.learners import FINETUNE, FROZEN, LEARNERS
from ...configs.schema import Config
from ...errors import Damaged, UserError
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
    folder = path if (path / _RECORD).exists() else path / "model"
    if not (folder / _RECORD).exists():
        if (records.read_json(path / "run.json") or {}).get("kind") != "classifier":
            raise UserError(f"{path} is no classifier's workdir or model folder.")
        if not (path / "results.json").exists():
            raise UserError(f"The run in {path} has not finished. Run its command again.")
        if not folder.exists():
            raise UserError(
                f"{folder} is missing. If it was moved, give its new path. To rebuild it, delete "
                "results.json and run the training command again."
            )
    try:
        return open_model(folder)
    except Damaged as error:
        raise Damaged(
            f"{error} To rebuild it in its workdir, run the training command again; in a bucket, "
            "delete results.json first."
        ) from error


def open_model(folder: Path) -> SavedModel:
    """Raises `Damaged` unless `folder` holds a whole model."""
    try:
        record = records.read_json(folder / _RECORD) or {}
        classes, texts = record["classes"], record["texts"]
    except (Damaged, KeyError) as error:
        raise Damaged(f"The model in {folder} is damaged: {_RECORD} cannot be read.") from error
    # The first release had two learners, and did not record their names.
    name = record.get("learner", FROZEN if record.get("network") == FROZEN else FINETUNE)
    if name not in LEARNERS:
        raise UserError(f"{folder} is of the learner {name!r}. Upgrade textgraft to open it.")
    try:
        return SavedModel(find_learner(name).load(folder, record), classes, texts)
    except (ValueError, KeyError, FileNotFoundError) as error:
        cause = str(error).partition(". ")[0].rstrip(".")  # Its advice is for a download.
        raise Damaged(f"The model in {folder} is damaged: {cause}.") from error
