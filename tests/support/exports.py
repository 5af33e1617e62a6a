"""Saved models with large random weights, and their exports beside `launch.py predict`."""

import json
import runpy
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

from textgraft import configs, data, launch
from textgraft.configs.schema import ModelConfig
from textgraft.models.encoders.load import Pretrained
from textgraft.models.encoders.save import save_sentence_encoder
from textgraft.models.encoders.sentence import SentenceEncoder
from textgraft.models.hf.hub import model_folder
from textgraft.trainers.learners.embedding import Embedder
from textgraft.trainers.learners.finetune import FineTuned
from textgraft.trainers.learners.linear_probe import LinearProbe
from textgraft.trainers.learners.logistic import Regression
from textgraft.trainers.learners.saved_model import save_model
from textgraft.trainers.learners.tagger import FittedTagger
from textgraft.trainers.learners.training_rows import TrainingRows

MAX_LENGTH = 16
TEXTS = [
    "good",
    "The film was not very good, and the cast was bad.",
    "",
    "the plot and the cast and the film and a very good well-known cast",
    "the plot and the cast and the film and a very good cast didn't",
    "the plot and the cast and the film and a very good cast 3.5 and",
    "  ",
    "a [SEP] good <s> film",
    "Café 映画 한국에서 🙂 good",
    "x" * 40,
]
"""Three of them have their fourteenth token of the toy's vocabulary inside a word."""


def with_random_weights(make):
    """Large ones, so that the output depends plainly on each token. Nothing is compiled."""
    rng = np.random.default_rng(0)

    def draw(path, x):
        mean = 1 if "scale" in jax.tree_util.keystr(path) else 0
        weights = rng.normal(mean, 0.3 if x.ndim > 1 else 0.1, x.shape)
        return jax.device_put(weights.astype(np.float32))

    return jax.tree.map_with_path(draw, nnx.eval_shape(make))


def with_tokenizer(toy_model, name, folder):
    """A checkpoint of the toy's size with the tokenizer of the model `name`."""
    shutil.copytree(toy_model, folder)
    shutil.copyfile(model_folder(name) / "tokenizer.json", folder / "tokenizer.json")
    config = json.loads((folder / "config.json").read_text())
    config["vocab_size"] = len(data.load_tokenizer(name))
    (folder / "config.json").write_text(json.dumps(config))
    base = Pretrained(str(folder), add_prompt=False)
    (new := folder / "new").mkdir()
    save_sentence_encoder(new, _sentence_encoder(base), base, 128, None)
    return str(new)


def save(folder, checkpoint, learner, schema, scope=None):
    base, rngs, classes = Pretrained(str(checkpoint)), nnx.Rngs, len(schema.classes)
    settings = ModelConfig(name=base.name, max_length=MAX_LENGTH)
    if learner == "finetune":
        network = with_random_weights(lambda: base.family.classifier(base.arch, classes, rngs(0)))
        model = FineTuned(network, base.tokenizer, schema, settings)
    elif learner == "tagger":
        tags = 1 + 2 * len(schema.entity_types)
        network = with_random_weights(lambda: base.family.tagger(base.arch, tags, classes, rngs(0)))
        model = FittedTagger(network, base, schema, MAX_LENGTH)
    else:
        shape = base.arch.hidden * (4 if schema.texts == 2 else 1), classes
        kernel = np.random.default_rng(0).normal(0, 2, shape).astype(np.float32)
        embed = Embedder(base, MAX_LENGTH, tuned=_sentence_encoder(base))
        model = LinearProbe(embed, Regression(kernel, kernel[0] / 8), schema)
    config = configs.Config(learner=learner, model=settings)
    save_model(folder, model, config, TrainingRows.of([("a training row",)]), scope=scope)
    return folder


def opened(folder):
    return runpy.run_path(str(Path(folder, "predict.py")))["Model"]()


def predicted(model, texts, *flags, column="text"):
    """The columns that `launch.py predict` adds to each text or pair."""
    source, out = Path(model).with_name("rows.jsonl"), Path(model).with_name("predicted.jsonl")
    rows = [{column: x} if not isinstance(x, tuple) else {"a": x[0], "b": x[1]} for x in texts]
    source.write_text("".join(json.dumps(row) + "\n" for row in rows))
    out.unlink(missing_ok=True)
    pair = ["--text-column=a", "--pair-column=b"] if "a" in rows[0] else []
    assert not launch.main(["predict", str(model), str(source), f"--out={out}", *pair, *flags])
    written = map(json.loads, out.read_bytes().splitlines())
    return [{name: cell for name, cell in row.items() if name not in rows[0]} for row in written]


def nearly(value, tolerance=1e-4):
    """`pytest.approx` for the numbers anywhere in nested lists and dicts."""
    if isinstance(value, dict):
        return {key: nearly(item, tolerance) for key, item in value.items()}
    if isinstance(value, list):
        return [nearly(item, tolerance) for item in value]
    return pytest.approx(value, abs=tolerance) if isinstance(value, float) else value


def _sentence_encoder(base):
    encoder = with_random_weights(lambda: base.family.encoder(base.arch, nnx.Rngs(0)))
    return SentenceEncoder(encoder, ("mean",), 0, ())
