from . import augment, configs, data, models
from .errors import UserError
from .trainers.export.dataframes import augment_data
from .trainers.generators.provider import fit
from .trainers.train import train

__all__ = ["UserError", "augment", "augment_data", "configs", "data", "fit", "models", "train"]
