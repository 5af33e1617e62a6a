"""`launch.py augment` from Python: on a list, a pandas DataFrame or a Hugging Face dataset."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ...augment import registry
from ...augment.registry import AnyMethod
from ...configs.schema import GeneratorConfig
from ...data import ParserConfig
from ...data.corpus import as_rows
from ...data.files.frames import (
    frame_columns,
    is_dataframe,
    is_dataset,
    label_list,
    names_of_classes,
    plain_value,
)
from ...data.files.options import ReadOptions
from ...data.files.provenance import COLUMNS
from ...data.files.tables import Table
from ...data.files.to_tag import listed_columns
from ...errors import UserError
from ...forks import refuse_fork
from .augment import Export, Written
from .oversampling import ExportOptions

log = logging.getLogger(__name__)


def augment_data(
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    method: AnyMethod,
    n: int = 1,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    balance: bool | int = False,
    originals: bool = True,
    protect: Sequence[str | re.Pattern[str]] = (),
    protect_negations: bool = False,
    protect_keywords: bool = False,
    raw: bool = False,
    entities: Iterable[Any] | Literal[False] | None = None,
    entity_column: str | None = None,
    tag_names: Sequence[str] = (),
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    multi_label: bool | None = None,
    label_separator: str | None = None,
    empty_labels: Literal["no_label", "unlabelled"] | None = None,
    hidden_label: str | None = None,
    numeric_classes: bool = False,
    generator: GeneratorConfig | None = None,
    parser: ParserConfig | None = None,
) -> Any:
    """Returns the rows and then their copies, with `method`, `source_row`, `donor_row` and
    `label_probs`: a DataFrame or dataset for one, and otherwise a list of dicts.

    Args:
        data: Strings or pairs of strings; or a DataFrame or dataset, which holds its labels.
        labels: For each string a label, or a list of them.
        method: A name from `launch.py list`, FILE.py:FUNCTION, or several joined by "+"; or an
            `Augmentation`.
        n: Copies of each row. Those that stay equal to a row after redraws are left out.
        options: The methods' keyword arguments; "method.option" where several share a name.
        balance: In the place of `n`, tops each class up to the largest, or to so many rows.
        originals: Whether the result starts with the rows themselves.
        protect: Phrases, matched as whole words in any case, and patterns. No method edits them.
        protect_negations: Also protects "not", "never", "didn't" and the like.
        protect_keywords: Also protects the words that mark a class among these rows.
        raw: Edit as the papers do: any WordNet synonym will do, and "n't" or "$" is a word.
        entities: For each string a list of (start, end, type) or of dicts; or for each list of
            tokens, its tags. With False, those of a DataFrame or dataset are left out.
        tag_names: Where tags are numbers that no feature names, their names in order.
        multi_label: Whether a row can have any number of labels, where the data leaves that open.
        label_separator: What stands between the labels of a string such as "a/b".
        empty_labels: What both None and [] mean. By default they are "unlabelled" and "no_label".
        hidden_label: A label that marks a row as unlabelled, as None does.
        numeric_classes: The labels are classes, though they look like scores.
    """
    refuse_fork()
    columns = frame_columns(data)
    if columns is not None and labels is not None:
        raise UserError("A DataFrame or dataset holds its own labels. Name them with label_column.")
    if entities is not None and entities is not False:
        if columns is not None:
            raise UserError(
                "A DataFrame or dataset holds its own entities. Name them with entity_column."
            )
        columns = listed_columns(data, entities)
        entity_column = [*columns][-1]
        columns |= _label_column(labels, len(columns[entity_column]))
    elif columns is None:
        columns = _listed(data, labels, pair_column is not None)
    if not any(columns.values()):
        raise UserError("There are no rows to augment.")
    with registry.naming(method) as name:
        request = ExportOptions(
            method=name,
            n=n,
            balance=balance,
            seed=seed,
            options=options or {},
            protect=protect,
            protect_negations=protect_negations,
            protect_keywords=protect_keywords,
            raw=raw,
            originals=originals,
            read=ReadOptions(
                text_column=text_column,
                pair_column=pair_column,
                label_column=label_column,
                multi_label=multi_label,
                label_separator=label_separator,
                empty_labels=empty_labels,
                hidden_label=hidden_label,
                numeric_classes=numeric_classes,
                entities=False if entities is False else None,
                entity_column=entity_column,
                tag_names=",".join(tag_names),
                training=False,
                from_python=True,
            ),
            generator=generator or GeneratorConfig(),
            parser=parser or ParserConfig(),
        )
        export = Export(Table("The data", columns), request)
        made = [row for own in export.rows() for row in export.written(export.dense(own))]
    summary = export.oversampler.summary
    short = summary.copies.total() > summary.copies["made"]
    log.log(logging.WARNING if short else logging.INFO, summary)
    if is_dataframe(data):
        return _as_dataframe(data, export, made)
    if is_dataset(data):
        return _as_dataset(data, export, made)
    return [row.cells for row in made]


def _listed(data: Any, labels: Iterable[Any] | None, paired: bool) -> dict[str, list[Any]]:
    if isinstance(data, str | Mapping) or not isinstance(data, Iterable):
        raise UserError(
            "augment_data takes a list of texts, a DataFrame, or one split of a dataset, "
            f"not {type(data).__name__}."
        )
    cells = [None if cell != cell else cell for cell in map(plain_value, data)]
    rows = as_rows(["" if cell is None else cell for cell in cells])
    columns = dict(zip(("text", "text_pair"), map(list, zip(*rows, strict=True)), strict=False))
    if len(columns) == 1:  # A missing text stays missing, as in a DataFrame.
        columns["text"] = [cell and text for cell, (text,) in zip(cells, rows, strict=True)]
    elif labels is None and not paired and _look_like_labels(*columns.values()):
        raise UserError(
            "Each row has two parts, and one of them looks like a label, which would be edited "
            "as text. If they are labels, pass the texts and the labels as two lists. If the rows "
            "are pairs of texts, pass pair_column='text_pair'."
        )
    return columns | _label_column(labels, len(rows))


def _label_column(labels: Iterable[Any] | None, rows: int) -> dict[str, list[Any]]:
    if labels is None:
        return {}
    if len(cells := label_list(labels)) != rows:
        raise UserError(f"There are {rows} texts, but {len(cells)} labels.")
    return {"label": cells}


def _look_like_labels(firsts: Sequence[str], seconds: Sequence[str]) -> bool:
    """Whether one part of the rows is short and repeats, or the second is always one word."""
    for cells in (firsts, seconds):
        if max(len(cell.split()) for cell in cells) <= 3 and len(set(cells)) < len(cells):
            return True
    return all(len(cell.split()) == 1 and cell.isascii() for cell in seconds)


def _new_columns(export: Export, made: list[Written]) -> dict[str, list[Any]]:
    """The columns that hold the texts, the labels or the entities, and those that are added."""
    records = [row.cells for row in made]
    texts = [
        export.table.locate(name)[0] for name in export.text_columns if export.table.find(name)
    ]
    names = [*texts, *export.marked.rewritten, *COLUMNS]
    return export.label_cells(records) | {name: [row[name] for row in records] for name in names}


def _as_dataframe(frame: Any, export: Export, made: list[Written]) -> Any:
    """Rows are taken from `frame`, which keeps its columns' types and any named index."""
    names = {str(name): name for name in frame.columns}
    kept = [place for place, name in enumerate(names) if name in export.table.columns]
    result = frame.iloc[[row.like for row in made], kept]
    result = result.copy() if any(frame.index.names) else result.reset_index(drop=True)
    kinds = {"source_row": "int64", "donor_row": "Int64"}
    for name, cells in _new_columns(export, made).items():
        own = names.get(name, name)
        result[own] = np.fromiter(cells, object, len(cells))
        if name in names and _holds(frame[own], cells, name in export.text_columns):
            kinds[own] = frame[own].dtype
        else:
            result[own] = result[own].infer_objects()
    return result.astype(kinds)


def _holds(column: Any, cells: list[Any], is_text: bool) -> bool:
    """Whether the type of a DataFrame's column suits its new cells too."""
    if column.dtype.name in ("object", "str", "string"):
        return column.dtype == object or all(isinstance(cell, str | None) for cell in cells)
    if is_text or any(isinstance(cell, list | dict) for cell in cells):
        return False
    return set(cells) - {None} <= set(column.dropna())


def _as_dataset(dataset: Any, export: Export, made: list[Written]) -> Any:
    columns = {n: cells for n, cells in dataset.to_dict().items() if n in export.table.columns}
    result = {name: [cells[row.like] for row in made] for name, cells in columns.items()}
    for name, cells in _new_columns(export, made).items():
        classes = names_of_classes(dataset.features.get(name))
        result[name] = _as_indices(cells, classes, columns[name]) if classes else cells
    kept = {n: dataset.features[n] for n in columns if n not in export.text_columns}
    inferred = type(dataset).from_dict({n: cells for n, cells in result.items() if n not in kept})
    features = {name: (kept | inferred.features)[name] for name in result}
    return type(dataset).from_dict(result, type(dataset.features)(features))


def _as_indices(cells: list[Any], classes: list[str], before: list[Any]) -> list[Any]:
    """Undoes `class_names`. A missing label is -1 again, if it was so `before`."""
    places: dict[Any, Any] = {name: place for place, name in enumerate(classes)}
    places[None] = -1 if -1 in before else None

    def index(cell: Any) -> Any:
        if isinstance(cell, str) and cell not in places:
            raise UserError(f"A copy needs {cell!r}, which is not among its ClassLabel's names.")
        return list(map(index, cell)) if isinstance(cell, list) else places.get(cell, cell)

    return list(map(index, cells))
