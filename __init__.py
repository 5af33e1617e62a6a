"""Text data augmentation in JAX and Flax.

The public API is the functions in `__all__`, and the names in the `__all__` of `augment`,
`configs`, `data` and `models`. Each is imported when first used, so importing this is quick.
"""

from typing import TYPE_CHECKING

import lazy_loader

from .errors import UserError

if TYPE_CHECKING:
    from . import augment, configs, data, models
    from .trainers.export.dataframes import augment_data
    from .trainers.generators.provider import fit
    from .trainers.train import train

__all__ = ["UserError", "augment", "augment_data", "configs", "data", "fit", "models", "train"]

__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submodules=["augment", "configs", "data", "models"],
    submod_attrs={
        "trainers.export.dataframes": ["augment_data"],
        "trainers.generators.provider": ["fit"],
        "trainers.train": ["train"],
    },
)
