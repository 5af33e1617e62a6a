"""A finished run's classifier, in a folder that stands alone. For the BERT family, that is a
Hugging Face folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors.numpy
from flax import nnx

from ... import data, hosts
from ...configs.schema import ModelConfig
from ...data.vocabulary import WordTokenizer
from ...errors import UserError
from ...models import load_classifier
from ...models.encoders.load import Pretrained
from ...models.encoders.save import copy_encoder, save_classifier
from ...models.encoders.sentence import SentenceEncoder
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from ..workdir import records
from ..workdir.checkpoints import by_path
from .logistic import Regression

_RECORD = "textgraft.json"
_WEIGHTS = "model.safetensors"
_HEAD = "head.safetensors"


class SavedModel(NamedTuple):
    """`texts` is the number of texts in a row. With a `head`, `model` is a frozen encoder."""

    model: Any
    tokenizer: data.Tokenizer
    classes: Sequence[str]
    texts: int
    max_length: int
    head: Regression | None = None


@hosts.on_first
def save_model(path: Path, saved: SavedModel, config: ModelConfig) -> None:
    path.mkdir(exist_ok=True)
    record = {"classes": saved.classes, "texts": saved.texts, "max_length": saved.max_length}
    if saved.head is not None:
        record["network"] = "frozen"
        copy_encoder(path, Pretrained(config.name), saved.max_length)
        safetensors.numpy.save_file(saved.head._asdict(), path / _HEAD)
    elif config.name not in WORD_CLASSIFIERS:
        save_classifier(path, saved.model, Pretrained(config.name), saved.classes, saved.max_length)
    else:
        record["network"] = config.name
        safetensors.numpy.save_file(by_path(jax.device_get(saved.model)), path / _WEIGHTS)
        if isinstance(saved.tokenizer, WordTokenizer):
            record["words"] = saved.tokenizer.written
        else:
            saved.tokenizer.backend.save(str(path / "tokenizer.json"))
            (path / "config.json").write_text(json.dumps({"model_type": config.name}))
    records.write_json(path / _RECORD, record)  # Last, so that its presence vouches for the rest.


def load_model(path: Path) -> SavedModel:
    """From a finished run's workdir, or from its `model` folder, wherever that has been moved."""
    path = path.expanduser().absolute()
    path = path if (path / _RECORD).exists() else path / "model"
    if (record := records.read_json(path / _RECORD)) is None:
        if (records.read_json(path.parent / "run.json") or {}).get("kind") != "classifier":
            raise UserError(f"{path.parent} is no classifier's workdir or model folder.")
        if (path.parent / "results.json").exists():
            raise UserError(f"{path} is missing. If it was moved, give its new path instead.")
        raise UserError(f"The run in {path.parent} has not finished. Run its command again.")
    words, classes, head = record.get("words"), record["classes"], None
    tokenizer = WordTokenizer.of(words) if words else data.load_tokenizer(str(path))
    if network := WORD_CLASSIFIERS.get(record.get("network", "")):
        abstract = nnx.eval_shape(lambda: network(len(tokenizer), len(classes), 0.0, nnx.Rngs(0)))
        weights = _read(path / _WEIGHTS, list(by_path(abstract)))
        model = jax.tree.unflatten(jax.tree.structure(abstract), jax.device_put(weights))
    elif record.get("network") == "frozen":
        head = Regression(*_read(path / _HEAD, Regression._fields))
        model = SentenceEncoder(Pretrained(str(path)).encoder())
    else:
        model = load_classifier(str(path))
    return SavedModel(model, tokenizer, classes, record["texts"], record["max_length"], head)


def _read(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    try:
        weights = safetensors.numpy.load_file(path)
        return [weights[name] for name in names]
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is damaged ({error}).") from error
