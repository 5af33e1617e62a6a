"""Decides where each of a config's methods runs, and checks that they can work together.

Some methods run offline, before training: those that work on strings, those whose model has another
vocabulary than the classifier, those whose copies are judged, and all where the learner takes
only text. Their copies are cached as text, and then stand in for those methods at each step.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from .. import augment, data, hosts
from ..augment import Augmentation, registry
from ..augment.batch import TOKEN_FIELDS, Batch, select
from ..augment.registry import MethodCall
from ..augment.table import Kind
from ..configs.learners import CONTRASTIVE, FINETUNE, LEARNERS
from ..configs.schema import Config
from ..data.examples import Text
from ..data.parsing.backends import parser_version
from ..data.vocabulary import WordTokenizer
from ..errors import UserError
from ..models.word_level.classifiers import WORD_CLASSIFIERS
from .generators.providers import Providers, needs_of
from .learners.base import pretrained_encoder, rows_in_an_epoch
from .learners.suitability import check_learner
from .loop.hooks import Hooks
from .offline.edit import has_text
from .offline.pipeline import Pipeline, refuse_leading_relabel
from .schedules import with_schedules
from .teachers import TeacherProvider
from .workdir.code_digest import code_digest, forget_stale_traces


class Chain:
    """Checks the whole chain when it is made, with models that have no weights.

    Attributes:
        task: That of the rows, with the metrics that the config and the `hooks` ask for.
        providers: Their rows include any unlabelled ones that fine-tuning is to train on.
        self_labelled: Whether the classifier has to label those itself, as it trains.
        tokenizer: The classifier's. None if its vocabulary is still to be made from its rows.
        offline: The methods that run before training.
        online: Those that follow in each step.
        stabilises: Whether the copies are for stability training, and not training rows.
        identity: What the names in the config stand for.
    """

    def __init__(
        self,
        config: Config,
        rows: data.Examples,
        seed: int,
        teacher: TeacherProvider | None,
        judge: TeacherProvider | None,
        hooks: Hooks,
    ) -> None:
        self.config, self.teacher, self.judge, self.hooks = config, teacher, judge, hooks
        self.task = hooks.task(rows.schema, config.validation.metric)
        self.calls = calls = registry.calls(config.augment.method, config.augment.options)
        check_learner(config, rows, has_teacher=teacher is not None)
        registry.check_task(calls, rows.schema.task_name, rows.entities is not None)
        self._text_only = LEARNERS[config.learner].offline
        self._steps = config.train.updates(rows_in_an_epoch(config, rows))
        forget_stale_traces([call.method.function for call in calls if call.method.is_own])
        pooled = bool(rows.unlabelled) and not self._text_only
        self.providers = Providers(
            config, _with_unlabelled(rows) if pooled else rows, seed, teacher
        )
        self.self_labelled = pooled and not teacher
        if pooled and calls[0].method.relabels:  # It has only the unlabelled rows to label.
            calls = calls[1:]
        else:
            refuse_leading_relabel(calls)
        self.tokenizer = self._classifiers_tokenizer(calls)
        early = [place + 1 for place, call in enumerate(calls) if self._must_run_offline(call)]
        cut = max(early, default=0)
        if rows.schema.multi_label and any(call.method.soft for call in calls[:cut]):
            # A graft's copies have no labels to be stored with until its teacher has read them.
            cut = max([cut, *(place + 1 for place, c in enumerate(calls) if c.replaces_labels)])
        self.offline, self.online = calls[:cut], calls[cut:]
        self.stabilises = (
            config.learner == CONTRASTIVE
            and config.augment.stability
            and (config.augment.originals and config.augment.gamma == 1)  # Else they are weighed.
            and all(call.method.kind is Kind.NOISE for call in calls)
            and rows.schema.texts == 1
            and judge is None
        )

        self._check_settings()
        self._check_offline_methods()
        in_step = self._checked_step()
        pipeline = self.pipeline(self.providers) if self.offline else None
        self.needs_spans = in_step.needs_spans or bool(pipeline and pipeline.needs_spans)
        if self.needs_spans and pooled and config.parser.backend == "trees":
            raise UserError("Unlabelled rows have no trees in a file. Use another parser.")
        path = self.providers.rows.path
        self.identity = {
            "generators": [provider.identity for provider in self.providers.of(self.calls)],
            "generated": [stage.identity for stage in pipeline.generative] if pipeline else [],
            "judge": judge.identity if judge else None,
            "own": {call.name: self._digest(call) for call in self.calls if call.method.is_own},
            "parser": parser_version(config.parser, path) if self.needs_spans else None,
        }

    def pipeline(self, providers: Providers) -> Pipeline:
        return Pipeline(providers, self.offline, self.teacher, self.judge)

    def in_step(
        self, providers: Providers, tokenizer: data.Tokenizer, texts: Sequence[Text] | None
    ) -> Augmentation:
        """What each step applies to a batch of `texts`. With None, its models have no weights."""
        online = with_schedules(self.config, self.online, self._steps)
        parts = providers.parts(online, tokenizer, texts)
        if self.offline:
            stand_in = augment.per_row(_take_copy, name=_named(self.offline), lengthens=False)
            adds = any(call.method.adds for call in self.offline)
            parts.insert(0, registry.Part(stand_in, adds))
        return registry.assemble(parts, self.config.augment.originals)

    def _digest(self, call: MethodCall) -> str:
        """Of a user's function, and of what it returns, which a file that it reads may shape."""
        theirs = self.providers.tokenizer([call]) or self.tokenizer or WordTokenizer.of([])
        return code_digest([call.method.function, self.providers.parts([call], theirs, None)])

    def _classifiers_tokenizer(self, calls: Sequence[MethodCall]) -> data.Tokenizer | None:
        """cnn and lstm take the words of their last language model, or those of a user's method."""
        model = self.config.model
        if model.name not in WORD_CLASSIFIERS:
            return pretrained_encoder(model).tokenizer
        if model.tokenizer:
            return data.load_tokenizer(model.tokenizer)
        if theirs := self.providers.tokenizer([call for call in calls if call.method.is_own]):
            return theirs
        last = self.providers.tokenizer(calls[::-1])
        return last if isinstance(last, WordTokenizer) else None

    def _must_run_offline(self, call: MethodCall) -> bool:
        method, own = call.method, self.tokenizer
        if self._text_only:
            return call.name != "none"
        shares_tokens = own and self.teacher and self.teacher.reads == own
        return (
            method.on_text
            or (self.config.augment.offline and not method.control)
            or (method.relabels and not shares_tokens)
            or self.providers.tokenizer([call]) not in (None, own)
            or (self.judge is not None and method.adds)
        )

    def _check_settings(self) -> None:
        config, size = self.config, self.config.generator.batch_size
        if self.hooks.optimiser and not LEARNERS[config.learner].updates:
            raise UserError(
                f"The {config.learner} learner makes no updates, so it takes no optimiser."
            )
        if LEARNERS[config.learner].embeds and self.offline and config.augment.gamma < 0:
            raise UserError(
                f"With the {config.learner} learner, config.augment.gamma must be at least 0."
            )
        if size % hosts.count() and any(need.fitted for need in needs_of(self.calls)):
            raise UserError(
                f"A generator's batch of {size} rows does not divide among {hosts.count()} hosts. "
                f"Make --config.generator.batch_size a multiple of {hosts.count()}."
            )
        if self.judge and not self.offline:
            raise UserError(f"{config.augment.method} adds no rows for generator.judge to filter.")
        need_labels = [call.name for call in self.calls if call.method.reads_label]
        need_labels += [call.name for call in self.offline if call.method.soft]
        need_labels += ["generator.judge"] if self.judge else []
        if self.self_labelled and need_labels:
            raise UserError(
                f"{need_labels[0]} needs a label for each unlabelled row before training begins. "
                f"Have a teacher label them, with the method {config.augment.method}+relabel."
            )

    def _check_offline_methods(self) -> None:
        names = _named(self.offline)
        needs_text = f"The {self.config.learner} learner learns from new texts"
        if self._text_only and self.offline and not edits_text(self.offline):
            raise UserError(f"{needs_text}, and {names} makes none.")
        for call in (call for call in self.offline if not call.method.on_text):
            theirs = self.providers.tokenizer([call])
            (part,) = self.providers.parts([call], theirs or WordTokenizer.of([]), None)
            if has_text(part.augmentation):
                continue
            if self._text_only:
                raise UserError(f"{needs_text}, and {call.name} yields none.")
            if theirs in (None, self.tokenizer):
                raise UserError(f"{names} has to run offline, but {call.name} yields no text.")
            raise UserError(
                f"{call.name} mixes the classifier's word vectors by its language model's "
                f"probabilities, so the two must share a vocabulary, and {self.config.model.name} "
                "has another. Name a masked LM that shares it with --config.generator.name; or for "
                "cnn and lstm, give them the LM's with --config.model.tokenizer."
            )

    def _checked_step(self) -> Augmentation:
        in_step = self.in_step(self.providers, self.tokenizer or WordTokenizer.of([]), None)
        if self.offline and in_step.donor_tags:
            raise UserError(
                f"{_named(self.offline)} runs offline, before training, so a method that needs a "
                "donor cannot follow. Put that method first."
            )
        if (model := self.config.model.name) in WORD_CLASSIFIERS and any(in_step.mixes_at):
            raise UserError(f"{model} has no hidden layers to mix rows at. Use embedmix.")
        if self.config.learner != FINETUNE and (in_step.needs_saliency or not in_step.yields_text):
            raise UserError(
                f"{in_step.name} reaches into a classifier's layers, and the {self.config.learner} "
                "learner gives it only tokens. For a classifier, use --learner finetune."
            )
        return in_step


def edits_text(calls: Sequence[MethodCall]) -> bool:
    return not all(call.method.control or call.method.relabels for call in calls)


def _named(calls: Sequence[MethodCall]) -> str:
    return "+".join(call.name for call in calls)


def _with_unlabelled(rows: data.Examples) -> data.Examples:
    """The labelled rows and then the unlabelled ones, in which every class is equally likely."""
    unknown = np.full((len(rows.unlabelled), len(rows.classes)), 1 / len(rows.classes), np.float32)
    labels = np.vstack([rows.probabilities, unknown])
    texts = [*rows.texts, *rows.unlabelled]
    return data.Examples.of(texts, labels, rows.classes, rows.schema.task_name)


def _take_copy(key: PRNGKeyArray, row: Batch) -> Batch:
    assert row.donor is not None
    fields = {name: getattr(row.donor, name) for name in (*TOKEN_FIELDS, "labels")}
    return select(row.donor.row != row.row, row.replace(**fields, changed=jnp.array(True)), row)
