"""The BERT family, from a checkpoint's config.json and safetensors."""

import dataclasses
import functools

import numpy as np

from ...errors import UserError
from ...storage import digest
from ..hf.hub import (
    check_settings,
    model_digest,
    model_file,
    model_folder,
    read_config,
    tokenizer_digest,
)
from ..hf.tokenizer import Tokenizer, check_size, load_tokenizer
from ..hf.weights import Weights
from ..layers.abstract import abstract_network
from .bert import Architecture, Classifier, Encoder, MaskedLM, Tagger
from .e5 import e5_prompt
from .families import FAMILIES
from .sentence import SentenceEncoder
from .sentence_modules import Modules, read_modules

_OUR_RECORD = "textgraft.json"  # A model that we saved declares any prompt that it was fitted with.


@dataclasses.dataclass(unsafe_hash=True)
class Pretrained:
    """An encoder's checkpoint. Its config.json is read and checked once, when this is made.

    Its fields mean what those of `configs.ModelConfig` do.
    """

    name: str
    dropout: float | None = None
    dtype: str = "float32"
    pooling: str = "own"
    add_prompt: bool = True

    def __post_init__(self) -> None:
        self.config = config = read_config(self.name, FAMILIES)
        self.family = FAMILIES[config["model_type"]]
        check_settings(self.name, config, self.family.supported)
        try:
            self.arch = dataclasses.replace(self.family.architecture(config), dtype=self.dtype)
        except KeyError as error:
            raise UserError(f"The config.json of {self.name} lacks the key {error}.") from error
        except UserError as error:
            raise UserError(f"Cannot follow the config.json of {self.name}. {error}") from error
        if (rate := self.dropout) is not None:
            self.arch = dataclasses.replace(
                self.arch, dropout=rate, attention_dropout=rate, head_dropout=rate
            )

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = load_tokenizer(self.name)
        check_size(self.name, len(tokenizer), self.arch.vocabulary_size)
        return tokenizer

    @functools.cached_property
    def has_masked_lm(self) -> bool:
        return all(map(self._weights().has, [("transform", "kernel"), ("bias",)]))

    @property
    def is_sentence_encoder(self) -> bool:
        """Whether sentence-transformers saved it."""
        return bool(model_file(self.name, "modules.json"))

    def encoder(self, depth: int | None = None) -> Encoder:
        """The encoder, or its lowest `depth` layers."""
        lower = self._lower(depth)
        abstract = abstract_network(lambda rngs: self.family.encoder(lower, rngs))
        return self._weights().fill(abstract, within=("encoder",))

    def word_table(self) -> np.ndarray:
        """Each token's input vector. No other weight is read."""
        return self._weights().read(("encoder", "words", "embedding"))

    @functools.cached_property
    def modules(self) -> Modules:
        """Its prompt, pooling and dense layers as a sentence encoder."""
        if self.pooling != "own":
            return Modules()
        modules = read_modules(self.name, self.arch.hidden)
        ours = (model_folder(self.name) / _OUR_RECORD).exists()
        if modules.prompt or ours or not self.add_prompt:
            return modules
        norm = self._weights().read(("encoder", "norm", "scale"))
        return dataclasses.replace(modules, prompt=e5_prompt(self.name, self.config, norm))

    @property
    def prompt_ids(self) -> tuple[int, ...]:
        """The tokens that go before a text's own, where `modules.reads_tokens`."""
        (prompt,) = self.tokenizer.encode([self.modules.prompt.removesuffix(" ")])
        return tuple(prompt.ids)

    @property
    def modules_digest(self) -> str:
        """A hash of all that decides its sentence vectors, but for the limit on a text's length."""
        files = [model_digest(self.name), tokenizer_digest(self.name)]
        return digest([files, self.dtype, self.modules.described()])

    def sentence_encoder(self) -> SentenceEncoder:
        """The sentence encoder. Pass its texts through `modules.prepared` first."""
        modules, skipped = self.modules, 0
        if modules.prompt and not modules.include_prompt:
            (prompt,) = self.tokenizer.encode([modules.prepared("")])
            skipped = len(self.tokenizer.single[0]) + len(prompt.ids)
        return SentenceEncoder(self.encoder(), modules.modes, skipped, modules.dense)

    def classifier(self, classes: int | None, seed: int = 0) -> Classifier:
        """See `load_classifier`."""
        weights, new = self._weights(), []
        count = classes or len(weights.read(("output", "bias")))
        abstract = abstract_network(lambda rngs: self.family.classifier(self.arch, count, rngs))
        if classes is not None:
            new = ["output"]
            if not weights.has(("pooler", "kernel")):
                new += [name for name in vars(abstract) if name.startswith("pooler")]
        return weights.fill(abstract, new=new, seed=seed)

    def tagger(
        self,
        tags: int,
        intents: int,
        *,
        depth: int | None = None,
        seed: int = 0,
        keep_head: bool = False,
    ) -> Tagger:
        """A tagger on the lowest `depth` layers.

        Its heads are new, unless `keep_head` keeps a saved tagger's for the tags.
        """
        arch = self._lower(depth)
        weights = Weights(self.name, self.family.tagger_names, self.arch.depth)
        abstract = abstract_network(lambda rngs: self.family.tagger(arch, tags, intents, rngs))
        new = ["intent"] if keep_head else ["intent", "output"]
        if not weights.has(("transform", "kernel")):
            new += ["transform", "norm"]
        return weights.fill(abstract, new=new, seed=seed)

    def masked_lm(self) -> MaskedLM:
        return self._weights().fill(self.abstract_masked_lm())

    def abstract_masked_lm(self) -> MaskedLM:
        """The masked LM with shapes in the place of its weights."""
        if not self.has_masked_lm:
            raise UserError(
                f"{self.name} has no masked-LM head. Use a model that has, such as BERT."
            )
        if not self.config.get("tie_word_embeddings", True):
            raise UserError(
                f"{self.name} does not tie its output matrix to its word table; ours does."
            )
        return abstract_network(lambda rngs: self.family.masked_lm(self.arch, self.tokenizer, rngs))

    def _lower(self, depth: int | None) -> Architecture:
        depth = self.arch.depth if depth is None else depth
        if not 0 < depth <= self.arch.depth:
            raise UserError(
                f"{self.name} has layers 1 to {self.arch.depth}, so it cannot give layer {depth}."
            )
        return dataclasses.replace(self.arch, depth=depth)

    def _weights(self) -> Weights:
        return Weights(self.name, self.family.names, self.arch.depth)


def load_classifier(
    name: str,
    classes: int | None = None,
    *,
    seed: int = 0,
    dropout: float | None = None,
    dtype: str = "float32",
) -> Classifier:
    """A pretrained encoder, by hub name or folder, under a classifier.

    With `classes`, the output layer is new, and so is the pooler if the checkpoint has none.
    Without, the checkpoint must be a fine-tuned classifier, and is loaded whole.
    """
    return Pretrained(name, dropout, dtype).classifier(classes, seed)


def load_masked_lm(name: str, *, dropout: float | None = None, dtype: str = "float32") -> MaskedLM:
    """A pretrained masked language model, by hub name or folder."""
    return Pretrained(name, dropout, dtype).masked_lm()
