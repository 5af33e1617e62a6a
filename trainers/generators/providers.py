"""Finds the provider of whatever a config's methods need."""

from collections.abc import Sequence
from typing import Any

from ... import data
from ...augment import registry
from ...augment.generative.base import GenerativeMethod
from ...augment.registry import MethodCall, Part
from ...augment.rules import Marks, needs_entities
from ...augment.table import BLEND, CHAT, POOL, TEACHER, Need
from ...configs.schema import BERT_BASE, Config, GeneratorConfig
from ...data.examples import Text
from ...errors import UserError
from ...models.encoders.families import FAMILIES
from ...models.hf.hub import read_config
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from .endpoint import Endpoint
from .label_tokens import EndpointCompleter
from .lstm import LstmProvider
from .masked_lm import MaskedLMProvider, default_masked_lm
from .mentions import BlendProvider, NeighbourProvider, PoolProvider
from .provider import Provider, SynonymProvider
from .seq2seq import Seq2SeqProvider

_PRETRAINED: dict[str, tuple[Sequence[str], str | None]] = {
    "masked": (list(FAMILIES), None),
    "neighbours": (list(FAMILIES), None),
    "blend": (list(FAMILIES), None),
    "causal": (["gpt2"], "openai-community/gpt2"),
    "denoising": (["bart"], "facebook/bart-base"),
    "translating": (["t5", "marian"], "google/flan-t5-base"),
}
"""For each kind of need, the types of model that meet it, and the default."""

_ASK_AN_ENDPOINT = {Need("causal"), CHAT}


class EndpointProvider(Provider):
    """A chat API, in the place of a `Seq2SeqProvider`."""

    checkpoints: Sequence[str] = ()

    def __init__(self, need: Need, config: GeneratorConfig, seed: int) -> None:
        super().__init__(need)
        self.endpoint = Endpoint(config, seed)
        self.identity["model"] = [config.endpoint, config.endpoint_model]
        if config.request:
            self.identity["request"] = config.request_parameters

    def model(self, method: GenerativeMethod, name: str, labels: Sequence[str]) -> Any:
        return self.endpoint if self.need == CHAT else EndpointCompleter(self.endpoint, labels)


class Providers:
    """A provider for each need of the config's methods. Their models see no other `rows`."""

    def __init__(
        self, config: Config, rows: data.Examples, seed: int, teacher: Provider | None = None
    ) -> None:
        self.config, self.rows, self.seed = config, rows, seed
        calls = registry.calls(config.augment.method, {})
        for call in calls:
            if call.method.entities is Marks.EDITED and rows.entities is None:
                raise needs_entities(call.name)
        needs = needs_of(calls)
        _check(config.generator, needs)
        self._brought: dict[str, data.Tokenizer | None] = {}
        self._providers = {need: self._find(need, teacher) for need in dict.fromkeys(needs)}

    def __getitem__(self, need: Need) -> Provider:
        return self._providers[need]

    def of(self, calls: Sequence[MethodCall]) -> list[Provider]:
        return [self[need] for need in needs_of(calls)]

    def tokenizer(self, calls: Sequence[MethodCall]) -> data.Tokenizer | None:
        """The first vocabulary that one of these methods has to work in."""
        theirs = map(self._tokenizer, calls)
        return next((tokenizer for tokenizer in theirs if tokenizer is not None), None)

    def parts(
        self, calls: Sequence[MethodCall], tokenizer: data.Tokenizer, texts: Sequence[Text] | None
    ) -> list[Part]:
        """The methods, for batches of `texts`. With None, their models have no weights."""

        def provide(need: Need) -> Any:
            provider = self[need]
            return (
                provider.abstract(tokenizer) if texts is None else provider.load(tokenizer, texts)
            )

        return [call.make(provide) for call in calls]

    def _tokenizer(self, call: MethodCall) -> data.Tokenizer | None:
        if call.method.need:
            return self[call.method.need].tokenizer
        if call.method.is_own and call.name not in self._brought:  # It may bring a model along.
            self._brought[call.name] = call.make(lambda _: None).augmentation.tokenizer
        return self._brought.get(call.name)

    def _find(self, need: Need, teacher: Provider | None) -> Provider:
        config, generator, rows, seed = self.config, self.config.generator, self.rows, self.seed
        if teacher and need == TEACHER:
            return teacher
        if generator.endpoint and need in _ASK_AN_ENDPOINT:
            return EndpointProvider(need, generator, seed)
        if need.kind == "synonyms":
            return SynonymProvider(need, generator.wordnet, config.augment.raw)
        if need.kind == "recurrent":
            return LstmProvider(need, generator, rows, seed)
        if need == POOL:
            return PoolProvider(need, config.augment, rows)
        if need.kind not in _PRETRAINED:
            return Provider(need)
        name = generator.name if _suits(generator.name, [need]) else _PRETRAINED[need.kind][1]
        if need.kind in ("neighbours", "blend"):
            encoder = BERT_BASE if config.model.name in WORD_CLASSIFIERS else config.model.name
            kind = BlendProvider if need == BLEND else NeighbourProvider
            return kind(need, config.augment, rows, name or encoder)
        name = name or default_masked_lm(config.model.name, rows)
        if need.kind == "masked":
            return MaskedLMProvider(need, name, config, rows, seed)
        return Seq2SeqProvider(need, name, generator, rows, seed)


def needs_of(calls: Sequence[MethodCall]) -> list[Need]:
    return [call.method.need for call in calls if call.method.need]


def unused_settings(config: GeneratorConfig, calls: Sequence[MethodCall]) -> list[str]:
    """The fields of `config` that these methods cannot use, where it is meant for others too."""
    needs = needs_of(calls)
    used = {
        ("name",): _suits(config.name, needs),
        ("endpoint", "endpoint_model", "request"): bool(_ASK_AN_ENDPOINT & {*needs}),
        ("text", "pretraining_epochs", "hidden"): any(need.kind == "recurrent" for need in needs),
        ("teacher", "teacher_model", "teacher_learner"): TEACHER in needs,
        ("judge",): any(call.method.adds and not call.method.control for call in calls),
    }
    return [name for names, needed in used.items() if not needed for name in names]


def _model_types(needs: Sequence[Need]) -> list[str]:
    """The types of pretrained model that meet any of these needs."""
    kinds = dict.fromkeys(need.kind for need in needs if need.kind in _PRETRAINED)
    return [name for kind in kinds for name in _PRETRAINED[kind][0]]


def _suits(name: str | None, needs: Sequence[Need]) -> bool:
    return name is not None and read_config(name)["model_type"] in _model_types(needs)


def _check(config: GeneratorConfig, needs: Sequence[Need]) -> None:
    if config.name and (types := _model_types(needs)):
        read_config(config.name, types)
    if config.endpoint and not _ASK_AN_ENDPOINT & {*needs}:
        raise UserError("Only gpt3mix and paraphrase can use generator.endpoint.")
    if not config.endpoint and (CHAT in needs or config.request):
        raise UserError(
            f"{'generator.request' if config.request else 'paraphrase'} needs a chat API. "
            "Set generator.endpoint to its address, such as http://127.0.0.1:8080/v1, and "
            "generator.endpoint_model to the model to ask for."
        )
    if (config.teacher or config.teacher_model) and TEACHER not in needs:
        raise UserError("Only relabel uses a teacher. Add it to the method: treemix+relabel.")
