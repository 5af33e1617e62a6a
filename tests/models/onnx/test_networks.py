"""Each family's graph gives what its network does."""

import os

import jax
import numpy as np
import onnx
import pytest
from exports import with_random_weights
from flax import nnx

from textgraft.models import Layout
from textgraft.models.encoders.families import FAMILIES
from textgraft.models.encoders.sentence import ACTIVATIONS, Dense, SentenceEncoder
from textgraft.models.onnx import graph, networks
from textgraft.models.onnx.encoders import Tokens

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

SIZES = {
    **dict.fromkeys(("hidden_size", "dim"), 16),
    **dict.fromkeys(("intermediate_size", "hidden_dim"), 24),
    **dict.fromkeys(("num_hidden_layers", "n_layers", "num_attention_heads", "n_heads"), 2),
    "vocab_size": 50,
    "max_position_embeddings": 32,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8}
CONFIGS = {name: (name, {}) for name in FAMILIES} | {
    "roberta": ("roberta", {"type_vocab_size": 1}),
    "modernbert": ("modernbert", {"local_attention": 4}),
    "modernbert, mean": ("modernbert", {"classifier_pooling": "mean", "rope_scaling": YARN}),
}
WIDTH = 24
MASK = np.arange(WIDTH) < np.array([[WIDTH], [7], [2]])
IDS = np.random.default_rng(0).integers(50, size=MASK.shape)
SEGMENTS = np.broadcast_to(np.arange(WIDTH) > 4, MASK.shape).astype(np.int64)


def network_of(name, part, *sizes):
    kind, settings = CONFIGS[name]
    arch = FAMILIES[kind].architecture(SIZES | settings)
    return with_random_weights(lambda: getattr(FAMILIES[kind], part)(arch, *sizes, nnx.Rngs(0)))


def in_jax(network):
    return jax.jit(lambda own: own(IDS, SEGMENTS, Layout.padded(MASK)))(network)


def classifier_logits(g, network, tokens):
    features = networks.pooled_features(g, network, tokens)
    return g.float_linear(features, *graph.weights(network.output))


def in_onnx(folder, write, network, int8=False, rows=slice(None), rank=2):
    g, path = graph.Graph(int8), folder / "model.onnx"
    g.output("logits", write(g, network, Tokens.of(g, network.encoder.arch, WIDTH)), [None] * rank)
    g.save(path)
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    session = onnxruntime.InferenceSession(path)
    given = {"input_ids": IDS, "attention_mask": MASK.astype(np.int64), "token_type_ids": SEGMENTS}
    return session.run(None, {own.name: given[own.name][rows] for own in session.get_inputs()})[0]


@pytest.mark.parametrize("name", CONFIGS)
def test_a_classifier_in_float32_and_in_int8(name, tmp_path):
    network = network_of(name, "classifier", 3)
    expected = in_jax(network)
    np.testing.assert_allclose(in_onnx(tmp_path, classifier_logits, network), expected, atol=1e-4)
    rounded = in_onnx(tmp_path, classifier_logits, network, int8=True)
    assert 1e-4 < np.abs(rounded - expected).max() < 0.1 * np.abs(expected).max()


@pytest.mark.parametrize("name", ["bert", "mpnet", "modernbert"])
def test_a_tagger(name, tmp_path):
    network = network_of(name, "tagger", 5, 3)
    tags, intents = in_jax(network)
    found = in_onnx(tmp_path, lambda *given: networks.tagger_logits(*given)[0], network, rank=3)
    np.testing.assert_allclose(found[MASK], np.asarray(tags)[MASK], atol=1e-4)
    found = in_onnx(tmp_path, lambda *given: networks.tagger_logits(*given)[1], network)
    np.testing.assert_allclose(found, intents, atol=1e-4)


@pytest.mark.parametrize("skipped", [0, 3])
def test_every_pooling_with_and_without_a_prompt(skipped, tmp_path):
    modes = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    network = SentenceEncoder(network_of("bert", "encoder"), modes, skipped, ())
    found = in_onnx(tmp_path, networks.sentence_vectors, network)
    np.testing.assert_allclose(found, in_jax(network), atol=1e-5)


def test_dense_layers_with_every_activation(tmp_path):
    weights = np.random.default_rng(0).normal(size=(len(ACTIVATIONS), 17, 16)).astype(np.float32)
    layers = [
        Dense(own[:16], own[16] / 8, name, normalised=name != "GELU")
        for name, own in zip(ACTIVATIONS, weights, strict=True)
    ]
    network = SentenceEncoder(network_of("distilbert", "encoder"), ("mean",), 0, layers)
    found = in_onnx(tmp_path, networks.sentence_vectors, network)
    np.testing.assert_allclose(found, in_jax(network), atol=1e-5)


def test_with_int8_a_row_does_not_depend_on_its_batch(tmp_path):
    network = network_of("bert", "classifier", 3)
    together = in_onnx(tmp_path, classifier_logits, network, int8=True)
    alone = in_onnx(tmp_path, classifier_logits, network, int8=True, rows=slice(1, 2))
    np.testing.assert_allclose(alone[0], together[1], atol=1e-5)


def test_weights_that_a_protobuf_cannot_hold_go_beside_the_graph(tmp_path, monkeypatch):
    network = network_of("bert", "classifier", 3)
    expected = in_onnx(tmp_path, classifier_logits, network)
    monkeypatch.setattr(graph, "_MOST_BYTES", 1000)
    np.testing.assert_array_equal(in_onnx(tmp_path, classifier_logits, network), expected)
    assert (tmp_path / "model.onnx_data").stat().st_size > 1000
