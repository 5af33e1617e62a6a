"""Reads what Python's users hold: DataFrames, Hugging Face datasets, and lists of labels.

Neither pandas nor datasets is imported here, since whoever has one of their objects has done that.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...errors import UserError
from .parquet import class_names


def is_dataframe(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_dataset(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("datasets"), "Dataset", ()))


def frame_columns(data: Any) -> dict[str, list[Any]] | None:
    """The cells of a DataFrame or a dataset as Python's values, or None for anything else."""
    if is_dataset(data):
        columns = data.to_dict()
        for name, feature in data.features.items():
            if names := names_of_classes(feature):
                columns[name] = class_names(columns[name], names)
        return columns
    if not is_dataframe(data):
        return None
    if len(set(map(str, data.columns))) < len(data.columns):
        raise UserError("The DataFrame has two columns of one name. Rename one of them.")
    cells = data.astype(object).where(data.notna(), None)
    return {str(name): list(map(_plain_cell, cells[name].tolist())) for name in data.columns}


def names_of_classes(feature: Any) -> list[str]:
    """Those of a dataset's ClassLabel, or of a list of them. Other features have none."""
    inner = feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)
    return getattr(inner, "names", [])


def label_list(labels: Iterable[Any]) -> list[Any]:
    if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
        raise UserError(f"Give a list with one label for each text, not {type(labels).__name__}.")
    return list(map(plain_value, labels))


def plain_value(label: Any) -> Any:
    """NumPy's and pandas' values as Python's."""
    if "pandas" in sys.modules and label is sys.modules["pandas"].NA:
        return None
    return label.tolist() if hasattr(label, "tolist") else label


def _plain_cell(cell: Any) -> Any:
    """pandas holds the lists of a Parquet file as arrays, also inside objects."""
    if isinstance(cell, dict):
        return {key: _plain_cell(value) for key, value in cell.items()}
    if isinstance(cell, list | np.ndarray):
        return [_plain_cell(plain_value(item)) for item in cell]
    return cell
