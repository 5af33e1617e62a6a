"""Builds a learner's `TrainingData`. This fits generators, makes copies, parses and tokenises."""

import collections
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from .. import data
from ..augment import Augmentation
from ..augment.options import at_step
from ..configs.learners import LEARNERS
from ..data.examples import NO_CLASSES, Text
from ..data.parsing import parse_examples
from ..data.windows import in_windows
from ..errors import UserError
from ..models.packing import shared_width
from ..storage import digest
from .chain import Chain, edits_text
from .defaults import copies_for_epochs
from .generators.digests import rows_digest
from .generators.providers import Providers
from .learners.base import TrainingData, pretrained_encoder
from .learners.embedding import frozen_embedder
from .learners.label_names import usable_names, with_names_as_rows
from .loop.evaluation import warn_of_cuts
from .loop.loader import Loader, SemiSupervisedLoader
from .offline.copy import Copy
from .runtime.memory import release_memory

log = logging.getLogger(__name__)

_NOISY_ROWS = 1000


def prepare(rows: data.Examples, chain: Chain, *, shared_programs: bool = False) -> TrainingData:
    """With `shared_programs`, batches get a width that other runs' rows are likely to have too."""
    config, pool = chain.config, _taught(chain, len(rows))
    learner, names = LEARNERS[config.learner], None
    if learner.embeds:
        untuned = frozen_embedder(pretrained_encoder(config.model), config.model.max_length)
        names = usable_names(rows, untuned)
    if names and not learner.offline:
        pool = with_names_as_rows(pool, names)
    if learner.tags and chain.tokenizer:  # A quarter of each window is left for its row to grow.
        pool = in_windows(pool, chain.tokenizer, config.model.max_length * 3 // 4)
    copies = _offline_copies(chain, pool) if chain.offline else []
    training = TrainingData(
        rows,
        chain.task,
        chain.hooks,
        copies,
        config.augment.gamma,
        config.augment.originals,
        _balancing_weights(rows) if config.class_weights else None,
        names,
    )
    if chain.stabilises:
        return dataclasses.replace(training, noisy=_noisy_texts(chain, rows, copies))
    if learner.offline:
        return training

    texts = [*pool.texts, *(copy.texts for copy in copies)]
    labels = np.array([*pool.probabilities, *(copy.labels for copy in copies)], np.float32)
    tokenizer = chain.tokenizer or data.word_tokenizer(text for row in texts for text in row)
    augmentation = chain.in_step(_providers(chain, pool), tokenizer, texts)
    parses = parse_examples(pool, config.parser) if augmentation.needs_spans else None
    limit, entities = config.model.max_length, None
    if pool.entities is not None:
        entities = [*pool.entities, *(copy.entities for copy in copies)]
    corpus = data.encode(
        texts,
        labels,
        tokenizer,
        parses=parses,
        max_length=limit,
        raw=config.augment.raw,
        multi_label=rows.schema.multi_label,
        entities=entities,
        entity_types=rows.schema.entity_types,
    )
    warn_of_cuts("training", [row.cut for row in corpus.rows], limit)
    corpus = corpus.narrowed(2 if augmentation.lengthens else 1)
    if shared_programs:
        corpus = dataclasses.replace(corpus, width=min(shared_width(corpus.width), limit))

    scheduled = bool(config.augment.schedule) and not copies
    donors = _stand_ins(copies, len(pool)) if copies else _donors(corpus, augmentation, scheduled)
    common = corpus, config.train.batch_size, config.seed, donors
    loader = Loader(*common, len(pool))
    if chain.self_labelled:
        ratio = config.consistency.ratio
        loader = SemiSupervisedLoader(*common, len(rows), len(rows.unlabelled), ratio)
    loader.scheduled = augmentation if scheduled else None
    loader.updates_per_batch = config.train.updates_per_batch
    return dataclasses.replace(training, augmentation=augmentation, loader=loader)


def count_copies(copies: Sequence[Copy]) -> dict[str, int]:
    """How many were kept, and how many were rejected for each reason."""
    return dict(collections.Counter(copy.problem or "kept" for copy in copies))


def _balancing_weights(rows: data.Examples) -> Float[np.ndarray, " class"]:
    """scikit-learn's "balanced" class weights."""
    sizes = np.sum(rows.weights[:, None] * rows.probabilities, axis=0)
    return sizes.sum() / np.count_nonzero(sizes) / np.where(sizes > 0, sizes, 1)


def _taught(chain: Chain, labelled: int) -> data.Examples:
    """The chain's rows. Those after the `labelled` ones get a teacher's labels, if there is one."""
    pool, teacher = chain.providers.rows, chain.teacher
    if teacher is None or len(pool) == labelled:
        return pool
    options = next(call.options for call in chain.calls if call.method.relabels)
    logits = teacher.logits(pool.texts[labelled:]) / options["temperature"]
    labels = np.vstack([pool.probabilities[:labelled], teacher.schema.task.probabilities(logits)])
    return data.Examples.of(pool.texts, labels, pool.classes, pool.schema.task_name)


def _providers(chain: Chain, pool: data.Examples) -> Providers:
    """New ones, which hold their models for no longer than their user does."""
    return Providers(chain.config, pool, chain.providers.seed, chain.teacher)


def _copies(chain: Chain, pool: data.Examples) -> list[Copy]:
    providers = _providers(chain, pool)
    key = _copies_key(chain, providers)
    keys = [digest([key, number]) for number in range(_copies_per_row(chain, len(pool)))]
    return chain.pipeline(providers).copies_of_each_row(keys)


def _offline_copies(chain: Chain, pool: data.Examples) -> list[Copy]:
    config, made = chain.config, _copies(chain, pool)
    counts = count_copies(made)
    listed = ", ".join(f"{count} {why}" for why, count in sorted(counts.items()))
    if "kept" not in counts:
        raise UserError(
            f"{config.augment.method} made no copy to train on ({listed}). Check that its "
            "model suits the language, and look at `launch.py augment --preview`."
        )
    few = counts["kept"] < len(made) / 2
    log.log(logging.WARNING if few else logging.INFO, f"Of {len(made)} copies: {listed}.")
    if LEARNERS[config.learner].updates:
        release_memory()
    return made


def _noisy_texts(
    chain: Chain, rows: data.Examples, copies: Sequence[Copy]
) -> list[tuple[Text, Text]]:
    """Each text with each of its copies. If the rows are few, unlabelled ones make up for that."""
    noisy = [(rows.texts[copy.row], copy.texts) for copy in copies if not copy.problem]
    order = np.random.default_rng(chain.providers.seed).permutation(len(rows.unlabelled))
    if texts := [rows.unlabelled[row] for row in order[: max(0, _NOISY_ROWS - len(rows))]]:
        pool = data.Examples.of(texts, np.ones((len(texts), 1), np.float32), NO_CLASSES)
        made = _copies(chain, pool)
        noisy += [(texts[copy.row], copy.texts) for copy in made if not copy.problem]
    return noisy


def _copies_per_row(chain: Chain, rows: int) -> int:
    """Copies that replace their rows are new in each epoch, or the real words would be lost."""
    config, adds = chain.config, any(call.method.adds for call in chain.offline)
    replace = edits_text(chain.offline) and not adds
    if replace and config.generator.copies == 1 and not LEARNERS[config.learner].offline:
        return copies_for_epochs(config.train, rows)
    return config.generator.copies


def _copies_key(chain: Chain, providers: Providers) -> dict[str, Any]:
    """All that shapes a round of offline copies, but for its number."""
    settings = dataclasses.asdict(chain.config.generator)
    del settings["copies"], settings["max_requests"]
    return {
        **chain.identity,
        "generators": [provider.cache_key for provider in providers.of(chain.offline)],
        "judge": chain.judge.cache_key if chain.judge else None,
        "calls": chain.offline,
        "settings": settings,
        "raw": chain.config.augment.raw,
        "seed": providers.seed,
        "rows": rows_digest(providers.rows),
    }


def _donors(corpus: data.Corpus, augmentation: Augmentation, scheduled: bool) -> Any:
    if augmentation.donor_tags is None:
        return None
    donors = data.Donors(corpus, at_step(augmentation, 0))
    if not (scheduled or donors.any()):
        raise UserError(
            f"{augmentation.name} can change no training row: none has a partner. TreeMix needs "
            "rows of 7 or more words at its default ratios, and same_category needs trees with "
            "categories. Try randmix, or a larger --config.augment.options.max_ratio."
        )
    return donors.draw


def _stand_ins(copies: Sequence[Copy], rows: int) -> Any:
    """Makes a donor of each row's copy for the epoch. The corpus has the copies after the rows."""
    usable = np.array([not copy.problem for copy in copies]).reshape(-1, rows)
    table = np.where(usable, rows + np.arange(usable.size).reshape(usable.shape), np.arange(rows))
    return lambda rows, seed, copy: table[copy % len(table), rows]
