"""What Hugging Face checkpoints call our weights, family by family."""

import dataclasses

from ..hf.weights import Family

_EMBEDDINGS = {
    "encoder.words": "embeddings.word_embeddings",
    "encoder.positions": "embeddings.position_embeddings",
    "encoder.segments": "embeddings.token_type_embeddings",
    "encoder.norm": "embeddings.LayerNorm",
}
_BERT_LAYERS = {
    "encoder.stack.{}.attention.query": "encoder.layer.{}.attention.self.query",
    "encoder.stack.{}.attention.key": "encoder.layer.{}.attention.self.key",
    "encoder.stack.{}.attention.value": "encoder.layer.{}.attention.self.value",
    "encoder.stack.{}.attention.output": "encoder.layer.{}.attention.output.dense",
    "encoder.stack.{}.attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "encoder.stack.{}.feed_forward.up": "encoder.layer.{}.intermediate.dense",
    "encoder.stack.{}.feed_forward.down": "encoder.layer.{}.output.dense",
    "encoder.stack.{}.output_norm": "encoder.layer.{}.output.LayerNorm",
}
_BUFFERS = r"embeddings\.(position|token_type)_ids"

BERT = Family(
    prefix="bert.",
    modules={
        **_EMBEDDINGS,
        **_BERT_LAYERS,
        "pooler": "pooler.dense",
        "output": "classifier",
        "transform": "cls.predictions.transform.dense",
        "norm": "cls.predictions.transform.LayerNorm",
        "": "cls.predictions",
    },
    unused=rf"{_BUFFERS}|cls\.(seq_relationship|predictions\.decoder)\..*|qa_outputs\..*",
)
ROBERTA = Family(
    prefix="roberta.",
    modules={
        **_EMBEDDINGS,
        **_BERT_LAYERS,
        "pooler": "classifier.dense",
        "output": "classifier.out_proj",
        "transform": "lm_head.dense",
        "norm": "lm_head.layer_norm",
        "": "lm_head",
    },
    unused=rf"{_BUFFERS}|(pooler\.dense|lm_head\.decoder|qa_outputs)\..*",
)
DISTILBERT = Family(
    prefix="distilbert.",
    modules={
        **_EMBEDDINGS,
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
MPNET = dataclasses.replace(
    ROBERTA,
    prefix="mpnet.",
    modules={
        **ROBERTA.modules,
        "encoder.distances": "encoder.relative_attention_bias",
        "encoder.stack.{}.attention.query": "encoder.layer.{}.attention.attn.q",
        "encoder.stack.{}.attention.key": "encoder.layer.{}.attention.attn.k",
        "encoder.stack.{}.attention.value": "encoder.layer.{}.attention.attn.v",
        "encoder.stack.{}.attention.output": "encoder.layer.{}.attention.attn.o",
        "encoder.stack.{}.attention_norm": "encoder.layer.{}.attention.LayerNorm",
    },
)

FAMILIES = {
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "distilbert": DISTILBERT,
    "mpnet": MPNET,
}
"""The encoders, by `model_type` in config.json."""
