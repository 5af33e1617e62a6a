"""The BERT family, from a checkpoint's config.json and safetensors."""

import dataclasses
from typing import Any

from flax import nnx

from ...errors import UserError
from ..hf.hub import read_config
from ..hf.tokenizer import Tokenizer, load_tokenizer
from ..hf.weights import Weights
from .bert import Architecture, Classifier, Encoder, MaskedLM
from .names import FAMILIES


def load_architecture(
    name: str, *, dropout: float | None = None, dtype: str = "float32"
) -> Architecture:
    """Reads a checkpoint's shape. `dropout`, if given, replaces all of its dropout rates."""
    config = read_config(name, FAMILIES)
    activation = config.get("hidden_act") or config.get("activation", "gelu")
    positions = config.get("position_embedding_type", "absolute")
    if activation != "gelu" or positions != "absolute" or config.get("is_decoder"):
        raise UserError(
            f"{name} has activation {activation!r} and {positions!r} positions. Only "
            "bidirectional encoders with 'gelu' and 'absolute' positions are supported."
        )
    try:
        read = _READERS.get(config["model_type"], _architecture)
        arch = dataclasses.replace(read(config), dtype=dtype)
    except KeyError as error:
        raise UserError(f"The config.json of {name} lacks the key {error}.") from error
    if dropout is None:
        return arch
    return dataclasses.replace(
        arch, dropout=dropout, attention_dropout=dropout, head_dropout=dropout
    )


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
    return classifier_on(load_encoder(name, dropout=dropout, dtype=dtype), name, classes, seed)


def classifier_on(encoder: Encoder, name: str, classes: int | None, seed: int) -> Classifier:
    """`load_classifier`, for a caller that has the encoder of `name` already. It is shared."""
    weights, new = _weights(name), []
    if classes is not None:
        new = ["output"] if weights.has(("pooler", "bias")) else ["output", "pooler"]
    count = classes or len(weights.read(("output", "bias")))
    abstract = nnx.eval_shape(lambda: Classifier(encoder.arch, count, nnx.Rngs(0)))
    abstract.encoder = encoder
    return weights.fill(abstract, new=new, seed=seed)


def load_masked_lm(name: str, *, dropout: float | None = None, dtype: str = "float32") -> MaskedLM:
    """A pretrained masked language model, by hub name or folder."""
    return _weights(name).fill(abstract_masked_lm(name, dropout=dropout, dtype=dtype))


def abstract_masked_lm(
    name: str, *, dropout: float | None = None, dtype: str = "float32"
) -> MaskedLM:
    """That model with shapes in the place of its weights."""
    arch = load_architecture(name, dropout=dropout, dtype=dtype)
    if not has_masked_lm(name):
        raise UserError(f"{name} has no masked-LM head. Use a model that has, such as BERT.")
    if not read_config(name, FAMILIES).get("tie_word_embeddings", True):
        raise UserError(f"{name} does not tie its output matrix to its word table; ours does.")
    tokenizer = checked_tokenizer(name)
    return nnx.eval_shape(lambda: MaskedLM(arch, tokenizer, nnx.Rngs(0)))


def has_masked_lm(name: str) -> bool:
    return _weights(name).has(("transform", "bias"))


def checked_tokenizer(name: str) -> Tokenizer:
    """The model's tokenizer. JAX would not raise on an id past the end of the word table."""
    tokenizer, rows = load_tokenizer(name), load_architecture(name).vocabulary_size
    if len(tokenizer) > rows:
        raise UserError(
            f"The tokenizer of {name} has {len(tokenizer)} pieces, but its word table has only "
            f"{rows} rows. They do not belong together."
        )
    return tokenizer


def load_encoder(
    name: str, depth: int | None = None, *, dropout: float | None = None, dtype: str = "float32"
) -> Encoder:
    """A pretrained encoder, or its lowest `depth` layers."""
    arch = load_architecture(name, dropout=dropout, dtype=dtype)
    depth = arch.depth if depth is None else depth
    if not 0 < depth <= arch.depth:
        raise UserError(f"{name} has layers 1 to {arch.depth}, so it cannot give layer {depth}.")
    lower = dataclasses.replace(arch, depth=depth)
    abstract = nnx.eval_shape(lambda: Encoder(lower, nnx.Rngs(0)))
    return _weights(name).fill(abstract, within=("encoder",))


def _architecture(config: dict[str, Any]) -> Architecture:
    dropout = config.get("hidden_dropout_prob", 0.1)
    head_dropout = config.get("classifier_dropout")
    return Architecture(
        vocabulary_size=config["vocab_size"],
        hidden=config["hidden_size"],
        inner=config["intermediate_size"],
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        positions=config["max_position_embeddings"],
        first_position=0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1,
        segments=config.get("type_vocab_size", 2),
        epsilon=config.get("layer_norm_eps", 1e-12),
        dropout=dropout,
        attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
        head_dropout=dropout if head_dropout is None else head_dropout,
    )


def _distilbert_architecture(config: dict[str, Any]) -> Architecture:
    return Architecture(
        vocabulary_size=config["vocab_size"],
        hidden=config["dim"],
        inner=config["hidden_dim"],
        depth=config["n_layers"],
        heads=config["n_heads"],
        positions=config["max_position_embeddings"],
        segments=0,
        dropout=config.get("dropout", 0.1),
        attention_dropout=config.get("attention_dropout", 0.1),
        head_dropout=config.get("seq_classif_dropout", 0.2),
        head_activation="relu",
    )


def _mpnet_architecture(config: dict[str, Any]) -> Architecture:
    distances = config.get("relative_attention_num_buckets", 32)
    return dataclasses.replace(_architecture(config), segments=0, distances=distances)


_READERS = {"distilbert": _distilbert_architecture, "mpnet": _mpnet_architecture}


def _weights(name: str) -> Weights:
    return Weights(
        name, FAMILIES[read_config(name, FAMILIES)["model_type"]], load_architecture(name).depth
    )
