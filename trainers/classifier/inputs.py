"""From a config's method to what training needs: a tokenizer, an augmentation and a feed.

Some methods run ahead of training: writers, those whose model has another vocabulary than the
classifier, those whose copies are judged, and all that feed a frozen encoder. Their copies are
written out, tokenised again and cached, and then stand in for those methods at each step.
"""

import collections
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from ... import augment, data, hosts
from ...augment import Augmentation, Batch, registry
from ...augment.batch import TOKEN_FIELDS, select
from ...configs.schema import BERT_BASE, Config
from ...data.parsing import parse_examples
from ...data.parsing.backends import parser_version
from ...data.vocabulary import WordTokenizer
from ...errors import UserError
from ...models import MaskedLM
from ...models.encoders.load import Pretrained
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from ...storage import cache_dir, digest
from ..generators.provider import ModelProvider, Texts
from ..loop.loader import Loader
from ..offline.copy import divide_copies
from ..offline.edit import NoTextError
from ..offline.pipeline import Pipeline
from ..runtime.memory import release_memory
from ..workdir import records

log = logging.getLogger(__name__)


class TrainingInputs:
    """Checks the whole chain when it is made. Fitting waits for `prepare`.

    Args:
        custom: A user's own augmentation, which takes the place of the config's method.
        seed: For generators and what they make ahead, in the place of the config's.
        load: As for `ModelProvider`.
    """

    def __init__(
        self,
        config: Config,
        rows: data.Examples,
        custom: Augmentation | None = None,
        *,
        seed: int | None = None,
        load: Callable[[Pretrained], MaskedLM] = Pretrained.masked_lm,
    ) -> None:
        self.config, self.rows, self.custom = config, rows, custom
        if custom is not None and config.augment.method != "none":
            raise UserError('A config that is given an augmentation must have the method "none".')
        if custom is not None and config.model.frozen:
            raise UserError("A frozen encoder takes methods by name only, not an augmentation.")
        self.calls = registry.calls(config.augment.method, config.augment.options)
        self.needs = [call.method.need for call in self.calls if call.method.need]
        name, judged = config.model.name, bool(config.generator.judge)
        masks = name not in WORD_CLASSIFIERS and any(need.kind == "masked" for need in self.needs)
        masked = name if masks and Pretrained(name).has_masked_lm else BERT_BASE
        seed = config.seed if seed is None else seed
        self.provider = ModelProvider(config.generator, rows, seed, self.needs, masked, load)
        self.copies: dict[str, int] = {}

        tokenizers = [self.provider.tokenizer(call.method.need) for call in self.calls]
        self._own = self._given_tokenizer([*tokenizers, custom.tokenizer if custom else None])
        early = [
            place + 1
            for place, (call, theirs) in enumerate(zip(self.calls, tokenizers, strict=True))
            if call.method.generative
            or theirs not in (None, self._own)
            or (judged and call.method.adds)
            or (config.model.frozen and call.name != "none")
        ]
        self._offline = self.calls[: max(early, default=0)]
        self.generates = bool(self.needs or self._offline)
        if judged and not self._offline:
            raise UserError(f"{config.augment.method} adds no rows for generator.judge to filter.")
        self.needs_spans = self._check()

    def identity(self) -> dict[str, Any]:
        """What the names in the config stand for."""
        return {
            "generators": [self.provider.identity(need) for need in self.needs],
            "ahead": self._pipeline.identity() if self._offline else [],
            "custom": self.custom and self.custom.name,
            "parser": parser_version(self.config.parser, self.rows.path)
            if self.needs_spans
            else None,
        }

    def with_copies(self) -> tuple[list[tuple[str, ...]], np.ndarray, list[str | None]]:
        """The texts and labels of the rows, then of the copies made ahead; and their faults."""
        config, rows = self.config, self.rows
        texts, labels = list(rows.texts), rows.probabilities
        faults: list[str | None] = []
        for number in range(config.generator.copies if self._offline else 0):
            copies = self._copies(number)
            texts += map(tuple, copies["texts"])
            labels = np.concatenate([labels, np.array(copies["labels"], np.float32)])
            faults += copies["faults"]
        if faults:
            self.copies = dict(collections.Counter(fault or "kept" for fault in faults))
            counts = ", ".join(f"{count} {why}" for why, count in sorted(self.copies.items()))
            if "kept" not in self.copies:
                raise UserError(
                    f"{config.augment.method} made no copy to train on ({counts}). Check that its "
                    "model suits the language, and look at `launch.py augment --preview`."
                )
            few = self.copies["kept"] < len(faults) / 2
            log.log(logging.WARNING if few else logging.INFO, f"Of {len(faults)} copies: {counts}.")
        vars(self).pop("_pipeline", None)  # Frees its models.
        release_memory()
        return texts, labels, faults

    def prepare(self) -> tuple[Augmentation, Loader]:
        """Fits, generates, parses and tokenises."""
        config, rows = self.config, self.rows
        texts, labels, faults = self.with_copies()
        tokenizer = self._own or data.word_tokenizer(text for row in texts for text in row)
        augmentation = self._in_step(tokenizer, texts)
        parses = parse_examples(rows, config.parser) if augmentation.needs_spans else None
        corpus = encode(config, "training", texts, labels, tokenizer, parses)
        if not augmentation.lengthens:
            corpus = corpus.narrowed()
        donors = (
            _stand_ins(faults, len(rows)) if self._offline else self._donors(corpus, augmentation)
        )
        return augmentation, Loader(corpus, config.train.batch_size, config.seed, donors, len(rows))

    def _given_tokenizer(self, theirs: Sequence[data.Tokenizer | None]) -> data.Tokenizer | None:
        """None for a word classifier whose vocabulary is still to be made from its rows."""
        model = self.config.model
        if model.name not in WORD_CLASSIFIERS:
            return Pretrained(model.name).tokenizer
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
        frozen = self.config.model.frozen
        if frozen and self._offline and all(call.method.control for call in self._offline):
            raise UserError(f"A frozen encoder learns from new texts, and {offline} makes none.")
        for call in self._offline:
            theirs = self.provider.tokenizer(call.method.need)
            if theirs is not None and theirs != self._own and not frozen:
                (part,) = self.provider.parts([call], theirs, None)
                if not part.augmentation.yields_text:
                    raise UserError(
                        f"{call.name} mixes the classifier's word vectors by its language model's "
                        f"probabilities, so the two must share a vocabulary, and {model} has "
                        "another. Name a masked LM that shares it with --config.generator.name; "
                        "or for cnn and lstm, give them the LM's with --config.model.tokenizer."
                    )
        in_step = self._in_step(self._own or WordTokenizer.of([]), None)
        if offline and in_step.donor_tags:
            raise UserError(
                f"{offline} runs ahead of training, so a method that needs a donor cannot follow. "
                "Put that method first."
            )
        if model in WORD_CLASSIFIERS and any(in_step.mixes_at):
            raise UserError(f"{model} has no hidden layers to mix rows at. Use embedmix.")
        try:
            return (bool(offline) and self._pipeline.needs_spans) or in_step.needs_spans
        except NoTextError as error:
            if frozen:
                raise UserError(
                    f"A frozen encoder learns from new texts, and {error.method} yields none."
                ) from None
            raise UserError(
                f"{offline} has to run ahead of training, but {error.method} yields no text."
            ) from None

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

    def _copies(self, number: int) -> dict[str, Any]:
        """One copy of every row, from the cache if it has been made before."""
        settings = dataclasses.asdict(self.provider.config) | {
            "copies": number,
            "max_requests": 0,
        }
        made_by = [self._offline, settings, self.identity()]
        key = digest([self.provider.rows_digest, made_by, self.provider.seed])
        path = cache_dir("copies") / f"v{records.FORMAT}-{key}.json"
        try:
            if stored := records.read_json(path):
                return stored
        except UserError:
            log.warning(f"{path} is damaged, and will be made again.")
        rows, title = np.arange(len(self.rows)), f"Making copy {number + 1} of each row"
        if hosts.count() > 1:
            self._pipeline.load()
        copies = divide_copies(self._pipeline, rows, np.full_like(rows, number), title)
        faults = list(map(self._pipeline.fault, copies))
        texts = [
            source if fault else copy.texts
            for source, copy, fault in zip(self.rows.texts, copies, faults, strict=True)
        ]
        labels = [copy.labels.tolist() for copy in copies]
        return records.write_json(path, {"texts": texts, "labels": labels, "faults": faults})

    @functools.cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.provider, self._offline, self.config.parser)


def encode(
    config: Config,
    name: str,
    texts: Sequence[tuple[str, ...]],
    labels: np.ndarray,
    tokenizer: data.Tokenizer,
    parses: Iterable[tuple[data.Parse, ...]] | None = None,
) -> data.Corpus:
    """Rows as the classifier reads them. Those that are cut to fit are counted."""
    corpus = data.encode(
        texts, labels, tokenizer, parses=parses, max_length=config.model.max_length
    )
    if cut := sum(row.cut for row in corpus.rows):
        log.warning(f"{cut} of {len(corpus)} {name} rows are cut to {corpus.width} tokens.")
    return corpus


def _stand_ins(faults: Sequence[str | None], rows: int) -> Any:
    """Makes a donor of each row's copy for the epoch. The corpus has the copies after the rows."""
    usable = np.array([fault is None for fault in faults]).reshape(-1, rows)
    table = np.where(usable, rows + np.arange(usable.size).reshape(usable.shape), np.arange(rows))
    return lambda rows, seed, copy: table[copy % len(table), rows]


def _take_copy(key: PRNGKeyArray, row: Batch) -> Batch:
    assert row.donor is not None
    fields = {name: getattr(row.donor, name) for name in (*TOKEN_FIELDS, "labels")}
    return select(row.donor.row != row.row, row.replace(**fields, changed=jnp.array(True)), row)
