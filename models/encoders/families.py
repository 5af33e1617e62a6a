"""All that differs between the families of encoders: their configs and their weights' names."""

import dataclasses
from typing import Any

from ..hf.weights import WeightNames
from .bert import Architecture
from .family import BIDIRECTIONAL, EncoderFamily
from .modernbert import MODERNBERT

_BUFFERS = r"embeddings\.(position|token_type)_ids"
_ABSOLUTE = {**BIDIRECTIONAL, "position_embedding_type": ["absolute"]}
_BERT_SETTINGS = {**_ABSOLUTE, "hidden_act": ["gelu"]}
_DISTILBERT_SETTINGS = {**_ABSOLUTE, "activation": ["gelu"]}
# transformers' MPNet computes with these two values, whatever its config says.
_MPNET_SETTINGS = {**_BERT_SETTINGS, "pad_token_id": [1], "relative_attention_num_buckets": [32]}

_BERT = WeightNames(
    prefix="bert.",
    modules={
        "encoder.words": "embeddings.word_embeddings",
        "encoder.positions": "embeddings.position_embeddings",
        "encoder.segments": "embeddings.token_type_embeddings",
        "encoder.norm": "embeddings.LayerNorm",
        "encoder.stack.{}.attention.query": "encoder.layer.{}.attention.self.query",
        "encoder.stack.{}.attention.key": "encoder.layer.{}.attention.self.key",
        "encoder.stack.{}.attention.value": "encoder.layer.{}.attention.self.value",
        "encoder.stack.{}.attention.output": "encoder.layer.{}.attention.output.dense",
        "encoder.stack.{}.attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
        "encoder.stack.{}.feed_forward.up": "encoder.layer.{}.intermediate.dense",
        "encoder.stack.{}.feed_forward.down": "encoder.layer.{}.output.dense",
        "encoder.stack.{}.output_norm": "encoder.layer.{}.output.LayerNorm",
        "pooler": "pooler.dense",
        "output": "classifier",
        "transform": "cls.predictions.transform.dense",
        "norm": "cls.predictions.transform.LayerNorm",
        "": "cls.predictions",
    },
    unused=rf"{_BUFFERS}|cls\.(seq_relationship|predictions\.decoder)\..*|qa_outputs\..*",
)
_ROBERTA = WeightNames(
    prefix="roberta.",
    modules={
        **_BERT.modules,
        "pooler": "classifier.dense",
        "output": "classifier.out_proj",
        "transform": "lm_head.dense",
        "norm": "lm_head.layer_norm",
        "": "lm_head",
    },
    unused=rf"{_BUFFERS}|(pooler\.dense|lm_head\.decoder|qa_outputs)\..*|classifier\.\w+",
)
_DISTILBERT = WeightNames(
    prefix="distilbert.",
    modules={
        **_BERT.modules,
        "encoder.stack.{}.attention.query": "transformer.layer.{}.attention.q_lin",
        "encoder.stack.{}.attention.key": "transformer.layer.{}.attention.k_lin",
        "encoder.stack.{}.attention.value": "transformer.layer.{}.attention.v_lin",
        "encoder.stack.{}.attention.output": "transformer.layer.{}.attention.out_lin",
        "encoder.stack.{}.attention_norm": "transformer.layer.{}.sa_layer_norm",
        "encoder.stack.{}.feed_forward.up": "transformer.layer.{}.ffn.lin1",
        "encoder.stack.{}.feed_forward.down": "transformer.layer.{}.ffn.lin2",
        "encoder.stack.{}.output_norm": "transformer.layer.{}.output_layer_norm",
        "pooler": "pre_classifier",
        "output": "classifier",
        "transform": "vocab_transform",
        "norm": "vocab_layer_norm",
        "": "vocab_projector",
    },
    unused=rf"{_BUFFERS}|vocab_projector\.weight|qa_outputs\..*",
)
_MPNET = dataclasses.replace(
    _ROBERTA,
    prefix="mpnet.",
    modules={
        **_ROBERTA.modules,
        "encoder.distances": "encoder.relative_attention_bias",
        "encoder.stack.{}.attention.query": "encoder.layer.{}.attention.attn.q",
        "encoder.stack.{}.attention.key": "encoder.layer.{}.attention.attn.k",
        "encoder.stack.{}.attention.value": "encoder.layer.{}.attention.attn.v",
        "encoder.stack.{}.attention.output": "encoder.layer.{}.attention.attn.o",
        "encoder.stack.{}.attention_norm": "encoder.layer.{}.attention.LayerNorm",
    },
)


def _bert_architecture(config: dict[str, Any]) -> Architecture:
    dropout = config.get("hidden_dropout_prob", 0.1)
    head_dropout = config.get("classifier_dropout")
    return Architecture(
        vocabulary_size=config["vocab_size"],
        hidden=config["hidden_size"],
        inner=config["intermediate_size"],
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        positions=config["max_position_embeddings"],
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


def _roberta_architecture(config: dict[str, Any]) -> Architecture:
    first_position = config.get("pad_token_id", 1) + 1
    return dataclasses.replace(_bert_architecture(config), first_position=first_position)


def _mpnet_architecture(config: dict[str, Any]) -> Architecture:
    return dataclasses.replace(_roberta_architecture(config), segments=0, distances=32)


FAMILIES = {
    "bert": EncoderFamily("Bert", _bert_architecture, _BERT, _BERT_SETTINGS),
    "roberta": EncoderFamily("Roberta", _roberta_architecture, _ROBERTA, _BERT_SETTINGS),
    "xlm-roberta": EncoderFamily("XLMRoberta", _roberta_architecture, _ROBERTA, _BERT_SETTINGS),
    "distilbert": EncoderFamily(
        "DistilBert", _distilbert_architecture, _DISTILBERT, _DISTILBERT_SETTINGS
    ),
    "mpnet": EncoderFamily("MPNet", _mpnet_architecture, _MPNET, _MPNET_SETTINGS),
    "modernbert": MODERNBERT,
}
"""The encoders, by `model_type` in config.json."""
