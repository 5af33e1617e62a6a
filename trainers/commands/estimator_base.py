"""What the estimators share: training as `launch.py train` does, and owning the model's files."""

import dataclasses
import json
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
)
from sklearn.utils.validation import check_is_fitted

from ...configs.overrides import override
from ...configs.schema import Config
from ...data.examples import Examples
from ...data.files.options import ReadOptions
from ...data.splits import Splits
from ...errors import Damaged, UserError
from ..defaults import (
    Settings,
    about_data,
)
from ..fit import check
from ..learners.base import Model
from ..learners.saved_model import SavedModel, copy_model, find_model, open_model
from ..loop.state import Store
from ..workdir import gcs, records
from .results import QUOTING_ROWS, train_and_score
from .terminal import main_metric, terminal_report

log = logging.getLogger(__name__)


class Estimator(BaseEstimator):
    """Its `results_` are what results.json would hold."""

    def _train(self, rows: Examples, config: Config) -> Self:
        folder = tempfile.TemporaryDirectory()
        workdir = Path(folder.name)
        results = train_and_score(Splits(rows, None, None), check(config, rows), workdir, Store())
        shutil.rmtree(workdir / "teacher", ignore_errors=True)
        if rows and config.validation.folds and not main_metric(results["dev"]):
            log.warning("There are too few rows to hold any out, so the model is not calibrated.")
        self._open(folder)
        self.results_ = json.loads(json.dumps(results | {"config": dataclasses.asdict(config)}))
        return self

    @property
    def report_(self) -> str:
        """What `launch.py train` prints: the held-out score, weak classes and doubtful labels."""
        return terminal_report(self.results_)

    def save(self, path: str | Path) -> None:
        """Writes a model folder, which `load` and `launch.py predict` open.

        A model that is there already is replaced only once the new one is whole.
        """
        check_is_fitted(self)
        if gcs.address(path):
            raise UserError(f"save writes to a local folder, not to {path}.")
        copy_model(Path(self._folder.name, "model"), Path(path).expanduser())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Opens what `save` wrote, a finished run's workdir, or its model folder."""
        folder, loaded = tempfile.TemporaryDirectory(), cls()
        try:
            with gcs.model_copy(path) as local:
                found = find_model(local)
                copy_model(found, Path(folder.name, "model"))
                results = records.read_results(found.parent) if found != local.absolute() else None
            saved = loaded._open(folder)
        except Damaged as error:
            raise Damaged(str(error).replace(f"{folder.name}/model", str(path))) from error
        chosen = {"model": saved.base, "learner": saved.learner}
        loaded.set_params(**{key: chosen[key] for key in chosen.keys() & loaded.get_params()})
        if results:
            loaded.results_ = results
        return loaded

    def _open(self, folder: tempfile.TemporaryDirectory[str]) -> SavedModel:
        """A fitted estimator owns a copy of its files, and so outlives those it came from."""
        saved = open_model(Path(folder.name, "model"))
        self._folder, self._fitted = folder, saved
        self.classes_ = np.array(saved.model.schema.labels or saved.model.schema.classes)
        return saved

    @property
    def _saved(self) -> SavedModel:
        check_is_fitted(self)
        return self._fitted

    @property
    def _model(self) -> Model:
        return self._saved.model

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in super().__getstate__().items() if k not in ("_folder", "_fitted")}
        if hasattr(self, "results_"):  # A pickle may be handed over, as a model folder may.
            state["results_"] = {k: v for k, v in self.results_.items() if k not in QUOTING_ROWS}
        if hasattr(self, "_folder"):
            root = Path(self._folder.name, "model")
            files = (path for path in root.rglob("*") if path.is_file())
            state["_files"] = {
                path.relative_to(root).as_posix(): path.read_bytes() for path in files
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if files := state.pop("_files", None):
            folder = tempfile.TemporaryDirectory()
            with tempfile.TemporaryDirectory() as unpacked:
                for name, content in files.items():
                    Path(unpacked, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(unpacked, name).write_bytes(content)
                copy_model(Path(unpacked), Path(folder.name, "model"))  # This upgrades them.
            self._open(folder)
        super().__setstate__(state)


def read_options(settings: Settings) -> ReadOptions:
    return override(Config(), about_data(settings)).data.reading()
