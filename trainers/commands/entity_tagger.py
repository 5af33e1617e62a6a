"""A tagger of entities with scikit-learn's interface."""

import dataclasses
import tempfile
from collections.abc import Mapping
from typing import Any, Self

from sklearn.utils import Tags

from ...augment import registry
from ...augment.registry import AnyMethod
from ...data.entities import Entity
from ...data.examples import NO_CLASSES
from ...data.files.arrays import tagged_rows
from ...data.files.schemes import spell_tags
from ...data.files.to_tag import read_listed
from ...errors import UserError
from ...models.tasks import Task
from ...words import split_on_spaces
from ..defaults import resolve, usable_rows
from ..learners.saved_model import SavedModel
from .estimator_base import Estimator, read_options
from .tag_file import described_entities


class EntityTagger(Estimator):
    """What `launch.py train` trains on a file with entities, as a scikit-learn estimator.

    `X` is a list, an array or a Series of strings, and `y` has a list of (start, end, type) for
    each. Or each row of `X` is a list of tokens, and `y` has their tags, such as "B-city".

    Args:
        model: A pretrained encoder, by hub name or folder.
        method: An augmentation from `launch.py list`, several joined by "+", or your own. The
            default is that of `train`, and "none" turns it off.
        settings: Any other settings of a config, by dotted key: `{"train.steps": 100}`.

    Attributes:
        entity_types_: The types that it marks.
        results_: What results.json would hold. A pickle leaves out the parts that quote rows.
    """

    def __init__(
        self,
        model: str | None = None,
        method: AnyMethod | None = None,
        *,
        seed: int = 0,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.model, self.method, self.seed, self.settings = model, method, seed, settings

    def fit(self, X: Any, y: Any, intents: Any = None) -> Self:
        """With `intents`, a label for each row, it learns those too."""
        with registry.naming(self.method or "") as method:
            chosen = {"model.name": self.model, "augment.method": method}
            given: dict[str, object] = {"seed": self.seed, "validation.report": True}
            given |= {key: value for key, value in chosen.items() if value}
            given |= self.settings or {}
            rows = tagged_rows(X, y, intents, read_options(given))
            if not rows.schema.entity_types:
                raise UserError("No row has an entity, so there is nothing to learn.")
            config = resolve(rows, given)
            return self._train(usable_rows(rows, config.data), config)

    def predict(self, X: Any) -> list[list[Entity]] | list[list[str]]:
        """Each text's entities, as (start, end, type). For lists of tokens, each token's tag."""
        texts, _, tokenised = read_listed(X)
        found = self._task(tokenised).decide(self._model.logits(texts))
        if not tokenised:
            return [list(row.entities) for row in found]
        pairs = zip(texts, found, strict=True)
        return [spell_tags(row.entities, split_on_spaces(text)) for (text,), row in pairs]

    def annotate(self, X: Any) -> list[dict[str, Any]]:
        """For each row its "entities" with their confidences, and its "intent" if it learnt any."""
        texts, _, tokenised = read_listed(X)
        logits, task, rows = self._model.logits(texts), self._task(tokenised), []
        for place, ((text,), found) in enumerate(zip(texts, task.decide(logits), strict=True)):
            row: dict[str, Any] = {"entities": described_entities(text, found)}
            if self._model.schema.classes != NO_CLASSES:
                row["intent"] = self.classes_[found.intent].item()
                row["confidence"] = float(task.probabilities(logits[place : place + 1]).max())
            rows.append(row)
        return rows

    def score(self, X: Any, y: Any) -> float:
        """The entity F1, in which an entity is right only if its start, end and type are."""
        rows = tagged_rows(X, y, None, read_options(self.settings or {}))
        types = tuple(dict.fromkeys([*self.entity_types_, *rows.schema.entity_types]))
        task = dataclasses.replace(rows.schema, entity_types=types).task
        return task.metrics(self._model.logits(rows.texts), rows.truth)["entity_f1"]

    def _task(self, tokenised: bool) -> Task:
        return dataclasses.replace(self._model.schema, tokenised=tokenised).task

    def _open(self, folder: tempfile.TemporaryDirectory[str]) -> SavedModel:
        saved = super()._open(folder)
        if not saved.model.schema.entity_types:
            raise UserError("This model marks no entities. Open it with TextClassifier.load.")
        self.entity_types_ = list(saved.model.schema.entity_types)
        return saved

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
