"""`launch.py compare` from Python, where rows may be DataFrames, and methods functions."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ...augment import registry
from ...augment.registry import AnyMethod
from ...data.files.frames import frame_columns, plain_value
from ...data.files.writing import write_json_lines
from ...errors import UserError
from ...storage import digest, replacing
from ..loop.hooks import Callback, Hooks, Metrics, Optimiser
from ..workdir import gcs
from . import run
from .arms import split_outside_brackets
from .plan import CompareOptions, read_shard


def compare(
    data: Any,
    methods: str | Sequence[AnyMethod] | Mapping[str, AnyMethod] | None = None,
    *,
    test: Any = None,
    dev: Any = None,
    workdir: str | Path | None = None,
    seeds: int | None = None,
    shots: int | None = None,
    model: str | None = None,
    frozen_model: str | None = None,
    learner: str | None = None,
    metric: str | None = None,
    against: str | None = None,
    shard: str | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    multi_label: bool | None = None,
    label_separator: str | None = None,
    empty_labels: Literal["no_label", "unlabelled"] | None = None,
    entities: Literal[False] | None = None,
    entity_column: str | None = None,
    tag_names: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    optimiser: Optimiser | None = None,
    metrics: Metrics | None = None,
    callback: Callback | None = None,
) -> Any:
    """Trains with each method in paired runs, and returns what results.json in `workdir` holds.

    The workdir also gets the reports, and a copy of any DataFrame, on which the recommended command
    trains. A second call goes on from what the first one finished.

    Args:
        data: A dataset's name, a path, a DataFrame or a Hugging Face dataset. So are `test` and
            `dev`, but for the name.
        methods: What `--methods` takes, or your own: an `Augmentation`, or a function that makes
            one. A mapping gives your own their names. Their copies are added to the originals.
        workdir: By default a folder in runs/ that is named for the rows.
        shard: "I/N". The call then returns None, unless it is the last shard to finish.
        entities: With False, those that the rows mark are left out.
        settings: Any other settings of a config, by dotted key: `{"train.steps": 100}`.
        optimiser: As for `textgraft.train`, and so are `metrics` and `callback`. The callback's
            lines also name their "method" and "trial".

    The other arguments are the flags of `launch.py compare`.
    """
    splits = {key: rows for key, rows in {"dev": dev, "test": test}.items() if rows is not None}
    splits = {"name": data, **splits}
    frames = {
        key: _records(rows) for key, rows in splits.items() if not isinstance(rows, str | Path)
    }
    usual = Path("runs", f"compare_{_digest(frames) if frames else Path(data).stem}")
    local = Path(workdir).expanduser() if workdir and not gcs.address(workdir) else usual
    paths = {
        key: (local / ".data" / f"{_digest(rows)}.jsonl").absolute() for key, rows in frames.items()
    }
    named = {
        **{f"data.{key}": rows for key, rows in (splits | paths).items()},
        "data.shots": shots,
        "data.text_column": text_column,
        "data.pair_column": pair_column,
        "data.label_column": label_column,
        "data.multi_label": multi_label,
        "data.label_separator": label_separator,
        "data.empty_labels": empty_labels,
        "data.entities": entities,
        "data.entity_column": entity_column,
        "data.tag_names": ",".join(tag_names) or None,
        "model.name": model,
    }
    given = {key: value for key, value in named.items() if value is not None} | dict(settings or {})
    with contextlib.ExitStack() as stack:
        names = [stack.enter_context(registry.naming(*pair)) for pair in _with_names(methods)]
        request = CompareOptions(
            given=given,
            methods=names,
            against=against,
            shard=read_shard(shard) if shard else None,
            hooks=Hooks.of(optimiser, metrics, callback),
            seeds=seeds,
            frozen_model=frozen_model,
            learner=learner,
            metric=metric,
        )
        for key, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                write_json_lines(scratch, frames[key])
        return run.compare(request, workdir or usual, "textgraft")


def _with_names(methods: Any) -> list[tuple[AnyMethod, str | None]]:
    if isinstance(methods, Mapping):
        return [(method, name) for name, method in methods.items()]
    if isinstance(methods, str):
        return [(name, None) for name in split_outside_brackets(methods, ",")]
    return [(method, None) for method in ([methods] if callable(methods) else methods or ())]


def _records(frame: Any) -> list[dict[str, Any]]:
    if (columns := frame_columns(frame)) is None:
        raise UserError(
            "compare takes a name, a path, a DataFrame, or one split of a dataset, not "
            f"{type(frame).__name__}."
        )
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, map(_for_json, row), strict=True)) for row in rows]


def _for_json(cell: Any) -> Any:
    """A set of labels is sorted, so that every process gives the rows the same digest."""
    return sorted(map(plain_value, cell), key=str) if isinstance(cell, set | frozenset) else cell


def _digest(rows: Any) -> str:
    return digest(json.dumps(rows, default=str))[:12]
