"""A text classifier with scikit-learn's interface."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from jaxtyping import Bool, Float
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import ClassifierTags, Tags, TransformerTags
from sklearn.utils.validation import column_or_1d

from ...augment import registry
from ...augment.registry import AnyMethod
from ...data.examples import HIDDEN, Examples, Text
from ...data.files.arrays import (
    labelled_rows,
    read_weights,
    text_rows,
    true_labels,
    with_class_weights,
    with_label_names,
)
from ...errors import UserError
from ...models.tasks import Logits, widened
from ..defaults import (
    Settings,
    check_label_names,
    resolve,
    student_settings,
    usable_rows,
)
from ..evaluation.coverage import confidence_for
from ..generators.budget import request_budget
from ..learners.saved_model import SavedModel
from ..workdir import migrations
from .estimator_base import Estimator, read_options
from .predictions import Answers
from .suggest import choose_rows

log = logging.getLogger(__name__)


class TextClassifier(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, Estimator):
    """What `launch.py train` trains, as a scikit-learn estimator.

    `X` is a list, an array or a Series of strings; or for pairs, rows of two strings. `y` has
    a label for each row. For several labels a row, it has a list of labels for each, or is an
    indicator matrix, whose columns a DataFrame can name.

    Args:
        model: A pretrained encoder, by hub name or folder. The default is all-mpnet-base-v2, or a
            multilingual encoder for text that is not English.
        learner: "contrastive" (the default), "frozen" or "finetune". For several labels a row,
            "sigmoid" takes the place of the first.
        method: An augmentation from `launch.py list`, several joined by "+", or your own. The
            default is "none", or for several labels a row "concat".
        student: A small encoder, "cnn" or "lstm". The classifier is then distilled into it.
        label_names: A name or description for some labels, where their own says too little. A
            label in it is a class even if no row has it, and for that a list of labels will do.
        class_weights: True or "balanced" lets every class count equally. A mapping from label to
            weight multiplies the `sample_weight` of that label's rows.
        settings: Any other settings of a config, by dotted key: `{"train.steps": 100}`.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        results_: What results.json would hold. A pickle leaves out the parts that quote rows.
    """

    def __init__(
        self,
        model: str | None = None,
        learner: str | None = None,
        method: AnyMethod | None = None,
        *,
        student: str | None = None,
        label_names: Mapping[Any, str] | Sequence[Any] | None = None,
        class_weights: bool | Literal["balanced"] | Mapping[Any, float] | None = False,
        seed: int = 0,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.model, self.learner, self.method = model, learner, method
        self.label_names, self.class_weights = label_names, class_weights
        self.student, self.seed, self.settings = student, seed, settings

    @request_budget()
    def fit(self, X: Any, y: Any = None, unlabelled: Any = None, sample_weight: Any = None) -> Self:
        """A row whose label is None, NaN or empty counts among the `unlabelled` texts.

        An empty list is no such row: it says that none of several labels applies. A row counts as
        many times as its `sample_weight` says. With 0 it is left out. With `label_names`, `y` may
        be left out: the model is then made from those and the texts alone, and is not scored.
        """
        if getattr(y, "shape", ())[1:] == (1,):
            y = column_or_1d(y, warn=True)
        with registry.naming(self.method or "") as method:
            given = self._given(method, has_unlabelled=unlabelled is not None)
            options, names = read_options(given), self._names()
            return self._fit(labelled_rows(X, y, unlabelled, sample_weight, options, names), given)

    def _names(self) -> Mapping[Any, str]:
        names = {} if self.label_names is None else self.label_names
        if isinstance(names, str):
            raise UserError("label_names takes a list of labels, or a mapping to their names.")
        return names if isinstance(names, Mapping) else {label: str(label) for label in names}

    def _fit(self, rows: Examples, given: Settings) -> Self:
        if isinstance(self.class_weights, Mapping):
            rows = with_class_weights(rows, self.class_weights)
        rows = with_label_names(rows, self._names())
        config = resolve(
            rows, student_settings(rows, given, self.student) if self.student else given
        )
        if self._names():
            check_label_names(config, "label_names")
        if rows.unlabelled and not config.data.use_unlabelled:
            log.warning(f"Left out {len(rows.unlabelled)} rows that have no label.")
        return self._train(usable_rows(rows, config.data), config)

    def predict_proba(self, X: Any) -> Float[np.ndarray, "row class"]:
        """A text that is blank gets the same probability for every class; among several, 0."""
        return self._model.schema.task.probabilities(self._logits(X))

    def predict(self, X: Any) -> Any:
        """An array of labels. For several a row, lists of them or a matrix, as `y` had them."""
        schema = self._model.schema
        guesses = schema.task.decide(self._logits(X))
        if not schema.multi_label:
            return self.classes_[guesses]
        if schema.label_form and schema.label_form.marks:
            return guesses.astype(int)
        return [self.classes_[own].tolist() for own in guesses]

    def scope_score(self, X: Any) -> Float[np.ndarray, " row"]:
        """From 0 to 1. Below a half, a text seems to belong to no class. A blank one gets 0."""
        return self._scope(X)[0]

    def in_scope(self, X: Any) -> Bool[np.ndarray, " row"]:
        """Whether each text seems to belong to a class, as about 95% of those that do will."""
        return self._scope(X)[1]

    def suggest(self, X: Any, n: int = 50) -> list[int]:
        """The places in `X` of up to `n` texts that are most worth labelling.

        They are varied and in scope, and none of them was trained on.
        """
        if n < 1 or not (rows := self._rows(X)):
            raise UserError("suggest takes some texts, and an n of 1 or more.")
        return choose_rows(self._saved, rows, n, labelled=np.zeros(len(rows), bool))[0]

    def min_confidence(self, precision: float) -> float:
        """The confidence from which held-out rows in scope were right with this `precision`."""
        return confidence_for(self._saved.coverage, precision)

    @property
    def thresholds_(self) -> Float[np.ndarray, " class"]:
        """For several labels a row, the probability from which each of `classes_` is predicted."""
        if not (schema := self._model.schema).multi_label:
            raise AttributeError("Only a model of several labels a row has thresholds.")
        return np.array(schema.thresholds or [0.5] * len(schema.classes))

    def transform(self, X: Any) -> Float[np.ndarray, "row hidden"]:
        """The vectors that the classifier's last layer reads."""
        if rows := self._rows(X):
            return self._model.vectors(rows)
        return np.zeros((0, self._n_features_out), np.float32)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label.

        As in scikit-learn, a row with several labels is right only if all of them are. For their
        F1, use a scorer such as "f1_micro". A run that was trained on a file has "1" for a label,
        and 1 matches it.
        """
        schema, options = self._model.schema, read_options(self.settings or {})
        guesses = schema.task.decide(self._logits(X))
        truth = true_labels(y, schema, options)
        if len(truth) != len(guesses):
            raise UserError(f"There are {len(guesses)} texts, but {len(truth)} labels.")
        if np.all(truth == HIDDEN):
            raise UserError("No row has a label, so there is nothing to score.")
        if schema.multi_label:
            right = np.all(truth == widened(guesses, truth.shape[1]), axis=1)
            known = truth[:, 0] != HIDDEN
        else:
            right, known = truth == guesses, truth != HIDDEN
        return float(np.average(right, weights=known * read_weights(sample_weight, len(truth))))

    def _given(self, method: str, has_unlabelled: bool) -> dict[str, object]:
        """The arguments, as the settings that the flags of `launch.py train` would give."""
        weights = self.class_weights
        if not (isinstance(weights, Mapping) or weights in (True, False, None, "balanced")):
            raise UserError(
                f'class_weights takes True, "balanced" or a mapping from label to weight, not '
                f"{weights!r}."
            )
        given: dict[str, object] = {
            "seed": self.seed,
            "class_weights": bool(weights) and not isinstance(weights, Mapping),
            "validation.report": True,
        }
        chosen = {"model.name": self.model, "learner": self.learner, "augment.method": method}
        given |= {key: value for key, value in chosen.items() if value}
        if self._names():
            given["data.use_label_names"] = True
        if has_unlabelled:
            given["data.use_unlabelled"] = True
        return given | dict(self.settings or {})

    def _open(self, folder: tempfile.TemporaryDirectory[str]) -> SavedModel:
        saved = super()._open(folder)
        if saved.model.schema.entity_types:
            raise UserError("This model marks entities. Open it with textgraft.EntityTagger.load.")
        return saved

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrations.upgraded_estimator(state))

    @property
    def _n_features_out(self) -> int:
        return self._model.vectors([("a",) * self._model.schema.texts]).shape[1]

    def _rows(self, X: Any) -> list[Text]:
        schema = self._model.schema
        if schema.columns and {*schema.columns.texts} <= {*getattr(X, "columns", ())}:
            X = X[list(schema.columns.texts)]
        if (rows := text_rows(X)) and len(rows[0]) != schema.texts:
            raise UserError(f"This model reads {schema.texts} text(s) a row, not {len(rows[0])}.")
        return rows

    def _logits(self, X: Any) -> Logits:
        if not (rows := self._rows(X)):
            return np.zeros((0, len(self.classes_)))
        logits = self._model.logits(rows).astype(float)
        neutral = -np.inf if self._model.schema.multi_label else 0
        logits[[not "".join(row).strip() for row in rows]] = neutral
        return logits

    def _scope(self, X: Any) -> tuple[Float[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
        if self._saved.scope is None:
            raise UserError(
                "This model cannot tell which texts are out of scope. That takes an encoder of "
                "single texts with one label each, which this release has trained on two or more "
                "rows of a class."
            )
        if not (rows := self._rows(X)):
            return np.zeros(0), np.zeros(0, bool)
        found = Answers.of(self._saved, rows)
        assert found.scope_scores is not None
        has_text = np.array([bool(text.strip()) for (text,) in rows])
        return found.scope_scores * has_text, found.in_scope & has_text

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags = ClassifierTags(multi_label=True)
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags
