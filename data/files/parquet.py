"""Reads a Parquet file."""

import contextlib
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import UserError
from . import limits

_BATCH_ROWS = 16, 65_536  # The fewest and the most.


def read_parquet(content: bytes, path: Path) -> dict[str, Sequence[Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        _check_size(file, path)
        table = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(
            f"{path} is not a readable Parquet file ({error}). Save it again."
        ) from None
    columns = table.to_pydict()
    # Hugging Face datasets store class indices, and keep the names in the file's metadata.
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for name, feature in metadata.get("info", {}).get("features", {}).items():
        if name in columns and (names := _names_in(feature)):
            with contextlib.suppress(IndexError, TypeError):  # Edits can leave the metadata stale.
                columns[name] = class_names(columns[name], names)
    return columns


def _names_in(feature: Any) -> list[str] | None:
    """Those of a ClassLabel, or of a list of them."""
    if isinstance(feature, list) and len(feature) == 1:
        return _names_in(feature[0])
    if not isinstance(feature, dict):
        return None
    return feature.get("names") or _names_in(feature.get("feature"))


def class_names(cells: Sequence[Any], names: Sequence[str]) -> list[Any]:
    """Spells out class indices or lists of them. The hub and TFDS write -1 for 'withheld'."""
    lists = [cell for cell in cells if isinstance(cell, list)]
    if lists and all(len(own) == len(names) and set(own) <= {0, 1} for own in lists):
        return list(cells)  # They are a 0 or a 1 for each class, and no indices.

    def named(cell: Any) -> Any:
        if isinstance(cell, list):
            return None if cell == [-1] else list(map(named, cell))
        return None if cell is None or cell < 0 else names[cell]

    return list(map(named, cells))


def _check_size(file: Any, path: Path) -> None:
    """The metadata count a repeated text once, so the rows are measured too, a few at a time."""
    import pyarrow

    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    sizes = [chunk.total_uncompressed_size for chunk in chunks]
    limits.check_size(path, sum(sizes), sum(chunk.num_values for chunk in chunks))
    # No text is larger than its chunk.
    rows = min(max(limits.MAX_BYTES // 16 // max([1, *sizes]), _BATCH_ROWS[0]), _BATCH_ROWS[1])
    size = 0
    for batch in file.iter_batches(rows):
        for cells in batch.columns:
            categorical = pyarrow.types.is_dictionary(cells.type)
            size += (cells.dictionary_decode() if categorical else cells).nbytes
        limits.check_size(path, size)
