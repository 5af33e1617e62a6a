from .base import Augmentation, per_row
from .batch import Batch, Role
from .combinators import chain, maybe, one_of, with_donors, with_originals, without_originals
from .controls import duplicate, label_smoothing
from .easy import aeda, eda, eda_delete, eda_insert, eda_replace, eda_swap, synonym
from .editing import edit_words
from .interpolation import embedmix, tmix
from .kernels import mix_labels, replace_words, splice
from .loss import loss_weights
from .mixing import randmix, treemix
from .replacing import cbert, contextual
from .saliency import ssmix, with_saliency
from .synonyms import Synonyms
from .text_smoothing import smoothing

__all__ = [
    "Augmentation",
    "Batch",
    "Role",
    "Synonyms",
    "aeda",
    "cbert",
    "chain",
    "contextual",
    "duplicate",
    "eda",
    "eda_delete",
    "eda_insert",
    "eda_replace",
    "eda_swap",
    "edit_words",
    "embedmix",
    "label_smoothing",
    "loss_weights",
    "maybe",
    "mix_labels",
    "one_of",
    "per_row",
    "randmix",
    "replace_words",
    "smoothing",
    "splice",
    "ssmix",
    "synonym",
    "tmix",
    "treemix",
    "with_donors",
    "with_originals",
    "with_saliency",
    "without_originals",
]
