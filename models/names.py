"""What Hugging Face checkpoints call our weights, family by family."""

import dataclasses
import re
from collections.abc import Hashable, Mapping


@dataclasses.dataclass(frozen=True)
class Family:
    """The module names of one family of checkpoints.

    Attributes:
        prefix: Stands before the encoder's names in a checkpoint that has a head.
        modules: Our module's path to theirs; `{}` is a layer's number.
        unused: Matches their weights that none of our models reads: tied copies, buffers and
            the heads of other tasks.
        aliases: Other names under which a weight may be stored, to the one in `modules`.
        fused: Our modules that are, in this order, the equal parts of one of theirs.
        transposed: Their matrices are (output, input), as those of PyTorch's Linear are.
    """

    prefix: str
    modules: Mapping[str, str]
    unused: str
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fused: tuple[str, ...] = ()
    transposed: bool = True

    def translate(self, path: tuple[Hashable, ...]) -> str:
        """Their name for our parameter at `path`."""
        *module, leaf = path
        pattern = ".".join("{}" if isinstance(part, int) else str(part) for part in module)
        numbers = [part for part in module if isinstance(part, int)]
        return f"{self.modules[pattern].format(*numbers)}.{'bias' if leaf == 'bias' else 'weight'}"

    def normalise(self, name: str) -> str:
        """Drops the prefix, and gives one name to what checkpoints call by several."""
        name = name.removeprefix(self.prefix).replace(".wi_1.", ".wi.")
        name = self.aliases.get(name, name)
        return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))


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


def _stacks(modules: Mapping[str, str], *stacks: str) -> dict[str, str]:
    return {f"{s}.{ours}": f"{s}.{theirs}" for s in stacks for ours, theirs in modules.items()}


def _attention(ours: str, theirs: str, *names: str) -> dict[str, str]:
    parts = zip(("query", "key", "value", "output"), names, strict=True)
    return {f"blocks.{{}}.{ours}.{part}": f"{theirs}.{name}" for part, name in parts}


_TIED = {f"{stack}.embed_tokens.weight": "shared.weight" for stack in ("encoder", "decoder")}
_BART_PARTS = ("q_proj", "k_proj", "v_proj", "out_proj")

GPT2 = Family(
    prefix="transformer.",
    modules={
        "words": "wte",
        "decoder.positions": "wpe",
        "decoder.norm": "ln_f",
        **{
            f"decoder.{ours}": theirs
            for ours, theirs in _attention("own", "h.{}.attn", *["c_attn"] * 3, "c_proj").items()
        },
        "decoder.blocks.{}.own_norm": "h.{}.ln_1",
        "decoder.blocks.{}.feed_forward.up": "h.{}.mlp.c_fc",
        "decoder.blocks.{}.feed_forward.down": "h.{}.mlp.c_proj",
        "decoder.blocks.{}.output_norm": "h.{}.ln_2",
    },
    unused=r"h\.\d+\.attn\.(masked_)?bias|lm_head\.weight",
    fused=("query", "key", "value"),
    transposed=False,
)
BART = Family(
    prefix="model.",
    modules={
        "words": "shared",
        "": "final_logits",
        **_stacks(
            {
                "positions": "embed_positions",
                "norm": "layernorm_embedding",
                **_attention("own", "layers.{}.self_attn", *_BART_PARTS),
                "blocks.{}.own_norm": "layers.{}.self_attn_layer_norm",
                **_attention("cross", "layers.{}.encoder_attn", *_BART_PARTS),
                "blocks.{}.cross_norm": "layers.{}.encoder_attn_layer_norm",
                "blocks.{}.feed_forward.up": "layers.{}.fc1",
                "blocks.{}.feed_forward.down": "layers.{}.fc2",
                "blocks.{}.output_norm": "layers.{}.final_layer_norm",
            },
            "encoder",
            "decoder",
        ),
    },
    unused=r"classification_head\..*",
    aliases=_TIED | {"lm_head.weight": "shared.weight", "final_logits_bias": "final_logits.bias"},
)


def _t5_stack(stack: str, last: int) -> dict[str, str]:
    """`last` is the number of the feed-forward part, which follows any cross-attention."""
    dense = f"block.{{}}.layer.{last}.DenseReluDense"
    modules = {
        "distances": "block.0.layer.0.SelfAttention.relative_attention_bias",
        "norm": "final_layer_norm",
        **_attention("own", "block.{}.layer.0.SelfAttention", *"qkvo"),
        "blocks.{}.own_norm": "block.{}.layer.0.layer_norm",
        **_attention("cross", "block.{}.layer.1.EncDecAttention", *"qkvo"),
        "blocks.{}.cross_norm": "block.{}.layer.1.layer_norm",
        "blocks.{}.feed_forward.gate": f"{dense}.wi_0",
        "blocks.{}.feed_forward.up": f"{dense}.wi",
        "blocks.{}.feed_forward.down": f"{dense}.wo",
        "blocks.{}.output_norm": f"block.{{}}.layer.{last}.layer_norm",
    }
    return _stacks(modules, stack)


T5 = Family(
    prefix="",
    modules={
        "words": "shared",
        "output": "lm_head",
        **_t5_stack("encoder", 1),
        **_t5_stack("decoder", 2),
    },
    unused=r".*EncDecAttention\.relative_attention_bias\.weight",
    aliases=_TIED,
)
