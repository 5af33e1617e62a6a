"""ModernBERT (Warner et al. 2024, arXiv 2412.13663).

Unlike BERT, it has rotary positions, local attention in most layers, norms before each block, gated
feed-forward layers, and no biases.
"""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from flax import nnx

from ...errors import UserError
from ..hf.tokenizer import Tokenizer
from ..hf.weights import WeightNames
from ..layers.attention import attend
from ..layers.blocks import INIT, Key, dense, dropout, gelu, split
from ..layers.positions import Rotary, read_rotary, rotated
from ..packing import Layout
from ..shapes import ClassScores, PerSlot, Pooled, SlotMask, States, Visible
from . import bert
from .family import BIDIRECTIONAL, EncoderFamily

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_SETTINGS = {
    **BIDIRECTIONAL,
    **{f"{part}_bias": [False] for part in ("attention", "mlp", "norm", "classifier")},
    "hidden_activation": ["gelu"],
    "classifier_activation": ["gelu"],
    "classifier_pooling": ["cls", "mean"],
    # ModernBERT's says the first, and mmBERT's and Ettin's the second. All have rotary positions.
    "position_embedding_type": ["absolute", "sans_pos"],
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture(bert.Architecture):
    """The fields that BERT's lacks.

    Attributes:
        local: Which layers attend only to tokens within `reach`.
        thetas: The rotary positions of a global layer, and of a local one.
        pooling: "mean" or "cls".
    """

    local: tuple[bool, ...]
    reach: int
    thetas: tuple[Rotary, Rotary]
    pooling: str


def _norm(arch: bert.Architecture, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(
        arch.hidden, epsilon=arch.epsilon, use_bias=False, use_fast_variance=False, rngs=rngs
    )


class Layer(nnx.Module):
    def __init__(self, arch: Architecture, index: int, rngs: nnx.Rngs) -> None:
        def linear(inputs: int, outputs: int) -> nnx.Linear:
            return dense(inputs, outputs, arch.dtype, rngs, bias=False)

        self.arch, self.local, hidden = arch, arch.local[index], arch.hidden
        self.attention_norm = _norm(arch, rngs) if index else None  # The embeddings have one.
        self.projections, self.output = linear(hidden, 3 * hidden), linear(hidden, hidden)
        self.feed_forward_norm = _norm(arch, rngs)
        self.up, self.down = linear(hidden, 2 * arch.inner), linear(arch.inner, hidden)

    def __call__(self, x: States, positions: PerSlot, visible: Visible, key: Key) -> States:
        arch, keys, positions = self.arch, split(key, 3), jnp.asarray(positions)
        projected = self.projections(self.attention_norm(x) if self.attention_norm else x)
        q, k, v = projected.reshape(*x.shape[:2], 3, arch.heads, -1).transpose(2, 0, 3, 1, 4)
        q, k = (rotated(own, positions, arch.thetas[self.local]) for own in (q, k))
        if self.local:
            visible &= abs(positions[:, :, None] - positions[:, None]) <= arch.reach
        read = attend(arch.attention_dropout, q / math.sqrt(q.shape[-1]), k, v, visible, keys[0])
        x += dropout(keys[1], self.output(read.reshape(x.shape)), arch.attention_dropout)
        inner, gate = jnp.split(self.up(self.feed_forward_norm(x)), 2, axis=-1)
        return x + self.down(dropout(keys[2], gelu(inner) * gate, arch.dropout))


class Encoder(bert.Encoder):
    stack: Any

    def __init__(self, arch: Any, rngs: nnx.Rngs) -> None:
        self.arch = arch
        self.words = nnx.Embed(arch.vocabulary_size, arch.hidden, embedding_init=INIT, rngs=rngs)
        self.norm, self.final_norm = _norm(arch, rngs), _norm(arch, rngs)
        self.stack = nnx.List([Layer(arch, index, rngs) for index in range(arch.depth)])

    def embed_vectors(
        self, words: States, segments: PerSlot, positions: PerSlot, key: Key = None
    ) -> States:
        return dropout(key, self.norm(words), self.arch.dropout)

    def layers(
        self,
        x: States,
        layout: Layout,
        start: int = 0,
        stop: int | None = None,
        key: Key = None,
        seen: SlotMask | None = None,
    ) -> States:
        """The final norm comes with the last layer."""
        visible, keys = layout.together(seen), split(key, self.arch.depth)
        for index in range(self.arch.depth)[start:stop]:
            x = self.stack[index](x, layout.position, visible, keys[index])
            x = self.final_norm(x) if index == self.arch.depth - 1 else x
        return x


class Classifier(bert.Classifier):
    def __init__(self, arch: Any, classes: int, rngs: nnx.Rngs) -> None:
        self.encoder, self.pooling = Encoder(arch, rngs), arch.pooling
        self.pooler = dense(arch.hidden, arch.hidden, arch.dtype, rngs, bias=False)
        self.pooler_norm = _norm(arch, rngs)
        self.output = dense(arch.hidden, classes, "float32", rngs)

    def pool(
        self, x: States, layout: Layout, key: Key = None, seen: SlotMask | None = None
    ) -> Pooled:
        x = self.encoder.layers(x, layout, self.depth - 1, None, key, seen).reshape(-1, x.shape[-1])
        if self.pooling == "cls":
            return x[layout.first]
        own = jnp.arange(len(layout.first))[:, None] == layout.row.ravel()
        own = own if seen is None else own & seen.ravel()
        return own @ x / jnp.maximum(own.sum(axis=1, keepdims=True), 1)

    def classify(self, pooled: Pooled, key: Key = None) -> ClassScores:
        hidden = self.pooler_norm(gelu(self.pooler(pooled)))
        return self.output(dropout(key, hidden, self.encoder.arch.head_dropout))


class Tagger(bert.Tagger):
    def __init__(self, arch: Any, tags: int, intents: int, rngs: nnx.Rngs) -> None:
        self.encoder = Encoder(arch, rngs)
        self.transform = dense(arch.hidden, arch.hidden, arch.dtype, rngs, bias=False)
        self.norm = _norm(arch, rngs)
        self.output = dense(arch.hidden, tags, "float32", rngs)
        self.intent = dense(arch.hidden, intents, "float32", rngs)

    def features(self, x: States) -> States:
        return self.norm(gelu(self.transform(x)))


class MaskedLM(bert.MaskedLM):
    def __init__(self, arch: Any, tokenizer: Tokenizer, rngs: nnx.Rngs) -> None:
        self.tokenizer, self.encoder = tokenizer, Encoder(arch, rngs)
        self.transform = dense(arch.hidden, arch.hidden, arch.dtype, rngs, bias=False)
        self.norm, self.bias = _norm(arch, rngs), nnx.Param(jnp.zeros(arch.vocabulary_size))


def _architecture(config: dict[str, Any]) -> Architecture:
    """transformers 5 spells out what earlier versions gave as a period and two bases."""
    depth, period = config["num_hidden_layers"], config.get("global_attn_every_n_layers", 3)
    kinds = config.get("layer_types") or [_LOCAL if i % period else _GLOBAL for i in range(depth)]
    if len(kinds) != depth or not set(kinds) <= {_GLOBAL, _LOCAL}:
        raise UserError(f"Its layer_types must be {depth}, each {_GLOBAL!r} or {_LOCAL!r}.")
    return Architecture(
        vocabulary_size=config["vocab_size"],
        hidden=config["hidden_size"],
        inner=config["intermediate_size"],
        depth=depth,
        heads=config["num_attention_heads"],
        positions=config["max_position_embeddings"],
        segments=0,
        epsilon=config.get("norm_eps", 1e-5),
        dropout=config.get("mlp_dropout", 0.0),
        attention_dropout=config.get("attention_dropout", 0.0),
        head_dropout=config.get("classifier_dropout", 0.0),
        local=tuple(kind == _LOCAL for kind in kinds),
        reach=config.get("local_attention", 128) // 2,
        thetas=_rotaries(config),
        pooling=config.get("classifier_pooling") or "cls",
    )


def _rotaries(config: dict[str, Any]) -> tuple[Rotary, Rotary]:
    """`rope_scaling` is the older key, and applies to both kinds of layer."""
    features = config["hidden_size"] // config["num_attention_heads"]
    by_kind = config.get("rope_parameters") or {}
    if not set(by_kind) <= {_GLOBAL, _LOCAL}:
        raise UserError(f"Its rope_parameters may have only the keys {_GLOBAL!r} and {_LOCAL!r}.")
    if config.get("head_dim") not in (None, features):
        raise UserError(f"Only a head_dim of {features} is supported.")

    def read(kind: str, base: float) -> Rotary:
        given = {"rope_theta": base, "partial_rotary_factor": config.get("partial_rotary_factor")}
        given |= (by_kind.get(kind) or {}) | (config.get("rope_scaling") or {})
        return read_rotary(given, features, config["max_position_embeddings"])

    far = config.get("global_rope_theta") or 160_000.0
    near = config.get("local_rope_theta", 10_000.0) or far  # null means the global layers' base.
    return read(_GLOBAL, far), read(_LOCAL, near)


_NAMES = WeightNames(
    prefix="model.",
    modules={
        "encoder.words": "embeddings.tok_embeddings",
        "encoder.norm": "embeddings.norm",
        "encoder.final_norm": "final_norm",
        "encoder.stack.{}.attention_norm": "layers.{}.attn_norm",
        "encoder.stack.{}.projections": "layers.{}.attn.Wqkv",
        "encoder.stack.{}.output": "layers.{}.attn.Wo",
        "encoder.stack.{}.feed_forward_norm": "layers.{}.mlp_norm",
        "encoder.stack.{}.up": "layers.{}.mlp.Wi",
        "encoder.stack.{}.down": "layers.{}.mlp.Wo",
        **dict.fromkeys(("pooler", "transform"), "head.dense"),
        **dict.fromkeys(("pooler_norm", "norm"), "head.norm"),
        "output": "classifier",
        "": "decoder",
    },
    unused=r"qa_outputs\..*",
)

MODERNBERT = EncoderFamily(
    "ModernBert", _architecture, _NAMES, _SETTINGS, Encoder, Classifier, MaskedLM, Tagger
)
