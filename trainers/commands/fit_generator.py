"""`textgraft.fit`: a method's language model, for a training loop of the user's own."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import ArrayLike

from ... import data
from ...augment.registry import calls, check_task
from ...augment.table import METHODS
from ...configs.schema import AugmentConfig, Config, GeneratorConfig
from ...data.corpus import as_rows
from ...data.examples import MULTI_LABEL, SINGLE_LABEL
from ...data.tagging import read_entities
from ...data.targets import are_name_lists, read_labels
from ...errors import unknown
from ...models import ConditionalLM, ContextLM
from ..generators.language_model import LanguageModelProvider
from ..generators.providers import Providers


def fit(
    method: str,
    texts: Sequence[str] | Sequence[tuple[str, ...]],
    labels: ArrayLike | None,
    *,
    classes: Sequence[str] | None = None,
    config: GeneratorConfig | None = None,
    seed: int = 0,
    multi_label: bool = False,
    entities: Sequence[Iterable[tuple[int, int, str]]] | None = None,
    entity_types: Sequence[str] | None = None,
) -> ConditionalLM | ContextLM:
    """Fits the model that `cbert`, `contextual` or `mention_fill` takes, or finds it in the cache.

    Args:
        method: cbert, bert_prepend, bert_expand, contextual, contextual_label or mention_cbert.
        texts: Strings, or pairs of strings.
        labels: Class numbers from 0, rows of probabilities, or names. The model's `classes` has
            the names in the order of their numbers, which by default is alphabetical.
        classes: The name of each class number.
        multi_label: As for `data.encode`. Only contextual, which reads no label, can be fitted so.
        entities: As for `data.encode`, as are `entity_types`. mention_cbert needs them.
    """
    needs = {
        name: row.need
        for name, row in METHODS.items()
        if row.need and row.need.fitted and not row.generative
    }
    if method not in needs:
        raise unknown("method to fit", method, needs)
    rows = as_rows(texts)
    if labels is None and entities is not None:
        labels = np.ones((len(rows), 1))
    multi_label = multi_label or are_name_lists(labels)
    task = MULTI_LABEL if multi_label else SINGLE_LABEL
    check_task(calls(method, {}), task, entities is not None)
    soft, names = read_labels(labels, classes or None, len(rows), multi_label)
    examples = data.Examples.of(rows, soft, names or list(map(str, range(soft.shape[1]))), task)
    if entities is not None:
        marked, types = read_entities(rows, entities, entity_types)
        schema = dataclasses.replace(examples.schema, entity_types=types)
        examples = dataclasses.replace(examples, schema=schema, entities=marked)
    settings = Config(augment=AugmentConfig(method=method), generator=config or GeneratorConfig())
    provider = Providers(settings, examples, seed)[needs[method]]
    assert isinstance(provider, LanguageModelProvider)
    return provider.model
