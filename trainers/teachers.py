"""The classifier that labels or judges copies: a stored model, or one fitted to a run's rows."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from .. import data, hosts
from ..augment import Teacher
from ..augment.table import TEACHER
from ..configs.learners import LEARNERS
from ..configs.schema import AUTO, Config
from ..data.examples import Schema, Text
from ..data.files.label_cells import label_key
from ..errors import UserError
from ..models.hf.hub import folder_digest, model_digest
from ..models.tasks import Logits
from ..models.word_level.classifiers import WORD_CLASSIFIERS
from ..storage import digest
from .defaults import Settings, resolve, usable_rows
from .evaluation.scored_rows import leave_out
from .generators.cached_fit import CachedFit
from .generators.digests import describe_data
from .generators.provider import Provider
from .learners.base import Model, pretrained_encoder
from .learners.saved_model import find_model, load_model, model_bytes
from .learners.training_rows import TrainingRows
from .loop.state import Store
from .workdir import gcs

log = logging.getLogger(__name__)

FitModel = Callable[[Config, data.Examples, Store], Model]


@dataclasses.dataclass(eq=False)
class TeacherProvider(Provider):
    """A `Predictor` of a run's classes, whose model is fitted or loaded when it is first asked.

    Attributes:
        columns: The place of each of the run's classes among the model's own.
        reads: With a batch of this vocabulary it can run in a step; with None, on text only.
        config: That of a teacher that is fitted, or None for a stored one.
        training_rows: Those of a stored one, if they are on record.
        stored_bytes: The size of its files.
    """

    name: str
    schema: Schema
    identity: dict[str, Any]
    get_model: Callable[[], Model]
    columns: tuple[int, ...]
    reads: data.Tokenizer | None
    config: Config | None = None
    training_rows: TrainingRows | None = None
    stored_bytes: int = 0

    @functools.cached_property
    def model(self) -> Model:
        return self.get_model()

    @property
    def cache_key(self) -> dict[str, Any]:
        if self.config is None:
            return self.identity
        config = self.config
        fit = [config.model.precision, config.data.duplicates, config.validation.folds]
        return self.identity | {"fit": fit}

    def logits(self, rows: Sequence[Text]) -> Logits:
        return self.model.logits(rows)[:, self.columns]

    def decide(self, logits: Logits) -> np.ndarray:
        """Its answers for those `logits`, by its own thresholds if it has any."""
        own = self.model.schema.thresholds
        thresholds = tuple(own[column] for column in self.columns) if own else ()
        return dataclasses.replace(self.schema, thresholds=thresholds).task.decide(logits)

    def on_tokens(self) -> Teacher:
        if (network := self.model.on_tokens()) is None:
            raise UserError(
                f"The model in {self.name} cannot read a batch's tokens, since it embeds the "
                "texts of a pair apart or needs a prompt. Use it through textgraft.augment_data or "
                "a config, which give it text."
            )
        return dataclasses.replace(network, classes=self.schema.classes, columns=self.columns)

    def load(self, tokenizer: data.Tokenizer, texts: Sequence[Text]) -> Teacher:
        return self.on_tokens()

    def abstract(self, tokenizer: data.Tokenizer) -> Teacher:
        return Teacher(None)


def load_teacher(workdir: str | Path, classes: Sequence[str] | None = None) -> Teacher:
    """A finished run's classifier, for `augment.relabel`. Encode the texts with its `tokenizer`.

    Args:
        workdir: A workdir, its model folder, or what `TextClassifier.save` wrote.
        classes: The name of each of your class numbers. By default, the teacher's own.
    """
    return _stored(str(workdir), classes).on_tokens()


def find_teacher(
    config: Config, rows: data.Examples, seed: int, fit: FitModel
) -> TeacherProvider | None:
    """The teacher of `relabel`, if the config's method has that."""
    generator = config.generator
    if not config.augment.has_teacher:
        return None
    if not generator.teacher:
        given: dict[str, object] = {
            "learner": generator.teacher_learner,
            "model.name": generator.teacher_model,
        }
        if not generator.calibrate_teacher:
            given["validation.folds"] = 0
        return _fitted("teacher", given, config, rows, seed, fit)
    teacher = _stored(generator.teacher, rows.classes)
    if teacher.schema.texts != rows.schema.texts:
        raise UserError(
            f"The teacher {generator.teacher} reads {teacher.schema.texts} text(s) a row, and "
            f"these rows have {rows.schema.texts}."
        )
    if teacher.schema.multi_label != rows.schema.multi_label:
        theirs = "several labels" if teacher.schema.multi_label else "one label"
        raise UserError(
            f"The teacher {generator.teacher} was trained with {theirs} a row, and these rows are "
            "of the other kind."
        )
    return teacher


def find_judge(
    config: Config, rows: data.Examples, seed: int, fit: FitModel
) -> TeacherProvider | None:
    """The judge, if the config asks for one. Only its answers are used, so it is not calibrated."""
    if not (name := config.generator.judge):
        return None
    given = {"model.name": None if name == AUTO else name, "validation.folds": 0}
    return _fitted("judge", given, config, rows, seed, fit)


def _fitted(
    role: str, own: Settings, run: Config, rows: data.Examples, seed: int, fit: FitModel
) -> TeacherProvider:
    """What `launch.py train` would fit to the rows. Of its `own` settings, None means unset."""
    if np.count_nonzero(rows.sizes) < 2:
        raise UserError(f"To fit a {role}, there must be rows of two or more labels.")
    given = {
        **own,
        "seed": seed,
        "class_weights": run.class_weights,
        "augment.show": 0,
        "data.duplicates": run.data.duplicates,
        "model.add_prompt": run.model.add_prompt,
        "model.max_length": run.generator.teacher_max_length,
    }
    config = resolve(rows, {key: value for key, value in given.items() if value is not None})
    size = config.train.batch_size + -config.train.batch_size % hosts.count()
    config = dataclasses.replace(config, train=dataclasses.replace(config.train, batch_size=size))
    rows = usable_rows(rows, config.data)

    identity = {
        "need": TEACHER,
        "model": config.model.name,
        "rows": digest([describe_data({"train": rows}), rows.classes]),
        "learner": [config.learner, config.model.max_length, config.class_weights],
    }
    reads = None
    if config.model.name not in WORD_CLASSIFIERS:
        pretrained = pretrained_encoder(config.model)
        identity["model"], reads = model_digest(pretrained.name), pretrained.tokenizer
        if LEARNERS[config.learner].embeds:
            identity["modules"] = pretrained.modules_digest
            if rows.schema.texts == 2 or not pretrained.modules.reads_tokens:
                reads = None

    def get_model() -> Model:
        store = CachedFit(config.train, seed, teacher.cache_key, f"Fitting the {role}")
        return store.run(lambda: fit(config, rows, store))

    columns = tuple(range(len(rows.classes)))
    teacher = TeacherProvider(
        config.model.name, rows.schema, identity, get_model, columns, reads, config
    )
    return teacher


def _stored(workdir: str, classes: Sequence[str] | None) -> TeacherProvider:
    """Its classes are matched to these by name. Every host reads its own copy."""
    with hosts.alone(), gcs.model_copy(workdir) as local:
        folder = find_model(local)
        saved, files, size = load_model(folder), folder_digest(folder), model_bytes(folder)
    schema, network = saved.model.schema, saved.model.on_tokens()
    if schema.entity_types:
        raise UserError(f"{workdir} holds a tagger, and a teacher must be a classifier.")
    classes = tuple(map(str, schema.classes if classes is None else classes))
    theirs = {label_key(name): place for place, name in enumerate(schema.classes)}
    if odd := sorted(theirs.keys() ^ set(map(label_key, classes))):
        raise UserError(
            f"The teacher {workdir} must have the same labels as the rows, but only one of the "
            f"two has {', '.join(map(repr, odd[:5]))}."
        )
    return TeacherProvider(
        name=workdir,
        schema=dataclasses.replace(schema, classes=classes, thresholds=()),
        identity={"need": TEACHER, "model": files, "checksum": saved.checksum},
        get_model=lambda: saved.model,
        columns=tuple(theirs[label_key(name)] for name in classes),
        reads=network.tokenizer if network else None,
        training_rows=saved.training_rows,
        stored_bytes=size,
    )


def unseen_splits(splits: data.Splits, teacher: TeacherProvider | None) -> data.Splits:
    """`splits` without the dev and test rows that a stored teacher was trained on."""
    if teacher is None or teacher.config:
        return splits
    if (known := teacher.training_rows) is None:
        log.warning(
            f"Which rows the teacher {teacher.name} was trained on is not on record here. Give "
            "its workdir, so that those are left out of the scores."
        )
        return splits
    dev, test, reason = splits.dev, splits.test, f"are training rows of the teacher {teacher.name}"
    if dev and test and known.repeated_by(dev.texts).all():
        log.warning(f"All dev rows {reason}, so they choose nothing and are not scored.")
        dev = None
    if dev:
        dev = leave_out(dev, known.repeated_by(dev.texts), "dev", reason)
    if test:
        test = leave_out(test, known.repeated_by(test.texts), "test", reason)
    return data.Splits(splits.train, dev, test)


def unseen_rows(rows: data.Examples, teacher: TeacherProvider | None) -> Bool[np.ndarray, " row"]:
    """Which training rows may score a student. A fold's own teacher has seen no held-out row."""
    if teacher is None or teacher.config:
        return np.ones(len(rows), bool)
    if teacher.training_rows is None:
        log.warning(
            f"No row is held out to score the classifier, since the teacher {teacher.name} may "
            "have been trained on any of them. Give its workdir, or a test file."
        )
        return np.zeros(len(rows), bool)
    if (seen := teacher.training_rows.seen_in(rows.texts)).any():
        log.warning(
            f"The teacher {teacher.name} was trained on {seen.sum()} of the {len(rows)} rows, or "
            "on copies of them, so those cannot score its student."
        )
    return ~seen
