"""Writes a classifier or an encoder as a folder that Hugging Face's libraries load."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokenizers
from flax import nnx

from ..hf.hub import TOKENIZER_FILES, model_folder, weight_files
from ..hf.weights import WeightNames, write_tensors
from .bert import Classifier, Tagger
from .load import Pretrained
from .sentence import Dense, SentenceEncoder
from .sentence_modules import write_modules


def save_classifier(
    folder: Path,
    model: Classifier,
    base: Pretrained,
    classes: Sequence[str],
    max_length: int,
    multi_label: bool = False,
) -> None:
    """Saves `model` with the config and tokenizer of `base`, the checkpoint that it began as."""
    _save_weights(folder, model, base.family.names)
    _save_config(
        folder,
        base,
        architectures=[f"{base.family.class_prefix}ForSequenceClassification"],
        dtype="float32",
        problem_type="multi_label_classification" if multi_label else "single_label_classification",
        id2label=dict(enumerate(classes)),
        label2id={name: number for number, name in enumerate(classes)},
    )
    _save_tokenizer(folder, base, max_length)


def save_tagger(
    folder: Path, model: Tagger, base: Pretrained, tags: Sequence[str], max_length: int
) -> None:
    """Saves all of `model` but its head for intents, which transformers has no place for."""
    parts = {str(name): part for name, part in nnx.iter_children(model) if name != "intent"}
    _save_weights(folder, nnx.Dict(**parts), base.family.tagger_names)
    _save_config(
        folder,
        base,
        architectures=[f"{base.family.class_prefix}ForTokenClassification"],
        dtype="float32",
        id2label=dict(enumerate(tags)),
        label2id={name: number for number, name in enumerate(tags)},
        **_with_depth(base, model.encoder.arch.depth),
    )
    _save_tokenizer(folder, base, max_length)


def _with_depth(base: Pretrained, depth: int) -> dict[str, object]:
    """The settings of its config.json that change if only its lowest layers are kept."""
    changes: dict[str, object] = {
        key: depth for key in ("num_hidden_layers", "n_layers") if key in base.config
    }
    if kinds := base.config.get("layer_types"):
        changes["layer_types"] = kinds[:depth]
    return changes


def save_sentence_encoder(
    folder: Path,
    tuned: SentenceEncoder | None,
    base: Pretrained,
    max_length: int,
    head: Dense | None,
) -> None:
    """Saves the `tuned` encoder, or with None, a copy of the checkpoint `base`."""
    write_modules(folder, base.modules, base.arch.hidden, max_length, head)
    if tuned:
        _save_weights(folder, nnx.Dict(encoder=tuned.encoder), base.family.names)
        _save_config(
            folder, base, architectures=[f"{base.family.class_prefix}Model"], dtype="float32"
        )
    else:
        for file in [model_folder(base.name) / "config.json", *weight_files(base.name)]:
            shutil.copyfile(file, folder / file.name)
    _save_tokenizer(folder, base, max_length)


def _save_weights(folder: Path, model: nnx.Module, names: WeightNames) -> None:
    tensors = {}
    for path, parameter in nnx.to_flat_state(nnx.state(model, nnx.Param)):
        name, value = names.translate(path), np.asarray(parameter[...])
        if path[0] == "encoder" or name.startswith("pooler."):
            name = names.prefix + name
        tensors[name] = np.ascontiguousarray(value.T if path[-1] == "kernel" else value)
    write_tensors(folder / "model.safetensors", tensors, {"format": "pt"})


def _save_config(folder: Path, base: Pretrained, **changes: object) -> None:
    stale = ("_name_or_path", "num_labels", "_num_labels", "torch_dtype", "finetuning_task")
    config = {key: value for key, value in base.config.items() if key not in stale} | changes
    (folder / "config.json").write_text(json.dumps(config, indent=2))


def _save_tokenizer(folder: Path, base: Pretrained, max_length: int) -> None:
    """Saves the tokenizer so that transformers gives the ids that the model was trained on."""
    for pattern in TOKENIZER_FILES:
        for file in model_folder(base.name).glob(pattern):
            shutil.copyfile(file, folder / file.name)
    backend, path = base.tokenizer.backend, folder / "tokenizer_config.json"
    backend.save(str(folder / "tokenizer.json"))
    settings = json.loads(path.read_bytes()) if path.exists() else {}
    settings |= {"model_max_length": max_length, "split_special_tokens": True}
    if isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel):
        settings["add_prefix_space"] = True
    path.write_text(json.dumps(settings, indent=2))
