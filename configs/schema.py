"""What an experiment is made of. The experiments themselves are in `configs`."""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

from ..augment import registry
from ..data.parsing import ParserConfig
from ..data.parsing.treebank import TreebankConfig
from ..data.splits import DataConfig
from ..errors import UserError, unknown
from .learners import FINETUNE, LEARNERS

BERT_BASE = "google-bert/bert-base-uncased"
E5 = "intfloat/e5-small-v2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FROZEN_COPIES = 4
AUTO = "auto"

NOT_A_NAME = (
    "A config holds a method's name, such as treemix or FILE.py:FUNCTION. Pass an Augmentation to "
    "textgraft.train as `augmentation`."
)

_EVALUATIONS = 20  # By default no more, however short an epoch is.


_RULES: dict[str, Callable[[float], bool]] = {
    "at least 0": lambda value: value >= 0,
    "at least 1": lambda value: value >= 1,
    "at least 8": lambda value: value >= 8,
    "above 0": lambda value: value > 0,
    "from 0 to 1": lambda value: 0 <= value <= 1,
    "from 0 to below 1": lambda value: 0 <= value < 1,
    "even and at least 2": lambda value: value >= 2 and value % 2 == 0,
}


def _check(rule: str, config: Any, prefix: str, *names: str) -> None:
    for name in names:
        if (value := getattr(config, name)) is not None and not _RULES[rule](value):
            raise UserError(f"config.{prefix}{name} must be {rule}, not {value}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The classifier.

    Attributes:
        name: A hub name or a folder; or "cnn" or "lstm", which start from random word vectors.
        tokenizer: For "cnn" and "lstm", a model whose pieces they read in the place of words.
        max_length: Tokens in a row, special ones included. Longer rows are cut between words.
        dropout: Replaces the checkpoint's dropout rates, or the 0.4 of "cnn" and "lstm".
        dtype: The precision of matrix products: by default bfloat16 on a device that is faster
            in it, and otherwise float32. Weights and optimiser stay float32.
        keep_head: `name` is a classifier of the same labels, and its output layer is kept.
        pooling: How a sentence encoder makes a row's vector: by its "own" sentence-transformers
            modules, or as the "mean" of its last states.
        depth: How many of the encoder's lower layers a tagger keeps, if not all.
        tuned_layers: How many of the upper layers learn, for any learner but fine-tuning.
        add_prompt: Give a sentence encoder the prompt that it needs but does not declare in its
            files, as E5 needs "query: ".
    """

    name: str = BERT_BASE
    tokenizer: str | None = None
    max_length: int = 128
    dropout: float | None = None
    dtype: Literal["float32", "bfloat16"] | None = None
    keep_head: bool = False
    pooling: Literal["own", "mean"] = "own"
    depth: int | None = None
    tuned_layers: int = 6
    add_prompt: bool = True

    def __post_init__(self) -> None:
        _check("at least 8", self, "model.", "max_length")
        _check("at least 1", self, "model.", "depth", "tuned_layers")
        _check("from 0 to below 1", self, "model.", "dropout")
        if self.name not in ("cnn", "lstm") and self.tokenizer:
            raise UserError(f"config.model.tokenizer is for cnn and lstm; {self.name} has its own.")
        if self.name in ("cnn", "lstm") and self.keep_head:
            raise UserError(f"The {self.name} classifier starts at random, with no head to keep.")
        if self.name in ("cnn", "lstm") and self.dtype == "bfloat16":
            raise UserError(f"The {self.name} classifier runs in float32 only.")

    @property
    def precision(self) -> Literal["float32", "bfloat16"]:
        """`dtype`, or else its default on this machine."""
        from ..models.layers.hardware import has_bfloat16  # Not above, since `list` needs no JAX.

        fast = self.name not in ("cnn", "lstm") and has_bfloat16()
        return self.dtype or ("bfloat16" if fast else "float32")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    """The augmentation.

    Attributes:
        method: A name from `launch.py list`, your own FILE.py:FUNCTION or MODULE:FUNCTION, or
            several joined by "+".
        options: The methods' keyword arguments; "method.option" where several share a name.
        gamma: The weight of the synthetic rows' loss.
        originals: Whether to train on the original rows too.
        show: How many augmented rows to print before training.
        offline: Make `generator.copies` copies before training, even by a method that could run in
            the step.
        raw: Edit as the papers do: any WordNet synonym will do, and "n't" and "$" are words.
        stability: The contrastive learner takes `typo`'s copies toward their clean texts' vectors,
            and not as training rows.
        schedule: Options that change as training goes on, as "max_ratio=0.1,0.5;rate=0.3,0". Each
            passes linearly through its values, which are evenly spaced over the updates.
    """

    method: str = "none"
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    gamma: float = 1.0
    originals: bool = True
    show: int = 3
    offline: bool = False
    raw: bool = False
    stability: bool = True
    schedule: str | None = None

    @property
    def has_teacher(self) -> bool:
        return any(call.method.relabels for call in registry.calls(self.method, {}))

    @property
    def scheduled(self) -> dict[str, list[float]]:
        """The values of each option in `schedule`."""
        parts = (part.partition("=") for part in (self.schedule or "").split(";") if part.strip())
        try:
            return {name.strip(): [*map(float, values.split(","))] for name, _, values in parts}
        except ValueError:
            raise UserError(
                f"config.augment.schedule must be like 'max_ratio=0.1,0.5', not {self.schedule!r}."
            ) from None

    def __post_init__(self) -> None:
        if not isinstance(self.method, str):
            raise UserError(NOT_A_NAME)
        _ = self.scheduled
        _check("at least 0", self, "augment.", "show")
        if not self.originals and not self.gamma > 0:
            raise UserError("Without the originals, config.augment.gamma must be above 0.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class GeneratorConfig:
    """The language model or the synonyms that a method needs, and how a model is fitted.

    Attributes:
        name: The pretrained model, by hub name or folder, for the methods that its type suits. By
            default a masked LM is the classifier's own checkpoint, if that has the head for it.
        epochs: Passes over the rows. All but C-BERT stop early, after two with no gain.
        steps: The most updates of each stage; it overrides the epochs.
        learning_rate: By default 5e-5; 1.5e-4 for bert_expand, 4e-5 for GPT-2, 1e-5 for BART,
            and 1e-3 for the LSTM.
        text: Plain text to pretrain the LSTM on, beside the rows: a file, a folder or "wikitext2".
        pretraining_epochs: Passes over both.
        hidden: The width of each of the LSTM's directions.
        copies: Copies of each row, one for each epoch in turn, where they are made offline. With 1,
            a method whose copies replace their rows gets one for each epoch.
        wordnet: WordNet's folder or NLTK's zip of it, if it is not in a usual place.
        back: The model that translates back, where `name` translates one way only.
        endpoint: For gpt3mix and paraphrase, the base address of an OpenAI-compatible API.
        endpoint_model: The model to ask for there.
        max_requests: The most HTTP requests that one command sends it, retries included.
        judge: An encoder to train on the originals, or "auto" for that of `launch.py train`.
            Only copies whose label it agrees with stay.
        request: A JSON object of parameters for each request to the endpoint. They replace ours,
            and a null leaves one out.
        teacher: For relabel, a finished run's workdir or its model folder. By default a teacher
            is fitted on the training rows, as `launch.py train` would fit it.
        teacher_model: The encoder of such a teacher, in the place of that command's default.
        teacher_learner: Its learner, likewise.
        teacher_max_length: The tokens that it reads of a row. By default the rows decide.
        calibrate_teacher: Whether it is calibrated, as `train`'s model is, by a second training.
        label_vectors: Whether C-BERT's start in the place of the "segment" vectors, as its authors'
            do, or at "zero".
    """

    name: str | None = None
    batch_size: int = 32
    epochs: float = 10
    steps: int | None = None
    learning_rate: float | None = None
    text: str | None = None
    pretraining_epochs: float = 2
    hidden: int = 256
    copies: int = 1
    wordnet: str | None = None
    back: str | None = None
    endpoint: str | None = None
    endpoint_model: str | None = None
    max_requests: int = 1000
    judge: str | None = None
    request: str | None = None
    teacher: str | None = None
    teacher_model: str | None = None
    teacher_learner: str | None = None
    label_vectors: Literal["segment", "zero"] = "segment"
    teacher_max_length: int | None = None
    calibrate_teacher: bool = True

    def __post_init__(self) -> None:
        _check("at least 8", self, "generator.", "teacher_max_length")
        _check("at least 1", self, "generator.", "batch_size", "steps", "hidden", "copies")
        _check("above 0", self, "generator.", "epochs", "learning_rate", "pretraining_epochs")
        _check("at least 0", self, "generator.", "max_requests")
        if bool(self.endpoint) != bool(self.endpoint_model):
            raise UserError("Give generator.endpoint and generator.endpoint_model together.")
        if self.endpoint and not re.fullmatch(r"https?://[^/@?#\s]+(/[^@?#\s]*)?", self.endpoint):
            raise UserError(
                "generator.endpoint must be like https://HOST/v1. It is recorded with a run, so it "
                "may hold no password or query: put the key in TEXTGRAFT_API_KEY, or for OpenAI in "
                "OPENAI_API_KEY."
            )
        if {"model", "messages", "stream"} & self.request_parameters.keys():
            raise UserError("generator.request cannot set the model, the messages or streaming.")
        if self.teacher_learner and self.teacher_learner not in LEARNERS:
            raise unknown("learner", self.teacher_learner, LEARNERS)
        if self.teacher and (self.teacher_model or self.teacher_learner):
            raise UserError(
                "generator.teacher names a finished teacher, so its model and learner are fixed."
            )

    @property
    def request_parameters(self) -> dict[str, Any]:
        try:
            return {**json.loads(self.request or "{}")}
        except (ValueError, TypeError):
            raise UserError(
                """generator.request must be a JSON object, such as '{"top_logprobs": 5}'."""
            ) from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The optimisation: AdamW, with a linear warm-up.

    Attributes:
        batch_size: Original rows in one update, over all devices and micro-batches.
        epochs: Passes over the training rows.
        repeats: Passes that count as one epoch. TreeMix's paper replicates its training set.
        steps: The number of updates; it overrides `epochs`.
        min_steps: The fewest updates, however few the `epochs` come to.
        warmup: The share of updates over which the learning rate rises.
        warmup_steps: Their number; it overrides `warmup`.
        decay: Whether the rate then falls linearly to 0, or stays.
        patience: Stop after this many evaluations with no gain on dev.
        clip_norm: The largest global norm of a gradient, or None for no clipping.
        accumulation: Micro-batches in one update. More need less memory.
        eval_every: Updates between evaluations on dev; by default an epoch's, or a twentieth
            of the run if that is more and there is no `patience`.
        checkpoint_every: Updates between checkpoints. Each evaluation writes one too.
        updates_per_batch: Updates in a row that fine-tuning makes on each batch. With several, an
            option's schedule spans those, and starts again with each batch.
    """

    batch_size: int = 32
    epochs: float = 3
    repeats: int = 1
    steps: int | None = None
    learning_rate: float = 2e-5
    warmup: float = 0.1
    warmup_steps: int | None = None
    decay: bool = True
    patience: int | None = None
    weight_decay: float = 0.01
    clip_norm: float | None = 1.0
    accumulation: int = 1
    eval_every: int | None = None
    checkpoint_every: int = 500
    min_steps: int = 1
    updates_per_batch: int = 1

    def __post_init__(self) -> None:
        _check("at least 1", self, "train.", "batch_size", "repeats", "steps", "accumulation")
        _check("at least 1", self, "train.", "eval_every", "checkpoint_every", "patience")
        _check("at least 1", self, "train.", "min_steps", "updates_per_batch")
        _check("at least 0", self, "train.", "weight_decay", "warmup_steps")
        _check("from 0 to below 1", self, "train.", "warmup")
        _check("above 0", self, "train.", "epochs", "learning_rate", "clip_norm")

    def check_devices(self, devices: int) -> None:
        if self.batch_size % (devices * self.accumulation):
            raise UserError(
                f"A batch of {self.batch_size} rows does not divide among {devices} devices and "
                f"{self.accumulation} micro-batches. Make --config.train.batch_size a multiple "
                f"of {devices * self.accumulation}."
            )

    def updates(self, rows: int) -> int:
        in_epochs = math.ceil(self.epochs * (self.repeats * rows / self.batch_size))
        return self.steps or max(in_epochs * self.updates_per_batch, self.min_steps)

    def evaluation_interval(self, rows: int) -> int:
        spacing = 0 if self.patience else self.updates(rows) / _EVALUATIONS
        epoch = math.ceil(self.repeats * rows / self.batch_size) * self.updates_per_batch
        return self.eval_every or max(epoch, math.ceil(spacing))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ValidationConfig:
    """What is learnt about a classifier from rows that it was not trained on.

    Attributes:
        folds: With no dev rows, score by cross-validation over so many folds. With 1, a third of
            the rows is held out, once. The final model is trained on all rows either way.
        calibrate: Scale the logits to fit the dev rows or the folds. With several labels a row,
            choose their thresholds there too.
        report: Record an interval, each class's confusions and the labels that look wrong, and
            learn which texts are out of scope. Dev and test rows that are training rows too are
            then left out of the scores.
        selection_share: The share of the dev rows that chooses among checkpoints or penalties.
            Below 1, the dev score is taken on the others, which have chosen nothing.
        metric: What it chooses by: "accuracy" (the default), "macro_f1", "matthews", or one that is
            given from Python. With several labels a row, the default is "micro_f1".
        other: The label of the rows that are examples of texts out of scope, if there are any.
    """

    folds: int = 0
    calibrate: bool = True
    report: bool = False
    selection_share: float = 1.0
    metric: str | None = None
    other: str = "other"

    def __post_init__(self) -> None:
        _check("at least 0", self, "validation.", "folds")
        _check("from 0 to 1", self, "validation.", "selection_share")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConsistencyConfig:
    """How fine-tuning learns from unlabelled rows where no teacher labels them.

    Attributes:
        threshold: The confidence at which the model's own label for a row is trained on. It is
            lower for a class that the model predicts less often than the labelled rows have it.
        weight: That of the unlabelled rows' loss.
        ratio: Unlabelled rows in a batch, for each labelled one.
    """

    threshold: float = 0.9
    weight: float = 1.0
    ratio: int = 3

    def __post_init__(self) -> None:
        _check("from 0 to below 1", self, "consistency.", "threshold")
        _check("at least 0", self, "consistency.", "weight")
        _check("at least 1", self, "consistency.", "ratio")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """One run of training a classifier.

    Attributes:
        description: Its line in `launch.py list`.
        learner: A name from `launch.py list`.
        class_weights: Weigh the rows so that every class counts equally in the loss.
    """

    description: str = ""
    seed: int = 0
    learner: str = FINETUNE
    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    parser: ParserConfig = dataclasses.field(default_factory=ParserConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    augment: AugmentConfig = dataclasses.field(default_factory=AugmentConfig)
    generator: GeneratorConfig = dataclasses.field(default_factory=GeneratorConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
    class_weights: bool = False
    validation: ValidationConfig = dataclasses.field(default_factory=ValidationConfig)
    consistency: ConsistencyConfig = dataclasses.field(default_factory=ConsistencyConfig)

    def __post_init__(self) -> None:
        _check("at least 0", self, "", "seed")
        name, model = self.learner, self.model
        if name not in LEARNERS:
            raise unknown("learner", name, LEARNERS)
        needs_encoder = LEARNERS[name].embeds or LEARNERS[name].tags
        if needs_encoder and (model.keep_head or model.name in ("cnn", "lstm")):
            raise UserError(f"The {name} learner takes a pretrained encoder, and keeps no head.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScanConfig:
    """One run of an LSTM sequence-to-sequence model on a split of SCAN.

    Attributes:
        copies: TreeMix's draws for each training row, one for each epoch in turn; 0 for none.
        gamma: The weight of the synthetic rows' loss.
        exclude_test: Leave out the synthetic commands that are in the test set.
        hidden: The width of the decoder, and of the encoder's two directions together.
    """

    description: str = ""
    seed: int = 0
    split: Literal["jump", "turn_left", "around_right"] = "jump"
    copies: int = 0
    gamma: float = 1.0
    exclude_test: bool = False
    hidden: int = 128
    dropout: float = 0.1
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)

    def __post_init__(self) -> None:
        _check("at least 0", self, "", "seed", "copies")
        _check("from 0 to below 1", self, "", "dropout")
        _check("even and at least 2", self, "", "hidden")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ParserTrainingConfig:
    """One run of training the built-in parser's head.

    Attributes:
        encoder: The frozen model that the head reads, by hub name or folder.
        depth: How many of its layers to run.
        hidden: The width of the head's BiLSTM, both directions together.
    """

    description: str = ""
    seed: int = 0
    treebank: TreebankConfig = dataclasses.field(default_factory=TreebankConfig)
    encoder: str = BERT_BASE
    depth: int = 5
    hidden: int = 384
    epochs: int = 8
    learning_rate: float = 2e-3
    dropout: float = 0.15

    def __post_init__(self) -> None:
        _check("at least 0", self, "", "seed", "learning_rate")
        _check("at least 1", self, "", "depth", "epochs")
        _check("from 0 to below 1", self, "", "dropout")
        _check("even and at least 2", self, "", "hidden")


Experiment = Config | ScanConfig | ParserTrainingConfig
