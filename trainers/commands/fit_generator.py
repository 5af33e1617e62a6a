"""`textgraft.fit`: a method's language model, for a training loop of the user's own."""

from collections.abc import Sequence

from jaxtyping import ArrayLike

from ... import data
from ...augment.registry import METHODS
from ...configs.schema import AugmentConfig, Config, GeneratorConfig
from ...data.corpus import as_rows
from ...data.targets import read_labels
from ...errors import unknown
from ...models import ConditionalLM, ContextLM
from ..generators.language_model import LanguageModelProvider
from ..generators.providers import Providers


def fit(
    method: str,
    texts: Sequence[str] | Sequence[tuple[str, ...]],
    labels: ArrayLike,
    *,
    classes: Sequence[str] | None = None,
    config: GeneratorConfig | None = None,
    seed: int = 0,
) -> ConditionalLM | ContextLM:
    """Fits the model that `augment.cbert` or `augment.contextual` takes, or finds it in the cache.

    Args:
        method: cbert, bert_prepend, bert_expand, contextual or contextual_label.
        texts: Strings, or pairs of strings.
        labels: Class numbers from 0, rows of probabilities, or names. The model's `classes` has
            the names in the order of their numbers, which by default is alphabetical.
        classes: The name of each class number.
    """
    needs = {
        name: row.need
        for name, row in METHODS.items()
        if row.need and row.need.fitted and not row.generative
    }
    if method not in needs:
        raise unknown("method to fit", method, needs)
    rows = as_rows(texts)
    soft, names = read_labels(labels, classes or None, len(rows))
    examples = data.Examples.of(rows, soft, names or list(map(str, range(soft.shape[1]))))
    settings = Config(augment=AugmentConfig(method=method), generator=config or GeneratorConfig())
    provider = Providers(settings, examples, seed)[needs[method]]
    assert isinstance(provider, LanguageModelProvider)
    return provider.model
