"""What Hugging Face checkpoints of GPT-2, BART and T5 call our weights."""

from collections.abc import Mapping

from ..hf.weights import WeightNames


def _stacks(modules: Mapping[str, str], *stacks: str) -> dict[str, str]:
    return {f"{s}.{ours}": f"{s}.{theirs}" for s in stacks for ours, theirs in modules.items()}


def _attention(ours: str, theirs: str, *names: str) -> dict[str, str]:
    parts = zip(("query", "key", "value", "output"), names, strict=True)
    return {f"blocks.{{}}.{ours}.{part}": f"{theirs}.{name}" for part, name in parts}


_TIED = {f"{stack}.embed_tokens.weight": "shared.weight" for stack in ("encoder", "decoder")}
_BART_PARTS = ("q_proj", "k_proj", "v_proj", "out_proj")

GPT2 = WeightNames(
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
BART = WeightNames(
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


T5 = WeightNames(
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
