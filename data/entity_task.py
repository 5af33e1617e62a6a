"""The task of marking entities: from a tagger's logits to its answers and their scores."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import optax
import scipy.special
from jaxtyping import Array, Float, Int

from ..errors import UserError, unknown
from ..models.tasks import Metric, f1
from ..models.viterbi import best_tags
from .entities import Entities, entities_of

ENTITY_METRICS = ("entity_f1", "entity_precision", "entity_recall", "entity_macro_f1")


@dataclasses.dataclass(frozen=True)
class WordLogits:
    """What a tagger gives for one text. Its `logits` are an array with one of these a row.

    Attributes:
        words: Where each word starts and ends in the text.
        tokens: The same for the run of characters between spaces that each word lies in.
        adjacency_penalty: What it costs, in logits, for an entity to begin where another ends.
    """

    words: Int[np.ndarray, "word 2"]
    tokens: Int[np.ndarray, "word 2"]
    tags: Float[np.ndarray, "word tag"]
    intent: Float[np.ndarray, " class"]
    adjacency_penalty: float = 0.0


@dataclasses.dataclass(frozen=True)
class Tagged:
    """A text's entities and the number of its intent, true or predicted.

    Attributes:
        confidences: For each predicted entity, the lowest probability among its words' tags.
    """

    entities: Entities
    intent: int
    confidences: tuple[float, ...] = ()


def one_a_row(items: Iterable[object]) -> np.ndarray:
    """An array of objects, so that rows are selected as those of any other task are."""
    return np.fromiter(items, object)


@dataclasses.dataclass(frozen=True)
class Tagging:
    """Each word has an IOB2 tag, and each row may have an intent.

    Attributes:
        tokenised: The rows came as tokens, so an entity begins and ends only at a space.
    """

    types: tuple[str, ...]
    has_intents: bool
    tokenised: bool = False
    main_metric: str = "entity_f1"

    def loss(
        self, logits: Float[Array, "row class"], labels: Float[Array, "row class"]
    ) -> Float[Array, " row"]:
        """That of the intents. The tags' needs the batch's layout, and so is the tagger's own."""
        return optax.softmax_cross_entropy(logits, labels)

    def probabilities(self, logits: np.ndarray) -> Float[np.ndarray, "row class"]:
        """Those of the intents."""
        return scipy.special.softmax([row.intent for row in logits], axis=1)

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return one_a_row(map(self._decoded, logits))

    def metrics(
        self, logits: np.ndarray, labels: np.ndarray, answers: np.ndarray | None = None
    ) -> dict[str, float]:
        """An entity is right only if its start, end and type are, as in seqeval's strict mode.

        The macro F1 is over the types that the rows have.
        """
        answers = self.decide(logits) if answers is None else answers
        hits, true, predicted = entity_counts(labels, answers, self.types).sum(axis=1)
        found = {
            "entity_f1": f1(hits.sum(), true.sum() + predicted.sum()),
            "entity_precision": hits.sum() / max(predicted.sum(), 1),
            "entity_recall": hits.sum() / max(true.sum(), 1),
            "entity_macro_f1": f1(hits, true + predicted).sum() / max(np.count_nonzero(true), 1),
        }
        pairs = zip(labels, answers, strict=True)
        right = [own.intent == said.intent for own, said in pairs if own.intent >= 0]
        if right and self.has_intents and len(logits[0].intent) > 1:
            found["intent_accuracy"] = np.mean(right)
        return {name: float(score) for name, score in found.items()} | {"rows": len(labels)}

    def scored_by(self, main_metric: str, more: Mapping[str, Metric]) -> "Tagging":
        if more:
            raise UserError(f"{next(iter(more))} scores classes, and these rows have entities.")
        known = [*ENTITY_METRICS, "intent_accuracy"] if self.has_intents else ENTITY_METRICS
        if main_metric not in known:
            raise unknown("metric for entities", main_metric, known)
        return dataclasses.replace(self, main_metric=main_metric)

    def to_json(self, logits: np.ndarray) -> list[Any]:
        return [{key: np.asarray(own).tolist() for key, own in vars(row).items()} for row in logits]

    def from_json(self, rows: list[Any]) -> np.ndarray:
        def read(row: dict[str, Any]) -> WordLogits:
            words, tokens = (np.array(row[key], int).reshape(-1, 2) for key in ("words", "tokens"))
            tags = np.array(row["tags"], np.float32).reshape(len(words), 1 + 2 * len(self.types))
            intent = np.array(row["intent"], np.float32)
            return WordLogits(words, tokens, tags, intent, row["adjacency_penalty"])

        return one_a_row(map(read, rows))

    def _decoded(self, row: WordLogits) -> Tagged:
        words, logits = row.words, row.tags
        if self.tokenised:  # A token has the tag of its first word.
            words, firsts = np.unique(row.tokens, axis=0, return_index=True)
            logits = logits[firsts]
        tags, intent = best_tags(logits, row.adjacency_penalty), int(row.intent.argmax())
        if not tags.any():
            return Tagged((), intent)
        entities = entities_of(tags.tolist(), words.tolist(), self.types)
        chances = scipy.special.softmax(logits, axis=1)[np.arange(len(tags)), tags]
        spans = np.searchsorted(words[:, 0], [entity[:2] for entity in entities])
        return Tagged(entities, intent, tuple(float(chances[a:b].min()) for a, b in spans))


def entity_counts(
    truth: Collection[Tagged], answers: Collection[Tagged], types: Sequence[str]
) -> Int[np.ndarray, "3 row type"]:
    """The entities that were found, the true ones, and the predicted ones."""
    counts = np.zeros((3, len(truth), len(types)), int)
    for row, (own, said) in enumerate(zip(truth, answers, strict=True)):
        for kind, entities in enumerate(
            ({*own.entities} & {*said.entities}, own.entities, said.entities)
        ):
            for name, count in collections.Counter(entity.type for entity in entities).items():
                counts[kind, row, types.index(name)] = count
    return counts
