"""Labelled rows of text, as every source of data delivers them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from .entities import Entities

if TYPE_CHECKING:
    from ..models.tasks import Task

Text = tuple[str, ...]
"""A row's text, or the two texts of a pair."""

HIDDEN = -1
"""The label of a row whose label is withheld, as in GLUE's test sets."""

NO_ROW = -1

NO_CLASSES = ("text",)
"""The classes of rows that have no labels: one, which they all share."""

SINGLE_LABEL, MULTI_LABEL = "single_label", "multi_label"

_DENSE_SHARES = 2**24


class OneHot:
    """Stands for a huge array of one-hot rows, of which only those that are indexed are made."""

    def __init__(self, labels: Int[np.ndarray, " row"], classes: int) -> None:
        self.labels, self.shape = labels, (len(labels), classes)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> np.ndarray:
        rows, *columns = rows if isinstance(rows, tuple) else (rows,)
        made = (self.labels[rows][..., None] == np.arange(self.shape[1])).astype(np.float32)
        return made[..., *columns]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:].astype(dtype or np.float32, copy=False)

    def __getattr__(self, name: str) -> Any:
        """Whatever else an array can do needs the whole of it."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[:], name)


def one_hot(labels: Int[np.ndarray, " row"], classes: int) -> Any:
    """An array, or where that would be huge, what stands for one."""
    lazy = OneHot(labels, classes)
    return lazy if len(labels) * classes > _DENSE_SHARES else lazy[:]


class Origins(NamedTuple):
    """Where the rows of an augmented file came from.

    `parents` are a copy's source and donor. An original is its own source, so these numbers tell
    which originals are meant.
    """

    methods: np.ndarray
    synthetic: Bool[np.ndarray, " row"]
    parents: Int[np.ndarray, "row 2"]


class Columns(NamedTuple):
    """The names of the columns that a file's texts and labels were read from."""

    texts: tuple[str, ...]
    label: str | None


class LabelForm(NamedTuple):
    """How a table holds its labels.

    Attributes:
        separator: What stands between the labels of a cell, unless they are a list.
        marks: The cells for no and for yes, where each of the `columns` is a label.
    """

    columns: tuple[str, ...]
    separator: str = ""
    marks: tuple[object, ...] = ()


@dataclasses.dataclass(frozen=True)
class Schema:
    """What the rows of a dataset look like. It is saved with a model.

    Attributes:
        classes: The names of the labels.
        texts: The number of texts in a row, which is 2 for pairs.
        descriptions: A text that describes each class, or "" for none, if the learner may use them.
        entity_types: Those that the rows mark, if they mark any. The classes are then the rows'
            intents, or `NO_CLASSES` if they have none, as a test split may where training has some.
        tokenised: Whether the rows came as tokens. Their texts then have spaces between those.
        columns: Those that were read, where the source is a table.
        hidden_label: The label that marks a row as unlabelled there, if one does.
        labels: What the classes stand for in Python, where they came from there.
        thresholds: With several labels a row, the probability from which each one is predicted.
            By default that is a half.
        label_form: How the source held the labels, unless it had one a row in one column.
    """

    classes: tuple[str, ...]
    texts: int = 1
    task_name: str = SINGLE_LABEL
    descriptions: tuple[str, ...] = ()
    entity_types: tuple[str, ...] = ()
    columns: Columns | None = None
    hidden_label: str | None = None
    labels: tuple[object, ...] = ()
    thresholds: tuple[float, ...] = ()
    label_form: LabelForm | None = None
    tokenised: bool = False

    @property
    def multi_label(self) -> bool:
        return self.task_name == MULTI_LABEL

    @property
    def task(self) -> "Task":
        # Not above, since `list` needs no JAX.
        from ..models.tasks import MultiLabel, SingleLabel
        from .entity_task import Tagging

        if self.entity_types:
            return Tagging(self.entity_types, len(self.classes) > 1, self.tokenised)
        return MultiLabel(thresholds=self.thresholds) if self.multi_label else SingleLabel()


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """One split, or some of its rows.

    Attributes:
        labels: Indices into `classes`, or `HIDDEN`. With several labels a row, they are an int8
            indicator matrix, in which an unlabelled row is `HIDDEN` throughout.
        schema: It is the same for every split of a dataset, but for its descriptions. With several
            labels a row or with entities, a dev or test split may have more classes or entity
            types, after the training split's.
        positions: Each row's place among the rows of its source, counted from 0.
        source_rows: How many rows that source has.
        path: The source, where it is a local file.
        soft: Soft labels, where the source has them.
        origins: Where the source is the output of `launch.py augment`.
        unlabelled: Further texts with no label, which the learner may use.
        sample_weight: How many times each row counts, if not once.
        entities: Each row's, if the schema has entity types. Such rows are no pairs.
    """

    texts: Sequence[Text]
    labels: Int[np.ndarray, " row"] | Int[np.ndarray, "row class"]
    schema: Schema
    positions: Int[np.ndarray, " row"]
    source_rows: int
    path: Path | None = None
    soft: Float[np.ndarray, "row class"] | None = None
    origins: Origins | None = None
    unlabelled: Sequence[Text] = ()
    sample_weight: Float[np.ndarray, " row"] | None = None
    entities: Sequence[Entities] | None = None

    @classmethod
    def of(
        cls,
        texts: Sequence[Text],
        soft: np.ndarray,
        classes: Sequence[str],
        task_name: str = SINGLE_LABEL,
    ) -> Self:
        """Rows that come from no file, with a probability for each class."""
        rows, schema = len(texts), Schema(tuple(classes), len(texts[0]), task_name)
        labels = (soft >= 0.5).astype(np.int8) if schema.multi_label else soft.argmax(axis=1)
        return cls(texts, labels, schema, np.arange(rows), rows, soft=soft)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @property
    def weights(self) -> Float[np.ndarray, " row"]:
        return np.ones(len(self), np.float32) if self.sample_weight is None else self.sample_weight

    def described(self, descriptions: Sequence[str]) -> Self:
        """The same rows, with these descriptions of their classes."""
        schema = dataclasses.replace(self.schema, descriptions=tuple(descriptions))
        return dataclasses.replace(self, schema=schema)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def labelled(self) -> Bool[np.ndarray, " row"]:
        """Whether each row's labels are known. Among several, it may be known that none applies."""
        if self.schema.multi_label:
            return np.any(self.labels[:, :1] != HIDDEN, axis=1)
        return self.labels != HIDDEN

    @property
    def sizes(self) -> Int[np.ndarray, " class"]:
        """The number of rows that have each class."""
        if self.schema.multi_label:
            return np.count_nonzero(self.labels == 1, axis=0)
        return np.bincount(self.labels[self.labelled], minlength=len(self.classes))

    @property
    def strata(self) -> Bool[np.ndarray, "row stratum"]:
        """What each row has of the things to be learnt: its classes, and then its entity types."""
        if self.schema.multi_label:
            classes = self.labels == 1
        else:
            classes = self.labels[:, None] == np.arange(len(self.classes))
        if self.entities is None:
            return classes
        places = {name: place for place, name in enumerate(self.schema.entity_types)}
        types = np.zeros((len(self), len(places)), bool)
        for row, entities in enumerate(self.entities):
            types[row, [places[entity.type] for entity in entities]] = True
        return types if self.classes == NO_CLASSES else np.hstack([classes, types])

    def label_names(self, row: int) -> list[str]:
        own = self.labels[row] == (1 if self.schema.multi_label else np.arange(len(self.classes)))
        return [self.classes[number] for number in np.flatnonzero(own)]

    @property
    def probabilities(self) -> Float[np.ndarray, "row class"]:
        """The probability of each class for each row. With one label, a row's add up to 1."""
        if self.soft is not None:
            return self.soft
        if self.schema.multi_label:
            return (self.labels == 1).astype(np.float32)
        return OneHot(self.labels, len(self.classes))[:]

    @property
    def truth(self) -> np.ndarray:
        """What the task's `metrics` score against."""
        if self.entities is None:
            return self.probabilities
        from .entity_task import Tagged, one_a_row  # Not above, since `list` needs no JAX.

        return one_a_row(map(Tagged, self.entities, self.labels.tolist()))

    @property
    def targets(self) -> np.ndarray:
        """The soft labels if there are any, and otherwise the class numbers, which are smaller."""
        return self.labels if self.soft is None else self.soft

    def select(self, rows: Int[np.ndarray, " chosen"]) -> "Examples":
        return dataclasses.replace(
            self,
            texts=[self.texts[row] for row in rows],
            labels=self.labels[rows],
            positions=self.positions[rows],
            soft=None if self.soft is None else self.soft[rows],
            origins=self.origins and Origins(*(field[rows] for field in self.origins)),
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            entities=None if self.entities is None else [self.entities[row] for row in rows],
        )
