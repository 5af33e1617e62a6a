"""Whole networks as ONNX operators: a classifier, a tagger and a sentence encoder."""

import math
import sys

from ..encoders import bert, modernbert
from ..encoders.sentence import SentenceEncoder
from .encoders import Tokens, states
from .graph import Graph, Value, weights

# By their names in `jax.nn` or, in lower case, `torch.nn`.
_ACTIVATIONS = {"identity": "Identity", "tanh": "Tanh", "relu": "Relu", "sigmoid": "Sigmoid"}


def pooled_features(g: Graph, network: bert.Classifier, tokens: Tokens) -> Value:
    """What a classifier's output layer reads."""
    encoder = network.encoder
    if isinstance(network, modernbert.Classifier):
        pooled = _pool(g, network.pooling, states(g, encoder, tokens), tokens)
        return g.norm(g.gelu(g.float_linear(pooled, *weights(network.pooler))), network.pooler_norm)
    first = g("Squeeze", states(g, encoder, tokens, first_only=True), [1])
    hidden = g.float_linear(first, *weights(network.pooler))
    return _activate(g, encoder.arch.head_activation, hidden)


def tagger_logits(g: Graph, network: bert.Tagger, tokens: Tokens) -> tuple[Value, Value]:
    """Those of each token's tags, and of each row's intent."""
    x = states(g, network.encoder, tokens)
    if isinstance(network, modernbert.Tagger):
        x = g.norm(g.gelu(g.float_linear(x, *weights(network.transform))), network.norm)
    intents = g.float_linear(_pool(g, "mean", x, tokens), *weights(network.intent))
    return g.float_linear(x, *weights(network.output)), intents


def sentence_vectors(g: Graph, network: SentenceEncoder, tokens: Tokens) -> Value:
    x = states(g, network.encoder, tokens)
    pooled = [_pool(g, mode, x, tokens, network.skipped) for mode in network.modes]
    vectors = g("Concat", *pooled, axis=1)
    for layer in network.dense:
        vectors = g.unit_length(vectors) if layer.normalised else vectors
        vectors = _activate(g, layer.activation.lower(), g.float_linear(vectors, *weights(layer)))
    return g.unit_length(vectors)


def joined_pairs(g: Graph, vectors: Value, width: int) -> Value:
    """`sentence.join_pairs`, for vectors of so many features."""
    u, v = (g.part(vectors, 0, first, sys.maxsize, 2) for first in (0, 1))
    product = g("Mul", g("Mul", u, v), math.sqrt(width))
    return g("Concat", u, v, g("Abs", g("Sub", u, v)), product, axis=1)


def _activate(g: Graph, name: str, x: Value) -> Value:
    return g.gelu(x) if name == "gelu" else g(_ACTIVATIONS[name], x)


def _pool(g: Graph, mode: str, x: Value, tokens: Tokens, skipped: int = 0) -> Value:
    """One vector for each row, from its tokens after the first `skipped`."""
    read = g("Mul", tokens.mask, g.to_float(g("GreaterOrEqual", tokens.positions, skipped)))
    places = g.to_float(tokens.positions)

    def total(shares: Value) -> Value:
        return g("Squeeze", g("MatMul", g("Unsqueeze", shares, [1]), x), [1])

    def count(shares: Value) -> Value:
        return g("Max", g("ReduceSum", shares, [1]), 1.0)

    def at(place: Value | float) -> Value:
        return total(g("Mul", read, g.to_float(g("Equal", places, place))))

    match mode:
        case "cls":
            return at(float(skipped))
        case "lasttoken":
            return at(g("Sub", count(tokens.mask), 1.0))
        case "max":
            unread = g("Unsqueeze", g("Mul", g("Sub", read, 1.0), 1e9), [2])
            largest = g("ReduceMax", g("Add", x, unread), axes=[1], keepdims=0)
            return g("Mul", largest, g("ReduceMax", read, axes=[1]))
        case "weightedmean":
            shares = g("Mul", read, g("Add", places, 1.0))
            return g("Div", total(shares), count(shares))
        case "mean":
            return g("Div", total(read), count(read))
        case _:
            return g("Div", total(read), g("Sqrt", count(read)))
