"""What makes a classifier's run the run it is, as run.json records it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ... import data
from ...augment import registry
from ...configs.learners import FINETUNE, FROZEN
from ...configs.schema import Config
from ...models.hf.hub import model_digest
from ...storage import digest
from .inputs import TrainingInputs


def describe_run(splits: data.Splits, inputs: TrainingInputs) -> dict[str, Any]:
    """The config with every option spelt out, and digests of what its names stand for."""
    config = inputs.config
    settings = dataclasses.asdict(config)
    settings["learner"] = config.learner_name
    settings["model"]["frozen"] = config.learner_name == FROZEN
    settings["augment"]["options"] = dict(inputs.calls)
    settings["model"]["dtype"] = config.model.precision
    return {
        "kind": "classifier",
        "config": settings,
        "classes": splits.train.classes,
        "data": describe_data(vars(splits)),
        "model": _describe_model(inputs),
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
    # The first release recorded only `model.frozen`, which is compared too.
    settings["learner"] = FROZEN if config.learner_name == FROZEN else FINETUNE
    settings["augment"]["options"] = dict(registry.calls(config.augment.method, {}))
    return {"config": settings, "ahead": []}


def harmless_keys(inputs: TrainingInputs) -> list[str]:
    """The keys that may change between the starts of one run."""
    keys = ["description", "augment.show", "train.checkpoint_every", "generator.max_requests"]
    uses = {
        "parser": inputs.needs_spans,
        "generator": inputs.generates,
        "train": inputs.learner.updates,
    }
    for section, used in uses.items():
        if not used:
            keys += [f"{section}.{name}" for name in vars(getattr(inputs.config, section))]
    return [f"config.{key}" for key in keys]


def _describe_model(inputs: TrainingInputs) -> dict[str, Any]:
    if (pretrained := inputs.pretrained) is None:
        name = inputs.config.model.tokenizer
        return {"vocabulary": name and data.load_tokenizer(name).vocabulary}
    return {
        "digest": model_digest(pretrained.name),
        "vocabulary": pretrained.tokenizer.vocabulary,
        "architecture": dataclasses.asdict(pretrained.arch),
    }
