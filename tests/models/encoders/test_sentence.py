"""A sentence encoder follows its sentence-transformers files, and writes them."""

import json
import shutil

import numpy as np
import pytest
import scipy.special

import textgraft
from textgraft import TextClassifier, UserError, configs
from textgraft.models.encoders.load import Pretrained
from textgraft.models.encoders.sentence import Dense
from textgraft.models.encoders.sentence_modules import Modules, write_modules
from textgraft.trainers.classifier.embedding import Embedder

TEXTS = ["good", "The film was not very good, and the cast was bad.", "a bad plot"]
KERNEL, BIAS = np.split(np.random.default_rng(0).normal(size=(17, 6)).astype(np.float32), [16])
MODULES = {
    "cls": Modules(("cls",)),
    "several": Modules(("max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")),
    "dense": Modules(dense=(Dense(KERNEL, BIAS[0], "Tanh", False),)),
    "normalised dense": Modules(dense=(Dense(KERNEL, BIAS[0], "Identity", True),)),
    "prompt": Modules(prompt="the plot: "),
    "prompt left out": Modules(prompt="the plot: ", include_prompt=False),
}


@pytest.fixture
def with_modules(toy_model, tmp_path):
    def write(modules):
        folder = shutil.copytree(toy_model, tmp_path / "encoder")
        write_modules(folder, modules, 16, 128, None)
        return folder

    return write


def embed(name, texts=TEXTS, **options):
    return Embedder(Pretrained(str(name), **options), 128)([(text,) for text in texts]).vectors


def test_the_prompt_goes_before_every_text(with_modules, toy_model):
    prompted = embed(toy_model, [f"the plot: {text}" for text in TEXTS])
    np.testing.assert_allclose(embed(with_modules(MODULES["prompt"])), prompted, atol=1e-6)


def test_a_dense_layer_reads_the_pooled_vector(with_modules, toy_model):
    expected = embed(toy_model) @ KERNEL + BIAS
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(
        embed(with_modules(MODULES["normalised dense"])), expected, atol=1e-5
    )


def test_a_run_that_began_with_the_mean_keeps_it(with_modules, toy_reviews, tmp_path):
    folder = with_modules(MODULES["cls"])
    settings = {"model.name": folder, "data.name": toy_reviews}

    def train(workdir, **changes):
        return textgraft.train(configs.load("frozen", settings | changes), tmp_path / workdir)

    own, mean = train("own"), train("mean", **{"model.pooling": "mean"})
    assert own["test"]["loss"] != mean["test"]["loss"]
    np.testing.assert_allclose(embed(tmp_path / "own/model"), embed(folder), atol=1e-6)

    record = json.loads((path := tmp_path / "mean/run.json").read_text())
    del record["config"]["model"]["pooling"]  # As the first release wrote it.
    path.write_text(json.dumps(record))
    (tmp_path / "mean/results.json").unlink()
    assert train("mean")["test"] == mean["test"]
    np.testing.assert_allclose(
        embed(tmp_path / "mean/model"), embed(folder, pooling="mean"), atol=1e-6
    )


def test_modules_that_cannot_be_followed_are_reported(with_modules, toy_model, caplog):
    listing = with_modules(MODULES["cls"]) / "modules.json"
    listing.write_text(listing.read_text().replace("models.Normalize", "models.LSTM"))
    np.testing.assert_allclose(embed(listing.parent), embed(toy_model), atol=1e-6)
    assert "module of the type LSTM" in caplog.text
    listing.write_text("[{")
    with pytest.raises(UserError, match="cannot be read"):
        embed(listing.parent)


@pytest.mark.peers
@pytest.mark.parametrize("name", MODULES)
def test_its_vectors_are_those_of_sentence_transformers(with_modules, name):
    peer, folder = pytest.importorskip("sentence_transformers"), with_modules(MODULES[name])
    theirs = peer.SentenceTransformer(str(folder)).encode(TEXTS)
    np.testing.assert_allclose(embed(folder), theirs, atol=1e-5)


@pytest.mark.peers
def test_a_published_model_with_a_dense_layer_matches_too(hub_model):
    peer = pytest.importorskip("sentence_transformers")
    name = hub_model("sentence-transformers/distiluse-base-multilingual-cased-v2")
    theirs = peer.SentenceTransformer(name).encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(embed(name), theirs, atol=1e-5)


@pytest.mark.peers
@pytest.mark.parametrize("learner", ["frozen", "contrastive"])
def test_a_saved_classifier_gives_its_probabilities_there(hub_model, tmp_path, learner):
    peer = pytest.importorskip("sentence_transformers")
    name = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    texts = ["I loved it.", "A fine film.", "How dull!", "I hated it.", "Who is it?", "Is it on?"]
    labels = ["praise", "praise", "blame", "blame", "question", "question"]
    model = TextClassifier(name, learner, settings={"train.steps": 2, "train.batch_size": 8})
    model.fit(texts, labels).save(tmp_path)
    logits = peer.SentenceTransformer(str(tmp_path)).encode(TEXTS)
    np.testing.assert_allclose(
        scipy.special.softmax(logits, axis=1), model.predict_proba(TEXTS), atol=1e-4
    )
