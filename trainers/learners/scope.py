"""Tells the texts that belong to one of a model's classes from those that belong to none.

A softmax only compares the classes with each other, so it can be sure of any text. Here each class
is compared with everything else, by one-vs-rest regressions (Shu et al. 2017) whose negatives
include outliers. The cosine to the class's mean is added, since it alone keeps falling as a text
moves far away. Both are linear in the unit vector that the model's last layer reads, so they are
one more layer on it, and hold no single row's vector.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import scipy.special
from jaxtyping import Bool, Float, Int
from sklearn.preprocessing import normalize

from ... import data
from ...configs.schema import Config, ValidationConfig
from ...data import sampling
from ...data.examples import Schema, Text
from ...data.files.label_cells import label_key
from ...data.files.provenance import originals
from ...errors import UserError, filtered, unknown
from ...models.hf.weights import read_tensors, write_tensors
from ...models.tasks import Logits
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from . import base
from .logistic import Regression, regress
from .outliers import synthetic_outliers
from .zero_shot import named_only, with_guessed_rows, with_rows

Vectors = Float[np.ndarray, "row hidden"]
Margins = Float[np.ndarray, " row"]

_C = 30.0
_COSINE_WEIGHT = 8.0
_MOST_ROWS, _FEWEST_OF_A_CLASS = 2000, 10
_GUESSED_SHARE, _GUESSED_ROWS = 0.8, 20
_FILE = "scope.safetensors"


@runtime_checkable
class Pooling(Protocol):
    """A model whose logits are a linear layer, its `head`, on one vector for each row."""

    @property
    def head(self) -> Regression: ...

    @property
    def tokenizer(self) -> data.Tokenizer: ...

    def vectors(self, rows: Sequence[Text]) -> Vectors: ...

    def through(self, layer: Callable[[Vectors], Logits], rows: Sequence[Text]) -> Logits:
        """What `layer` makes of the rows' vectors, in bounded memory."""


@dataclasses.dataclass(frozen=True)
class Scope:
    """A text's margin is the largest output of `layer`. From `threshold` up, it is in scope.

    Attributes:
        other: The class whose rows are examples of what is out of scope, if there is one.
    """

    layer: Regression
    other: int | None
    threshold: float = 0.0

    def margins(self, vectors: Vectors) -> Margins:
        return self.layer(normalize(vectors)).max(axis=1)

    def read(self, model: object, rows: Sequence[Text]) -> tuple[Logits, Margins]:
        """The model's logits and the rows' margins, from one pass of its encoder."""
        assert isinstance(model, Pooling)
        head = model.head
        both = model.through(lambda own: np.column_stack([head(own), self.margins(own)]), rows)
        return both[:, :-1], both[:, -1]

    def scores(self, margins: Margins) -> Float[np.ndarray, " row"]:
        """From 0 to 1, with the threshold at a half."""
        return scipy.special.expit(margins - self.threshold)

    def contains(self, margins: Margins, logits: Logits) -> Bool[np.ndarray, " row"]:
        return (margins >= self.threshold) & (logits.argmax(axis=1) != self.other)

    def save(self, folder: Path) -> dict[str, Any]:
        write_tensors(folder / _FILE, self.layer._asdict())
        return {"threshold": self.threshold, "other": self.other}

    @classmethod
    def load(cls, folder: Path, record: Mapping[str, Any]) -> Self:
        layer = Regression(*read_tensors(folder / _FILE, Regression._fields))
        return cls(layer, record["other"], record["threshold"])


def find_scope(model: object, rows: data.Examples, config: Config) -> Scope | None:
    """None unless the config asks for a report, and allows a scope. It has no threshold yet."""
    if not (config.validation.report and _allows_scope(config, rows.schema)):
        return None
    if not isinstance(model, Pooling):
        return None
    other = _other_class(config, rows.schema)
    rows = scope_rows(model, rows, other)
    if np.all(rows.labels == other):
        return None
    outliers = synthetic_outliers(rows.texts, model.tokenizer)
    vectors = np.split(vectors_of(model, [*rows.texts, *outliers]), [len(rows)])
    return Scope(scope_layer(vectors[0], rows.labels, vectors[1], other), other)


def check_other_class(config: Config, schema: Schema) -> None:
    """Raises if the user has named a class of texts out of scope, and that cannot be followed."""
    if (name := config.validation.other) in ("", ValidationConfig.other):
        return
    if not _allows_scope(config, schema):
        raise UserError(
            f"The class {name!r} cannot stand for texts out of scope. Only an encoder of single "
            "texts, with one label each and no entities, tells those apart."
        )
    if _other_class(config, schema) is None:
        raise unknown("class of texts out of scope", name, schema.classes)


def scope_rows(model: Pooling, rows: data.Examples, other: int | None) -> data.Examples:
    """Those that a scope is fitted on. More would cost time, and gain little.

    A class that has only a name gets the unlabelled rows that the model gives it, or else the name.
    """
    rows = originals(rows) or rows
    if (named := [own for own in named_only(rows) if own != other]) and rows.unlabelled:
        logits = model.head(vectors_of(model, rows.unlabelled[:_MOST_ROWS]))
        rows = with_guessed_rows(rows, named, logits, _GUESSED_SHARE, _GUESSED_ROWS)
    if named := [own for own in named_only(rows) if own != other]:
        rows = with_rows(rows, [(rows.schema.descriptions[own],) for own in named], np.array(named))
    most = max(_FEWEST_OF_A_CLASS, _MOST_ROWS // len(rows.classes))
    return rows.select(np.flatnonzero(sampling.class_ranks(rows, np.random.default_rng(0)) < most))


def vectors_of(model: Pooling, rows: Sequence[Text]) -> Vectors:
    """Without a warning of rows that are cut, since training has counted those."""
    with filtered(base.log, lambda _: False):
        return model.vectors(rows)


def scope_layer(
    vectors: Vectors, labels: Int[np.ndarray, " row"], outliers: Vectors, other: int | None
) -> Regression:
    """An output for each class that has rows, but for `other`."""
    vectors, outliers = normalize(vectors), normalize(outliers)
    classes, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    members = (labels[:, None] == classes[classes != other]).astype(float)
    # Encoders differ widely in how far their vectors spread, and the margins must not.
    variance = max(float(vectors.var(axis=0).sum()), 1e-6)
    # Unless all classes weigh alike, the rows of a rare one would more often be out of scope.
    weights = sizes.mean() / sizes[places]
    kernel, bias = regress(
        np.vstack([vectors, outliers]),
        np.pad(members, ((0, len(outliers)), (0, 0))),
        np.append(weights, np.ones(len(outliers))),
        _C / variance,
        multi_label=True,
    )
    scale, means = _COSINE_WEIGHT / variance, normalize(members.T @ vectors)
    return Regression(np.ascontiguousarray(kernel + scale * means.T, np.float32), bias - scale)


def _allows_scope(config: Config, schema: Schema) -> bool:
    """With several labels or entities, finding none is an answer already. A pair's class is about
    how its texts relate, whatever their topic, and cnn and lstm know no words but the rows'.
    """
    plain = schema.texts == 1 and not (schema.multi_label or schema.entity_types)
    return plain and config.model.name not in WORD_CLASSIFIERS


def _other_class(config: Config, schema: Schema) -> int | None:
    keys, other = [label_key(name) for name in schema.classes], label_key(config.validation.other)
    return keys.index(other) if other in keys else None
