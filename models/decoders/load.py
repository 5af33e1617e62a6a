"""GPT-2, BART, Marian and T5, from a checkpoint's config.json and safetensors."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from ...errors import UserError
from ..hf.hub import Supported, check_settings, read_config
from ..hf.weights import WeightNames, Weights
from ..layers.abstract import abstract_network
from ..layers.blocks import ACTIVATIONS
from . import names
from .transformer import Transformer, TransformerConfig

Config = dict[str, Any]


def _gpt2(config: Config) -> TransformerConfig:
    return TransformerConfig(
        vocabulary_size=config["vocab_size"],
        hidden=config["n_embd"],
        inner=config.get("n_inner") or 4 * config["n_embd"],
        width=config["n_embd"],
        heads=config["n_head"],
        depths=(0, config["n_layer"]),
        max_length=config["n_positions"],
        norm="end",
        epsilon=config.get("layer_norm_epsilon", 1e-5),
        activation=config.get("activation_function", "gelu_new"),
        dropout=config.get("resid_pdrop", 0.1),
        attention_dropout=config.get("attn_pdrop", 0.1),
    )


def _bart(config: Config) -> TransformerConfig:
    return TransformerConfig(
        vocabulary_size=config["vocab_size"],
        hidden=config["d_model"],
        inner=config["decoder_ffn_dim"],
        width=config["d_model"],
        heads=config["decoder_attention_heads"],
        depths=(config["encoder_layers"], config["decoder_layers"]),
        max_length=config["max_position_embeddings"],
        first_position=2,
        activation=config.get("activation_function", "gelu"),
        input_scale=math.sqrt(config["d_model"]) if config.get("scale_embedding") else 1.0,
        output_bias=True,
        dropout=config.get("dropout", 0.1),
        attention_dropout=config.get("attention_dropout", 0.0),
        inner_dropout=config.get("activation_dropout", 0.0),
    )


def _marian(config: Config) -> TransformerConfig:
    return dataclasses.replace(_bart(config), positions="sinusoidal", first_position=0, norm="none")


def _t5(config: Config) -> TransformerConfig:
    kind, rate = config.get("feed_forward_proj", "relu"), config.get("dropout_rate", 0.1)
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    # The first T5 ties its output matrix and scales what goes into it. Later ones do neither.
    first = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    return TransformerConfig(
        vocabulary_size=config["vocab_size"],
        hidden=config["d_model"],
        inner=config["d_ff"],
        width=config["d_kv"] * config["num_heads"],
        heads=config["num_heads"],
        depths=(config["num_layers"], config.get("num_decoder_layers") or config["num_layers"]),
        max_length=config.get("n_positions", 512),
        positions="relative",
        buckets=(
            config.get("relative_attention_num_buckets", 32),
            config.get("relative_attention_max_distance", 128),
        ),
        norm="end",
        bare=True,
        epsilon=config.get("layer_norm_epsilon", 1e-6),
        activation=config.get("dense_act_fn", activation),
        gated=config.get("is_gated_act", kind.startswith("gated-")),
        output_scale=config["d_model"] ** -0.5 if first else 1.0,
        tied=False,
        dropout=rate,
        attention_dropout=rate,
        inner_dropout=rate,
    )


_TYPES: dict[str, tuple[Callable[[Config], TransformerConfig], WeightNames]] = {
    "gpt2": (_gpt2, names.GPT2),
    "bart": (_bart, names.BART),
    "marian": (_marian, names.BART),
    "t5": (_t5, names.T5),
}
_SETTINGS: Supported = {
    "is_causal": [True],
    "scale_attn_weights": [True],
    "scale_attn_by_inverse_layer_idx": [False],
    "share_encoder_decoder_embeddings": [True],
}


def load_transformer(name: str) -> Transformer:
    """A pretrained model, by hub name or folder."""
    abstract, weights = _open(name)
    return weights.fill(abstract)


def abstract_transformer(name: str) -> Transformer:
    """That model with shapes in the place of its weights."""
    return _open(name)[0]


def _open(name: str) -> tuple[Transformer, Weights]:
    config = read_config(name, _TYPES)
    read, weight_names = _TYPES[config["model_type"]]
    try:
        arch = read(config)
    except KeyError as error:
        raise UserError(f"The config.json of {name} lacks the key {error}.") from error
    supported = {**_SETTINGS, "encoder_attention_heads": [arch.heads]}
    if arch.tied:
        supported["tie_word_embeddings"] = [True]
    check_settings(name, config, supported)
    if arch.activation not in ACTIVATIONS:
        raise UserError(f"{name} has the activation {arch.activation!r}, which is not supported.")

    # A checkpoint leaves out an output matrix that is tied, and a bias that was never trained.
    weights = Weights(name, weight_names, max(arch.depths))
    stored = dataclasses.replace(
        arch,
        tied=arch.tied
        or (config.get("tie_word_embeddings", True) and not weights.has(("output", "kernel"))),
        output_bias=arch.output_bias and weights.has(("bias",)),
    )
    return abstract_network(lambda rngs: Transformer(stored, rngs)), weights
