"""The encoders of `models.encoders` as ONNX operators, for rows that are padded on the right."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..encoders import bert, modernbert
from ..layers.positions import Rotary, rotated
from .graph import Graph, Value, array, weights

_HIDDEN = -1e9  # The attention score of a token that is not to be read.


class Tokens(NamedTuple):
    """A graph's inputs, as transformers names them, and what every layer derives from them.

    Attributes:
        segments: None for a family that does not tell the texts of a pair apart.
        mask: 1.0 for a token and 0.0 for padding, by row and token.
        positions: 0, 1, 2 and so on, to the width of the batch.
        max_length: The widest batch that the graph takes.
    """

    ids: Value
    segments: Value | None
    mask: Value
    positions: Value
    max_length: int

    @classmethod
    def of(cls, g: Graph, arch: bert.Architecture, max_length: int) -> "Tokens":
        ids, mask = g.input("input_ids"), g.to_float(g.input("attention_mask"))
        segments = g.input("token_type_ids") if arch.segments > 1 else None
        positions = g("Range", 0, g("Gather", g("Shape", ids), 1), 1)
        return cls(ids, segments, mask, positions, max_length)


def states(g: Graph, encoder: bert.Encoder, tokens: Tokens, first_only: bool = False) -> Value:
    """The last layer's states. With `first_only`, those of each row's first token."""
    if isinstance(encoder, modernbert.Encoder):
        x = _modernbert(g, encoder, tokens)
        return g.part(x, 1, 0, 1) if first_only else x
    x, bias = _embeddings(g, encoder, tokens), _padding_bias(g, tokens)
    if encoder.arch.distances:
        bias = g("Add", bias, _distance_bias(g, encoder, tokens))
    for layer in encoder.stack:
        queries = x
        if first_only and layer is encoder.stack[-1]:
            queries, bias = g.part(x, 1, 0, 1), g.part(bias, 2, 0, 1)
        x = _bert_layer(g, layer, queries, x, bias)
    return x


def _embeddings(g: Graph, encoder: bert.Encoder, tokens: Tokens) -> Value:
    places = array(encoder.positions.embedding)[encoder.arch.first_position :][: tokens.max_length]
    x = g.embed(array(encoder.words.embedding), tokens.ids)
    x = g("Add", x, g("Gather", places, tokens.positions))
    if encoder.segments is not None:
        table = array(encoder.segments.embedding)
        x = g("Add", x, g("Gather", table, tokens.segments) if tokens.segments else table[0])
    return g.norm(x, encoder.norm)


def _bert_layer(g: Graph, layer: bert.Layer, x: Value, context: Value, bias: Value) -> Value:
    own, feed_forward = layer.attention, layer.feed_forward
    query = array(own.query.kernel) / own.divisor, array(own.query.bias) / own.divisor
    q = _heads(g, g.linear(x, *query), own.heads)
    k, v = (
        _heads(g, g.linear(context, *weights(part)), own.heads) for part in (own.key, own.value)
    )
    attended = g.linear(_attend(g, q, k, v, bias), *weights(own.output))
    x = g.norm(g("Add", attended, x), layer.attention_norm)
    inner = g.gelu(g.linear(x, *weights(feed_forward.up)))
    return g.norm(g("Add", g.linear(inner, *weights(feed_forward.down)), x), layer.output_norm)


def _distance_bias(g: Graph, encoder: bert.Encoder, tokens: Tokens) -> Value:
    """MPNet's. The encoder itself works out the bias of every offset that can occur."""
    reach = tokens.max_length - 1
    table = np.asarray(encoder.bias(np.zeros((1, 1), int), np.arange(-reach, reach + 1)[None]))
    return g("Gather", table[0, :, 0], g("Add", _offsets(g, tokens), reach), axis=1)


def _modernbert(g: Graph, encoder: modernbert.Encoder, tokens: Tokens) -> Value:
    arch: Any = encoder.arch
    features, padding = arch.hidden // arch.heads, _padding_bias(g, tokens)
    near = g("LessOrEqual", g("Abs", _offsets(g, tokens)), arch.reach)
    biases = [padding, g("Where", near, padding, _HIDDEN)]
    rotations = [_Rotation.of(g, tokens, features, rotary) for rotary in arch.thetas]

    x = g.norm(g.embed(array(encoder.words.embedding), tokens.ids), encoder.norm)
    for layer in encoder.stack:
        normed = g.norm(x, layer.attention_norm) if layer.attention_norm else x
        query, key, value = np.split(array(layer.projections.kernel), 3, axis=1)
        kernels = query / math.sqrt(features), key, value
        q, k, v = (_heads(g, g.linear(normed, kernel), arch.heads) for kernel in kernels)
        q, k = (rotations[layer.local].apply(g, own) for own in (q, k))
        x = g("Add", x, g.linear(_attend(g, q, k, v, biases[layer.local]), *weights(layer.output)))
        normed = g.norm(x, layer.feed_forward_norm)
        inner, gate = (g.linear(normed, half) for half in np.split(array(layer.up.kernel), 2, 1))
        x = g("Add", x, g.linear(g("Mul", g.gelu(inner), gate), *weights(layer.down)))
    return g.norm(x, encoder.final_norm)


class _Rotation(NamedTuple):
    """Rotary positions: the cosines and sines by position, and half of a head's features."""

    cos: Value
    sin: Value
    half: int

    @classmethod
    def of(cls, g: Graph, tokens: Tokens, features: int, rotary: Rotary) -> "_Rotation":
        """`rotated` turns the vector (1, 0) into (cos, sin), with any stretch and gain."""
        unit: Any = np.repeat(np.array([1, 0], np.float32), features // 2)
        turned = np.asarray(rotated(unit, np.arange(tokens.max_length)[None], rotary))
        tables = np.split(turned[0, 0, :, None], 2, axis=-1)
        cos, sin = (g("Gather", table, tokens.positions) for table in tables)
        return cls(cos, sin, features // 2)

    def apply(self, g: Graph, x: Value) -> Value:
        a, b = g.part(x, 3, 0, self.half), g.part(x, 3, self.half, 2 * self.half)
        first = g("Sub", g("Mul", a, self.cos), g("Mul", b, self.sin))
        second = g("Add", g("Mul", b, self.cos), g("Mul", a, self.sin))
        return g("Concat", first, second, axis=3)


def _padding_bias(g: Graph, tokens: Tokens) -> Value:
    return g("Unsqueeze", g("Mul", g("Sub", 1.0, tokens.mask), _HIDDEN), [1, 2])


def _offsets(g: Graph, tokens: Tokens) -> Value:
    """Of each key from each query."""
    return g("Sub", tokens.positions, g("Unsqueeze", tokens.positions, [1]))


def _heads(g: Graph, x: Value, heads: int) -> Value:
    """By row, token, head and feature. In a Reshape, 0 keeps an axis as it is."""
    return g("Reshape", x, [0, 0, heads, -1])


def _attend(g: Graph, q: Value, k: Value, v: Value, bias: Value) -> Value:
    q, v = (g("Transpose", own, perm=[0, 2, 1, 3]) for own in (q, v))
    scores = g("Add", g("MatMul", q, g("Transpose", k, perm=[0, 2, 3, 1])), bias)
    read = g("MatMul", g("Softmax", scores, axis=-1), v)
    return g("Reshape", g("Transpose", read, perm=[0, 2, 1, 3]), [0, 0, -1])
