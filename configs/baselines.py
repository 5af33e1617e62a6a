"""The mixup and generative methods that the four papers compare with, on SST-2."""

from dataclasses import replace

from .schema import AugmentConfig, Config
from .smoothing import few_shot
from .treemix import SST2


def _fitted(method: str, epochs: int) -> Config:
    config = few_shot(method, "sst2")
    return replace(config, generator=replace(config.generator, epochs=epochs))


_REVIEWS = {"text_type": "movie review", "label_type": "sentiment"}

CONFIGS = {
    **{
        f"{method}_sst2": replace(
            SST2,
            description=f"treemix_sst2 with {method} in TreeMix's place",
            augment=AugmentConfig(method=method),
        )
        for method in ("ssmix", "embedmix", "tmix")
    },
    "gpt2_context_sst2": _fitted("gpt2_context", 25),
    "bart_word_sst2": _fitted("bart_word", 30),
    "bart_span_sst2": _fitted("bart_span", 30),
    "back_translation_sst2": few_shot("back_translation", "sst2"),
    "gpt3mix_sst2": replace(
        few_shot("gpt3mix", "sst2"), augment=AugmentConfig(method="gpt3mix", options=_REVIEWS)
    ),
}
