"""The settings and data hashes that identify a classifier's run, as run.json records them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from .. import data
from ..augment import registry
from ..configs.learners import LEARNERS
from ..configs.overrides import override
from ..configs.schema import Config
from ..models.hf.hub import model_digest
from ..models.word_level.classifiers import WORD_CLASSIFIERS
from ..storage import digest
from .chain import Chain
from .generators.digests import describe_data
from .generators.providers import needs_of
from .learners.base import pretrained_encoder
from .workdir.code_digest import code_digest
from .workdir.records import Run, flatten


def describe_run(splits: data.Splits, chain: Chain) -> Run:
    """The config with every default spelt out, and digests of what its names stand for."""
    config = chain.config
    spelt = dataclasses.replace(
        config,
        model=dataclasses.replace(config.model, dtype=config.model.precision),
        augment=dataclasses.replace(config.augment, options=dict(chain.calls)),
        validation=dataclasses.replace(config.validation, metric=chain.task.main_metric),
    )
    run = Run.of(
        "classifier",
        spelt,
        _harmless_keys(chain),
        classes=splits.train.classes,
        data=describe_data(vars(splits)) | describe_origins(splits.train),
        model=_describe_model(config),
        hooks=_describe_hooks(chain),
        **chain.identity,
    )
    run.defaults["config"]["augment"]["options"] = dict(registry.calls(config.augment.method, {}))
    run.defaults["config"]["validation"]["metric"] = splits.train.schema.task.main_metric
    return run


def describe_origins(rows: data.Examples) -> dict[str, str | None]:
    """Which rows are copies of which decides the folds."""
    return {"origins_digest": rows.origins and digest([part.tolist() for part in rows.origins])}


def with_pinned(config: Config, record: Mapping[str, Any] | None) -> Config:
    """`config`, with a stored run's own values for the defaults that have changed since it began.

    The default precision follows the device, so a run keeps its own on another machine.
    """
    if record is None or record.get("kind") != "classifier":
        return config
    stored, now = flatten(record["config"]), flatten(dataclasses.asdict(config))
    pinned = dict(record.get("pinned", {}))
    if (
        stored["model.name"] == config.model.name
        and stored["model.dtype"] != config.model.precision
    ):
        pinned["model.dtype"] = None
    kept = {key: stored[key] for key in pinned if now[key] == pinned[key] != stored[key]}
    return override(config, kept) if kept else config


def chosen_settings(record: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a command chose for a stored run, where it would now choose otherwise."""
    stored = flatten(record or {})
    return {key: stored[f"config.{key}"] for key in stored.get("chosen", ())}


def _harmless_keys(chain: Chain) -> list[str]:
    """The settings that may change between the starts of one run."""
    learner = LEARNERS[chain.config.learner]
    keys = ["augment.show", "train.checkpoint_every", "generator.max_requests"]
    # Where these matter, the generator's or the teacher's identity tells them.
    keys += ["generator.label_vectors", "generator.teacher_learner"]
    keys += ["data.multi_label", "data.entities"]  # What they change is in the digests of the rows.
    if not learner.embeds:
        keys += ["model.pooling", "model.add_prompt"]
    if not (learner.tags or (learner.embeds and learner.updates)):
        keys += ["model.tuned_layers"]
    uses = {
        "parser": chain.needs_spans,
        "generator": bool(chain.offline or needs_of(chain.calls)),
        "train": learner.updates,
        "consistency": chain.self_labelled,
    }
    for section, used in uses.items():
        if not used:
            keys += [f"{section}.{name}" for name in vars(getattr(chain.config, section))]
    return keys


def _describe_hooks(chain: Chain) -> str | None:
    """A digest of those that shape the results, if there are any."""
    optimiser, metrics = chain.hooks.optimiser, chain.hooks.metrics
    return code_digest([optimiser, metrics]) if optimiser or metrics else None


def _describe_model(config: Config) -> dict[str, Any]:
    if config.model.name in WORD_CLASSIFIERS:
        name = config.model.tokenizer
        return {"vocabulary": name and data.load_tokenizer(name).vocabulary}
    pretrained = pretrained_encoder(config.model)
    return {
        "digest": model_digest(pretrained.name),
        "vocabulary": pretrained.tokenizer.vocabulary,
        "architecture": dataclasses.asdict(pretrained.arch),
        "modules": pretrained.modules_digest if LEARNERS[config.learner].embeds else None,
    }
