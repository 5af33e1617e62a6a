"""Runs a writer: gives it its model, keeps its drafts on disk, and screens them."""

import dataclasses
import functools
import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...augment.generative.back_translation import Translators
from ...augment.generative.base import PAIR, Draft, FittedWriter, Job, Writer
from ...augment.generative.filters import UNCHANGED, Screen
from ...augment.generative.gpt3mix import LocalCompleter
from ...augment.registry import Step
from ...data.corpus import as_patterns
from ...errors import UserError
from ...models.decoders.generate import Author
from ...models.decoders.load import load_transformer, transformer_shell
from ...models.decoders.tokenizer import load_codec
from ...models.hf.hub import model_digest, read_config
from ...storage import Shelf, digest
from ...words import split_words
from ..generators.cached_fit import fit_model
from ..generators.endpoint import Endpoint
from ..generators.provider import Generators
from ..generators.seq2seq_data import Lessons
from ..loop.objectives import Continuing
from ..workdir.records import FORMAT
from .copy import Copy

log = logging.getLogger(__name__)

_CHUNK = 256  # Drafts between saves.


class Drafting:
    """Checks its settings at once. A model is fitted or loaded only when a draft is not on disk."""

    def __init__(
        self, generators: Generators, step: Step, seed: int, protect: Sequence[Any]
    ) -> None:
        assert step.method.need is not None
        self.generators, self.step, self.need, self.seed = generators, step, step.method.need, seed
        self.writer: Writer = step.method.function(**step.options)
        self.needs_donor, self.needs_spans = self.writer.needs_partner, False
        rows = generators.rows
        self.labels = [" ".join(name.replace("_", " ").split()) or name for name in rows.classes]
        if self.writer.reads_label and len(set(self.labels)) < len(self.labels):
            raise UserError(
                f"{step.name} reads labels by name, and two differ only in _ or spaces."
            )
        if self.needs_donor and len(rows) < 2:
            raise UserError(f"{step.name} shows a model two rows, and there is only one.")
        self.model, names = self._model()
        self.identity: dict[str, Any] = {
            "step": step,
            "model": generators.identity(self.need),
            "labels": self.labels,
        }
        self.identity["back"] = list(map(model_digest, names[1:]))
        if self.need.fitted:
            self.identity["fit"] = [dataclasses.asdict(self._settings()), generators.seed]

        reserved = {token for name in names for token in load_codec(name).specials.values()}
        reserved |= {PAIR.strip(), *self.writer.markers}
        most = self.writer.most_words
        leaks = {*rows.classes, *self.labels} if self.writer.reads_label else set()
        patterns = as_patterns([name for name in sorted(leaks) if name.strip()])
        self.screen = Screen(rows.texts, reserved, patterns, as_patterns(protect), most)
        lengths = ([len(split_words(text)) * len(row) for text in row] for row in rows.texts)
        if most and (cut := sum(max(row) > most for row in lengths)):
            log.warning(f"{step.name} reads only the first {most} words of {cut} long rows.")

    def __call__(self, copies: Sequence[Copy]) -> Iterator[Copy]:
        shelf = Shelf("draft", f"v{FORMAT}-{digest(self.identity)}")
        for first in range(0, len(copies), _CHUNK):
            chunk, jobs = zip(*map(self._job, copies[first : first + _CHUNK]), strict=True)
            keys = list(map(json.dumps, jobs))
            drafts = shelf.read(keys, lambda entry: Draft(tuple(entry[0]), *entry[1:]))
            if missing := {k: job for k, job in zip(keys, jobs, strict=True) if k not in drafts}:
                new = dict(zip(missing, self.writer(self.model, [*missing.values()]), strict=True))
                shelf.write(new)
                drafts |= new
            for copy, job, key in zip(chunk, jobs, keys, strict=True):
                texts, labels, problem = drafts[key]
                problem = problem or self.screen(job, texts)
                if problem == UNCHANGED and copy.texts != self.generators.rows.texts[copy.row]:
                    yield copy  # An earlier method has changed it.
                elif problem:
                    yield copy._replace(problem=problem)
                else:
                    soft = copy.labels if labels is None else np.array(labels, np.float32)
                    yield copy._replace(texts=texts, labels=soft)

    def load(self) -> None:
        if self.need.fitted:
            _ = self.model.model

    def _job(self, copy: Copy) -> tuple[Copy, Job]:
        rows, rng = self.generators.rows, np.random.default_rng([self.seed, copy.row, copy.number])
        job = Job(
            copy.texts, self.labels[copy.labels.argmax()], copy.number, int(rng.integers(2**63))
        )
        if not self.needs_donor:
            return copy, job
        donor = int(copy.row + rng.integers(1, len(rows))) % len(rows)
        partner = Job(rows.texts[donor], self.labels[rows.labels[donor]])
        return copy._replace(donor=donor), job._replace(partner=partner)

    def _model(self) -> tuple[Any, list[str]]:
        """What the writer is called with, and the checkpoints behind it."""
        config = self.generators.config
        if config.endpoint and self.need == ("causal", None):
            return Endpoint(config, self.labels), []
        name = self.generators.name(self.need.kind)
        if self.need.fitted:
            return _author(name, functools.partial(self._fitted, name)), [name]
        author = _author(name)
        if self.need.kind == "causal":
            return LocalCompleter(author, self.labels), [name]
        kind = read_config(name)["model_type"]
        back = config.back or (name if kind == "t5" else _reversed(name))
        read_config(back, [kind])
        return Translators(author, author if back == name else _author(back), kind == "t5"), [
            name,
            back,
        ]

    def _settings(self) -> Any:
        assert isinstance(self.writer, FittedWriter)
        return self.generators.settings(self.writer.learning_rate)

    def _fitted(self, name: str) -> Any:
        writer, rows, seed = self.writer, self.generators.rows, self.generators.seed
        assert isinstance(writer, FittedWriter)
        labelled = [
            (texts, self.labels[i]) for texts, i in zip(rows.texts, rows.labels, strict=True)
        ]
        return fit_model(
            functools.partial(load_transformer, name),
            self.model.shell,
            Lessons.of(writer, self.model.codec, labelled, seed, self.model.max_length),
            Continuing(writer.label_smoothing),
            self._settings(),
            seed,
            {**self.generators.identity(self.need), "course": writer.course},
            f"Fitting {self.step.name}",
        )


def _author(name: str, load: Callable[[], Any] | None = None) -> Author:
    shell = transformer_shell(name)
    return Author(load_codec(name), shell, load or functools.partial(load_transformer, name))


def _reversed(name: str) -> str:
    """opus-mt-de-en for opus-mt-en-de."""
    if not (match := re.fullmatch(r"(.*opus-mt-(?:tc-big-)?)(\w+)-(\w+)/?", name)):
        raise UserError(f"{name} translates one way. Name the way back with generator.back.")
    return f"{match[1]}{match[3]}-{match[2]}"
