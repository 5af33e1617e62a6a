"""The built-in parser's head: from frozen word vectors to phrases and their categories.

Two BiLSTM layers read the words. Each fence between two words gets one vector as a phrase's
opening and one as its close, and a biaffine product of the two scores the span, under a tree CRF
(as in Zhang, Zhou and Li 2020, but over trees that are not binarised).
"""

import dataclasses
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors
from flax import nnx
from jaxtyping import Array, Float, Int

from ...errors import Damaged, UserError
from ..hf.weights import write_tensors
from ..layers.abstract import abstract_network
from ..layers.blocks import Key, dropout, gelu, split
from ..layers.lstm import LSTM
from . import chart

FORMAT = 1

Vectors = Float[Array, "row word+2 inputs"]
Lengths = Int[Array, " row"]
Spans = Int[Array, "row span 3"]
Fences = Float[Array, "row fence feature"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeadShape:
    """The head's sizes, and the layer of which encoder it reads."""

    encoder: str
    depth: int
    inputs: int
    categories: tuple[str, ...]
    hidden: int = 384
    boundary: int = 256
    layers: int = 2


class SpanHead(nnx.Module):
    def __init__(self, shape: HeadShape, rngs: nnx.Rngs) -> None:
        def lstms(reverse: bool) -> nnx.List:
            return nnx.List([LSTM(hidden, hidden // 2, reverse, rngs) for _ in range(shape.layers)])

        hidden, boundary = shape.hidden, shape.boundary
        self.shape = shape
        self.project = nnx.Linear(shape.inputs, hidden, rngs=rngs)
        self.forward, self.backward = lstms(False), lstms(True)
        self.norms = nnx.List([nnx.LayerNorm(hidden, rngs=rngs) for _ in range(shape.layers)])
        self.boundaries = nnx.Linear(2 * hidden, 2 * boundary, rngs=rngs)
        self.biaffine = nnx.Linear(
            boundary, boundary, kernel_init=nnx.initializers.zeros, rngs=rngs
        )
        self.mix = nnx.Linear(2 * boundary, boundary // 2, rngs=rngs)
        self.category = nnx.Linear(boundary // 2, len(shape.categories), rngs=rngs)

    def fences(
        self, vectors: Vectors, words: Lengths, key: Key = None, rate: float = 0.0
    ) -> tuple[Fences, Fences]:
        """Each fence as an opening and as a close. `vectors` include those of [CLS] and [SEP]."""
        keys = split(key, self.shape.layers + 2)
        x = gelu(self.project(dropout(keys[-1], vectors.astype(jnp.float32), rate))).swapaxes(0, 1)
        real = jnp.arange(len(x))[:, None] < words + 2
        for i, norm in enumerate(self.norms):
            read = jnp.concatenate([self.forward[i](x, real), self.backward[i](x, real)], axis=-1)
            x = dropout(keys[i], norm(0.5 * x + read), rate)
        around = jnp.concatenate([x[:-1], x[1:]], axis=-1).swapaxes(0, 1)
        opening, close = jnp.split(dropout(keys[-2], gelu(self.boundaries(around)), rate), 2, -1)
        return opening, close

    def scores(self, opening: Fences, close: Fences) -> Float[Array, "row fence fence"]:
        return jnp.einsum("bid,bjd->bij", self.biaffine(opening), close) * 0.25

    def categorise(
        self, opening: Fences, close: Fences, spans: Int[Array, "row span 2"]
    ) -> Float[Array, "row span category"]:
        rows = jnp.arange(len(spans))[:, None]
        ends = jnp.concatenate([opening[rows, spans[..., 0]], close[rows, spans[..., 1]]], axis=-1)
        return self.category(gelu(self.mix(ends)))

    def loss(
        self, vectors: Vectors, words: Lengths, gold: Spans, key: Key, rate: float
    ) -> Float[Array, ""]:
        """The summed negative log-likelihood of `gold`: (start, end, category), padded with 0."""
        opening, close = self.fences(vectors, words, key, rate)
        scores = self.scores(opening, close)
        start, end, category = gold[..., 0], gold[..., 1], gold[..., 2]
        below_root = (end > 0) & (end - start < words[:, None])
        tree = jnp.sum(scores[jnp.arange(len(gold))[:, None], start, end], where=below_root)
        logits = self.categorise(opening, close, gold[..., :2])
        naming = optax.softmax_cross_entropy_with_integer_labels(logits, category)
        return jax.vmap(chart.log_partition)(scores, words).sum() - tree + naming.sum(where=end > 0)

    def decode(self, vectors: Vectors, words: Lengths) -> Spans:
        """Each sentence's phrases and its root, as (start, end, category), padded with end 0."""
        opening, close = self.fences(vectors, words)

        def phrases(scores: Array, words: Array) -> Array:
            # A span raises the expected F1 when its probability is over half of that F1.
            gain = chart.probabilities(scores, words) - 0.44
            tree = chart.best_tree(gain, words).at[0, words].set(words > 1)
            return jnp.argwhere(tree, size=len(scores) - 2)

        spans = jax.vmap(phrases)(self.scores(opening, close), words)
        categories = self.categorise(opening, close, spans).argmax(axis=-1, keepdims=True)
        return jnp.concatenate([spans, categories], axis=-1)


def save_head(head: SpanHead, path: Path) -> None:
    """Writes the head in half precision, with its shape as metadata."""
    tensors = {
        ".".join(map(str, name)): np.ascontiguousarray(value[...], np.float16)
        for name, value in nnx.to_flat_state(nnx.state(head))
    }
    metadata = {"format": FORMAT, "shape": dataclasses.asdict(head.shape)}
    write_tensors(path, tensors, {"textgraft": json.dumps(metadata)})


def load_head(path: Path) -> SpanHead:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = json.loads((file.metadata() or {})["textgraft"])
            if metadata["format"] > FORMAT:
                raise UserError(f"{path} was written by a newer textgraft. Upgrade to read it.")
            fields = metadata["shape"]
            shape = HeadShape(**fields | {"categories": tuple(fields["categories"])})
            head = abstract_network(lambda rngs: SpanHead(shape, rngs))
            for name, value in nnx.to_flat_state(nnx.state(head)):
                tensor = file.get_tensor(".".join(map(str, name)))
                value.set_value(jax.device_put(tensor.astype(np.float32)))
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise Damaged(f"{path} does not hold a textgraft parser's weights: {error}.") from error
    return head
