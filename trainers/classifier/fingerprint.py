"""What makes a fine-tuning run the run it is, as run.json records it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ... import data
from ...augment import registry
from ...configs.schema import Config, ModelConfig
from ...models.encoders.load import Pretrained
from ...models.hf.hub import model_digest
from ...models.word_level.classifiers import WORD_CLASSIFIERS
from ...storage import digest
from .inputs import TrainingInputs


def describe_run(config: Config, splits: data.Splits, inputs: TrainingInputs) -> dict[str, Any]:
    """The config with every option spelt out, and digests of what its names stand for."""
    settings = dataclasses.asdict(config)
    settings["augment"]["options"] = dict(inputs.calls)
    settings["model"]["dtype"] = config.model.precision
    return {
        "kind": "classifier",
        "config": settings,
        "classes": splits.train.classes,
        "data": describe_data(vars(splits)),
        "model": _describe_model(config.model),
        **inputs.identity(),
    }


def describe_data(splits: Mapping[str, data.Examples | None]) -> dict[str, Any]:
    return {
        f"{name}_digest": split and digest([list(split.texts), split.probabilities.tolist()])
        for name, split in splits.items()
    }


def defaults(config: Config) -> dict[str, Any]:
    """What to assume of a setting or an option that did not exist when a workdir was begun."""
    settings = dataclasses.asdict(Config())
    settings["augment"]["options"] = dict(registry.calls(config.augment.method, {}))
    return {"config": settings, "ahead": []}


def harmless_keys(config: Config, inputs: TrainingInputs) -> list[str]:
    """The keys that may change between the starts of one run."""
    keys = ["description", "augment.show", "train.checkpoint_every", "generator.max_requests"]
    uses = {
        "parser": inputs.needs_spans,
        "generator": inputs.generates,
        "train": not config.model.frozen,
    }
    for section, used in uses.items():
        if not used:
            keys += [f"{section}.{name}" for name in vars(getattr(config, section))]
    return [f"config.{key}" for key in keys]


def _describe_model(model: ModelConfig) -> dict[str, Any]:
    if model.name in WORD_CLASSIFIERS:
        return {"vocabulary": model.tokenizer and data.load_tokenizer(model.tokenizer).vocabulary}
    architecture = Pretrained(model.name, dropout=model.dropout, dtype=model.precision).arch
    return {
        "digest": model_digest(model.name),
        "vocabulary": data.load_tokenizer(model.name).vocabulary,
        "architecture": dataclasses.asdict(architecture),
    }
