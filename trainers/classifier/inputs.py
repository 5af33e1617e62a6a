"""From a config's method to what a learner needs: copies, or an augmentation and a loader.

Some methods run offline, before training: the generative ones, those whose model has another
vocabulary than the classifier, those whose copies are judged, and all where the learner takes
only text. Their copies are cached as text, and then stand in for those methods at each step.
"""

import collections
import dataclasses
import functools
import itertools
import logging
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from ... import augment, data, hosts
from ...augment import Augmentation, Batch, registry
from ...augment.batch import TOKEN_FIELDS, select
from ...configs.learners import LEARNERS
from ...configs.schema import BERT_BASE, Config, ModelConfig, for_cache_key
from ...data.parsing import parse_examples
from ...data.parsing.backends import parser_version
from ...data.vocabulary import WordTokenizer
from ...errors import UserError
from ...models.encoders.load import Pretrained
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from ...storage import digest
from ..generators.provider import ModelProvider, Texts
from ..loop.loader import Loader
from ..offline.copy import Copy, Text
from ..offline.edit import has_text
from ..offline.pipeline import Pipeline
from ..runtime.memory import release_memory
from ..weak_supervision.label_names import trusted
from .embedding import Embedder

log = logging.getLogger(__name__)

_NAME_WEIGHT = 3  # In labelled rows.


class Shared:
    """What the many short runs of a comparison share, so that none loads or embeds it again."""

    def __init__(self) -> None:
        self.encoder = functools.cache(Pretrained.encoder)
        self.masked_lm = functools.cache(Pretrained.masked_lm)
        self.embedders: dict[tuple[Pretrained, int], Embedder] = {}


class WeightedRows(NamedTuple):
    texts: Sequence[Text]
    labels: Float[np.ndarray, "row class"]
    weights: Float[np.ndarray, " row"]


class TrainingInputs:
    """Checks the model and the whole chain when it is made. Nothing is fitted until it is needed.

    Args:
        custom: A user's own augmentation, which takes the place of the config's method.
        seed: For generators and offline copies, in the place of the config's.
    """

    def __init__(
        self,
        config: Config,
        rows: data.Examples,
        custom: Augmentation | None = None,
        *,
        seed: int | None = None,
        shared: Shared | None = None,
    ) -> None:
        self.config, self.rows, self.custom, self.shared = config, rows, custom, shared
        self._embedders = shared.embedders if shared else {}
        self.learner = LEARNERS[config.learner_name]
        self.pretrained = pretrained = _checked_model(config.model, rows.classes)
        if custom is not None and config.augment.method != "none":
            raise UserError('A config that is given an augmentation must have the method "none".')
        if custom is not None and self.learner.offline:
            raise UserError(
                f"The {config.learner_name} learner takes methods by name only, and no function."
            )
        if self.learner.embeds and config.augment.gamma < 0:
            raise UserError(
                f"With the {config.learner_name} learner, config.augment.gamma must be at least 0."
            )
        self.calls = registry.calls(config.augment.method, config.augment.options)
        self.needs = [call.method.need for call in self.calls if call.method.need]
        judged, masks = bool(config.generator.judge), any(n.kind == "masked" for n in self.needs)
        self.provider = ModelProvider(
            config.generator,
            rows,
            config.seed if seed is None else seed,
            self.needs,
            pretrained.name if masks and pretrained and pretrained.has_masked_lm else BERT_BASE,
            shared.masked_lm if shared else Pretrained.masked_lm,
        )

        tokenizers = [self.provider.tokenizer(call.method.need) for call in self.calls]
        self._own = self._given_tokenizer([*tokenizers, custom.tokenizer if custom else None])
        early = [
            place + 1
            for place, (call, theirs) in enumerate(zip(self.calls, tokenizers, strict=True))
            if call.method.generative
            or theirs not in (None, self._own)
            or (judged and call.method.adds)
            or (self.learner.offline and call.name != "none")
        ]
        self._offline = self.calls[: max(early, default=0)]
        self.generates = bool(self.needs or self._offline)
        if judged and not self._offline:
            raise UserError(f"{config.augment.method} adds no rows for generator.judge to filter.")
        self.needs_spans = self._check()

    def identity(self) -> dict[str, Any]:
        """What the names in the config stand for."""
        parser, path = self.config.parser, self.rows.path
        return {
            "generators": [self.provider.identity(need) for need in self.needs],
            "ahead": self._pipeline.identity() if self._offline else [],  # The offline stages.
            "custom": self.custom and self.custom.name,
            "parser": parser_version(parser, path) if self.needs_spans else None,
        }

    @functools.cached_property
    def copies(self) -> list[Copy]:
        """The offline copies, rejected ones too: the first of every row, then the second, ..."""
        if not self._offline:
            return []
        made = [c for number in range(self.config.generator.copies) for c in self._copies(number)]
        counts = count_copies(made)
        listed = ", ".join(f"{count} {why}" for why, count in sorted(counts.items()))
        if "kept" not in counts:
            raise UserError(
                f"{self.config.augment.method} made no copy to train on ({listed}). Check that its "
                "model suits the language, and look at `launch.py augment --preview`."
            )
        few = counts["kept"] < len(made) / 2
        log.log(logging.WARNING if few else logging.INFO, f"Of {len(made)} copies: {listed}.")
        del self._pipeline  # Frees its models.
        release_memory()
        return made

    def on(self, rows: data.Examples, config: Config | None = None) -> "TrainingInputs":
        """The inputs for other rows, such as a fold's. No row's frozen vector is made twice."""
        custom = None if config else self.custom
        other = TrainingInputs(config or self.config, rows, custom, shared=self.shared)
        other._embedders = self._embedders
        return other

    def embedder(self) -> Embedder:
        """The model as a frozen sentence encoder."""
        assert self.pretrained
        key = self.pretrained, self.config.model.max_length
        if key not in self._embedders:
            self._embedders[key] = Embedder(*key, remember=True)
        return self._embedders[key]

    @functools.cached_property
    def names(self) -> dict[int, Text]:
        """A row for each class whose name or description agrees with the labelled rows."""
        rows = self.rows
        named = {number: (text,) for number, text in enumerate(rows.descriptions) if text}
        if not named or len(rows.texts[0]) == 2:  # A name is no example of a pair.
            return {}
        vectors = self.embedder()([*named.values(), *rows.texts]).vectors
        names, texts = np.split(vectors, [len(named)])
        kept = trusted(names, np.array(list(named)), texts, rows.labels)
        return dict(itertools.compress(named.items(), kept))

    @property
    def class_weights(self) -> Float[np.ndarray, " class"] | None:
        """scikit-learn's "balanced" weights, if the config asks for them."""
        if not self.config.class_weights:
            return None
        sizes = self.rows.probabilities.sum(axis=0)
        return sizes.sum() / np.count_nonzero(sizes) / np.maximum(sizes, 1)

    def weighted_rows(self, copies: Sequence[Copy], copy_weight: float) -> WeightedRows:
        """What a sentence encoder's learner trains on: the rows, the names, and then `copies`."""
        rows, names = self.rows, np.eye(len(self.rows.classes))[list(self.names)]
        texts = [*rows.texts, *self.names.values(), *(copy.texts for copy in copies)]
        labels = np.array([*rows.probabilities, *names, *(copy.labels for copy in copies)])
        weights = np.array(
            [float(self.config.augment.originals)] * len(rows)
            + [_NAME_WEIGHT] * len(names)
            + [0 if copy.problem else copy_weight for copy in copies]
        )
        balance = 1 if self.class_weights is None else labels @ self.class_weights
        return WeightedRows(texts, labels, weights * balance)

    def prepare(self) -> tuple[Augmentation, Loader]:
        """What a training step needs. This fits, generates, parses and tokenises."""
        config, rows, copies = self.config, self.rows, self.copies
        texts = [*rows.texts, *(copy.texts for copy in copies)]
        labels = np.array([*rows.probabilities, *(copy.labels for copy in copies)])
        tokenizer = self._own or data.word_tokenizer(text for row in texts for text in row)
        augmentation = self._in_step(tokenizer, texts)
        parses = parse_examples(rows, config.parser) if augmentation.needs_spans else None
        limit = config.model.max_length
        corpus = data.encode(texts, labels, tokenizer, parses=parses, max_length=limit)
        warn_of_cuts("training", [row.cut for row in corpus.rows], limit)
        if not augmentation.lengthens:
            corpus = corpus.narrowed()
        if self.shared:  # A power of two, so that other samples of the data share programs.
            width = max(64, 1 << (corpus.width - 1).bit_length())
            corpus = dataclasses.replace(corpus, width=min(width, limit))
        donors = _stand_ins(copies, len(rows)) if copies else self._donors(corpus, augmentation)
        return augmentation, Loader(corpus, config.train.batch_size, config.seed, donors, len(rows))

    def _given_tokenizer(self, theirs: Sequence[data.Tokenizer | None]) -> data.Tokenizer | None:
        """None for a word classifier whose vocabulary is still to be made from its rows."""
        model = self.config.model
        if self.pretrained:
            return self.pretrained.tokenizer
        if model.tokenizer:
            return data.load_tokenizer(model.tokenizer)
        last = next((tokenizer for tokenizer in reversed(theirs) if tokenizer is not None), None)
        return last if isinstance(last, WordTokenizer) or self.custom else None

    def _in_step(self, tokenizer: data.Tokenizer, texts: Texts | None) -> Augmentation:
        if self.custom is not None:
            return self.custom
        parts = self.provider.parts(self.calls[len(self._offline) :], tokenizer, texts)
        if self._offline:
            name = "+".join(call.name for call in self._offline)
            adds = any(call.method.adds for call in self._offline)
            if texts and not adds and self.config.generator.copies == 1:
                log.warning(
                    f"{name} has another vocabulary than the classifier, so one fixed copy takes "
                    "each row's place in every epoch. For more, set --config.generator.copies."
                )
            stand_in = augment.per_row(_take_copy, name=name, lengthens=False)
            parts.insert(0, registry.Part(stand_in, adds))
        return registry.assemble(parts, self.config.augment.originals)

    def _check(self) -> bool:
        """Builds the chain around empty models. Returns whether any of it needs phrases."""
        model, offline = self.config.model.name, "+".join(call.name for call in self._offline)
        size = self.config.generator.batch_size
        if size % hosts.count() and any(need.fitted for need in self.needs):
            raise UserError(
                f"A generator's batch of {size} rows does not divide among {hosts.count()} hosts. "
                f"Make --config.generator.batch_size a multiple of {hosts.count()}."
            )
        text_only = self.learner.offline
        needs_text = f"The {self.config.learner_name} learner learns from new texts"
        if text_only and self._offline and all(call.method.control for call in self._offline):
            raise UserError(f"{needs_text}, and {offline} makes none.")
        for call in (call for call in self._offline if not call.method.generative):
            theirs = self.provider.tokenizer(call.method.need)
            (part,) = self.provider.parts([call], theirs or WordTokenizer.of([]), None)
            if has_text(part.augmentation):
                continue
            if text_only:
                raise UserError(f"{needs_text}, and {call.name} yields none.")
            if theirs in (None, self._own):
                raise UserError(f"{offline} has to run offline, but {call.name} yields no text.")
            raise UserError(
                f"{call.name} mixes the classifier's word vectors by its language model's "
                f"probabilities, so the two must share a vocabulary, and {model} has another. Name "
                "a masked LM that shares it with --config.generator.name; or for cnn and lstm, "
                "give them the LM's with --config.model.tokenizer."
            )
        in_step = self._in_step(self._own or WordTokenizer.of([]), None)
        if offline and in_step.donor_tags:
            raise UserError(
                f"{offline} runs offline, before training, so a method that needs a donor "
                "cannot follow. Put that method first."
            )
        if not self.pretrained and any(in_step.mixes_at):
            raise UserError(f"{model} has no hidden layers to mix rows at. Use embedmix.")
        return (bool(offline) and self._pipeline.needs_spans) or in_step.needs_spans

    def _donors(self, corpus: data.Corpus, augmentation: Augmentation) -> Any:
        if augmentation.donor_tags is None:
            return None
        donors = data.Donors(corpus, augmentation)
        if not donors.any():
            raise UserError(
                f"{augmentation.name} can change no training row: none has a partner. TreeMix "
                "needs rows of 7 or more words at its default ratios, and same_category needs "
                "trees with categories. Try randmix, or a larger "
                "--config.augment.options.max_ratio."
            )
        return donors.draw

    def _copies(self, number: int) -> list[Copy]:
        settings = for_cache_key(self.provider.config) | {"copies": number, "max_requests": 0}
        made_by = [self._offline, settings, self.identity()]
        key = digest([self.provider.rows_digest, made_by, self.provider.seed])
        return self._pipeline.copy_of_each_row(number, key)

    @functools.cached_property
    def _pipeline(self) -> Pipeline:
        from .judge import fit_judge  # Not above, since a judge is trained on inputs of its own.

        return Pipeline(self.provider, self._offline, self.config.parser, fit_judge)


def warn_of_cuts(split: str, cut: Collection[bool], max_length: int) -> None:
    if any(cut):
        log.warning(f"{sum(cut)} of {len(cut)} {split} rows are cut to {max_length} tokens.")


def count_copies(copies: Sequence[Copy]) -> dict[str, int]:
    """How many were kept, and how many were rejected for each reason."""
    return dict(collections.Counter(copy.problem or "kept" for copy in copies))


def _checked_model(model: ModelConfig, classes: Sequence[str]) -> Pretrained | None:
    """None for a classifier that starts from random weights."""
    if model.name in WORD_CLASSIFIERS:
        return None
    pretrained = Pretrained(model.name, model.dropout, model.precision, model.pooling or "own")
    if model.max_length > pretrained.arch.max_length:  # JAX would not raise on such a position.
        raise UserError(
            f"{model.name} reads at most {pretrained.arch.max_length} tokens. "
            f"Lower --config.model.max_length from {model.max_length}."
        )
    labels = pretrained.config.get("id2label", {})
    if model.keep_head and (theirs := [labels[k] for k in sorted(labels, key=int)]) != [*classes]:
        raise UserError(
            f"The head of {model.name} cannot be kept: its labels are {theirs}, and the data's are "
            f"{[*classes]}."
        )
    return pretrained


def _stand_ins(copies: Sequence[Copy], rows: int) -> Any:
    """Makes a donor of each row's copy for the epoch. The corpus has the copies after the rows."""
    usable = np.array([not copy.problem for copy in copies]).reshape(-1, rows)
    table = np.where(usable, rows + np.arange(usable.size).reshape(usable.shape), np.arange(rows))
    return lambda rows, seed, copy: table[copy % len(table), rows]


def _take_copy(key: PRNGKeyArray, row: Batch) -> Batch:
    assert row.donor is not None
    fields = {name: getattr(row.donor, name) for name in (*TOKEN_FIELDS, "labels")}
    return select(row.donor.row != row.row, row.replace(**fields, changed=jnp.array(True)), row)
