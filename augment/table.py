"""The table of methods, by the names that configs and flags use.

It imports no JAX until a method is made, so that `launch.py list` answers at once.
"""

import dataclasses
import enum
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from .. import augment
from .rules import Labels, Marks

if TYPE_CHECKING:
    from ..models.encoders.conditional import Conditioning


class Need(NamedTuple):
    """What a method is given. For a language model, `label` is how it reads the label."""

    kind: Literal[
        "masked",
        "recurrent",
        "synonyms",
        "tokenizer",
        "teacher",
        "causal",
        "denoising",
        "translating",
        "chat",
        "mentions",
        "neighbours",
        "blend",
    ]
    label: "Conditioning | None" = None

    @property
    def fitted(self) -> bool:
        return self.kind == "recurrent" or self.label is not None


TEACHER, CHAT, POOL, BLEND = Need("teacher"), Need("chat"), Need("mentions"), Need("blend")


class Kind(enum.Enum):
    """What a method does, which decides where it can run."""

    CONTROL = "leaves every text of a batch as it is"
    EDIT = "edits the tokens of a batch, or their vectors"
    RELABEL = "has a teacher label the rows of a batch"
    NOISE = "edits strings on the host, with no model"
    GENERATE = "has a model write strings on the host"


@dataclasses.dataclass(frozen=True)
class Method:
    """A row of the table.

    Attributes:
        labels: Its rule where a row has several labels.
        entities: Its rule where the rows mark entities.
        factory: Its path below `textgraft.augment`. For a method of batches, it is a function that
            takes what it needs and then its options. For one of strings, it is a class of options.
            For a user's own method, it is that function itself.
        need: The model, tokenizer or synonyms that it is given.
        adds: Its rows go beside the originals, rather than in their place.
        soft: It gives rows soft labels.
    """

    kind: Kind
    labels: Labels
    entities: Marks
    factory: str | Callable[..., Any]
    description: str
    need: Need | None = None
    adds: bool = True
    soft: bool = False

    @property
    def on_text(self) -> bool:
        """Whether it works on strings on the host, instead of editing a batch."""
        return self.kind in (Kind.NOISE, Kind.GENERATE)

    @property
    def generative(self) -> bool:
        return self.kind is Kind.GENERATE

    @property
    def relabels(self) -> bool:
        return self.kind is Kind.RELABEL

    @property
    def control(self) -> bool:
        return self.kind is Kind.CONTROL

    @property
    def reads_label(self) -> bool:
        """Whether its model is told a row's label."""
        if self.need is not None and self.need.label is not None:
            return True
        return getattr(self.function, "reads_label", False)

    @property
    def has_pool(self) -> bool:
        """Whether it draws on the mentions of all rows."""
        return self.need in (POOL, BLEND)

    @property
    def is_own(self) -> bool:
        return callable(self.factory)

    @property
    def function(self) -> Callable[..., Any]:
        if callable(self.factory):
            return self.factory
        module, _, name = f"{augment.__name__}.{self.factory}".rpartition(".")
        return getattr(importlib.import_module(module), name)


SYNONYMS, TOKENIZER, _BART = Need("synonyms"), Need("tokenizer"), Need("denoising", "prepend")

METHODS = {
    "none": Method(Kind.CONTROL, Labels.KEPT, Marks.KEPT, "chain", "no augmentation", adds=False),
    "duplicate": Method(
        Kind.CONTROL,
        Labels.KEPT,
        Marks.KEPT,
        "duplicate",
        "a control: the originals again, as the synthetic rows",
    ),
    "label_smoothing": Method(
        Kind.CONTROL,
        Labels.SMOOTHED,
        Marks.KEPT,
        "label_smoothing",
        "a control: the same texts with softer labels",
        adds=False,
        soft=True,
    ),
    "treemix": Method(
        Kind.EDIT,
        Labels.BY_LENGTH,
        Marks.GRAFTED,
        "treemix",
        "swaps a phrase for another row's, and mixes the labels",
        soft=True,
    ),
    "randmix": Method(
        Kind.EDIT,
        Labels.BY_LENGTH,
        Marks.GRAFTED,
        "randmix",
        "TreeMix with random spans, so it needs no parser",
        soft=True,
    ),
    "concat": Method(
        Kind.EDIT,
        Labels.UNION,
        Marks.GRAFTED,
        "concat",
        "joins two rows, and their labels",
        soft=True,
    ),
    "smoothing": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.KEPT,
        "smoothing",
        "mixes each token with a masked LM's guesses",
        Need("masked"),
        adds=False,
    ),
    "cbert": Method(
        Kind.EDIT,
        Labels.ONE_CLASS,
        Marks.KEPT,
        "cbert",
        "refills masked words by a BERT fitted with a label embedding",
        Need("masked", "embedding"),
    ),
    "bert_prepend": Method(
        Kind.EDIT,
        Labels.ONE_CLASS,
        Marks.KEPT,
        "cbert",
        "cbert with the label's name before the text",
        Need("masked", "prepend"),
    ),
    "bert_expand": Method(
        Kind.EDIT,
        Labels.ONE_CLASS,
        Marks.KEPT,
        "cbert",
        "cbert with a new token for the label before the text",
        Need("masked", "expand"),
    ),
    "mlm": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.KEPT,
        "cbert",
        "refills masked words by a BERT that knows no label",
        Need("masked"),
    ),
    "contextual": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.KEPT,
        "contextual",
        "replaces words by draws from a bidirectional LSTM",
        Need("recurrent"),
        adds=False,
    ),
    "contextual_label": Method(
        Kind.EDIT,
        Labels.ONE_CLASS,
        Marks.KEPT,
        "contextual",
        "contextual, with the label given to the LSTM",
        Need("recurrent", "embedding"),
        adds=False,
    ),
    "synonym": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.KEPT,
        "synonym",
        "replaces words by WordNet synonyms",
        SYNONYMS,
        adds=False,
    ),
    "eda": Method(
        Kind.EDIT, Labels.KEPT, Marks.KEPT, "eda", "one of the next four for each copy", SYNONYMS
    ),
    "eda_replace": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.KEPT,
        "eda_replace",
        "replaces a few words by synonyms",
        SYNONYMS,
    ),
    "eda_insert": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.KEPT,
        "eda_insert",
        "inserts synonyms of a few words",
        SYNONYMS,
    ),
    "eda_swap": Method(
        Kind.EDIT, Labels.KEPT, Marks.KEPT, "eda_swap", "swaps a few pairs of words", TOKENIZER
    ),
    "eda_delete": Method(
        Kind.EDIT, Labels.KEPT, Marks.KEPT, "eda_delete", "deletes words at random", TOKENIZER
    ),
    "aeda": Method(
        Kind.EDIT, Labels.KEPT, Marks.KEPT, "aeda", "inserts punctuation marks", TOKENIZER
    ),
    "typo": Method(
        Kind.NOISE,
        Labels.KEPT,
        Marks.KEPT,
        "methods.typo.Typo",
        "makes slips of the keyboard, in any alphabet",
    ),
    "mention_replace": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.EDITED,
        "methods.mentions.replace_from_rows",
        "swaps an entity's mention for another of its type",
        POOL,
    ),
    "mention_fill": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.EDITED,
        "mention_fill",
        "replaces words of mentions by neighbours in the word table",
        Need("neighbours"),
    ),
    "mention_blend": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.EDITED,
        "methods.mentions.mention_blend",
        "mention_replace, then mention_fill at a rate that the rows choose for each type",
        BLEND,
    ),
    "mention_mlm": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.EDITED,
        "mention_fill",
        "mention_fill with a masked LM's words",
        Need("masked"),
    ),
    "mention_cbert": Method(
        Kind.EDIT,
        Labels.KEPT,
        Marks.EDITED,
        "mention_fill",
        "mention_mlm, fitted with an embedding of each token's type",
        Need("masked", "types"),
    ),
    "relabel": Method(
        Kind.RELABEL,
        Labels.TAUGHT,
        Marks.TAUGHT,
        "relabel",
        "has a teacher label the rows that a method changed",
        TEACHER,
        adds=False,
        soft=True,
    ),
    "ssmix": Method(
        Kind.EDIT,
        Labels.BY_LENGTH,
        Marks.KEPT,
        "ssmix",
        "puts another row's most salient tokens over its least salient",
        soft=True,
    ),
    "embedmix": Method(
        Kind.EDIT,
        Labels.INTERPOLATED,
        Marks.MIXED,
        "embedmix",
        "interpolates two rows' embeddings and labels",
        soft=True,
    ),
    "tmix": Method(
        Kind.EDIT, Labels.INTERPOLATED, Marks.MIXED, "tmix", "embedmix at a hidden layer", soft=True
    ),
    "gpt2_context": Method(
        Kind.GENERATE,
        Labels.ONE_CLASS,
        Marks.REWRITTEN,
        "generative.gpt2_context.Gpt2Context",
        "a fitted GPT-2 goes on from a row's first words",
        Need("causal", "prepend"),
    ),
    "bart_word": Method(
        Kind.GENERATE,
        Labels.ONE_CLASS,
        Marks.REWRITTEN,
        "generative.bart.BartWord",
        "a fitted BART restores masked words",
        _BART,
    ),
    "bart_span": Method(
        Kind.GENERATE,
        Labels.ONE_CLASS,
        Marks.REWRITTEN,
        "generative.bart.BartSpan",
        "a fitted BART restores one masked run of words",
        _BART,
    ),
    "back_translation": Method(
        Kind.GENERATE,
        Labels.KEPT,
        Marks.REWRITTEN,
        "generative.back_translation.BackTranslation",
        "translates to another language and back",
        Need("translating"),
    ),
    "gpt3mix": Method(
        Kind.GENERATE,
        Labels.ONE_CLASS,
        Marks.REWRITTEN,
        "generative.gpt3mix.Gpt3Mix",
        "a language model is shown two rows, and writes a third",
        Need("causal"),
        soft=True,
    ),
    "paraphrase": Method(
        Kind.GENERATE,
        Labels.KEPT,
        Marks.REWRITTEN,
        "generative.paraphrase.Paraphrase",
        "a chat model at an endpoint rewrites each row",
        CHAT,
    ),
}
