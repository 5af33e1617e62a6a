"""The training, dev and test rows of a run."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from ..errors import UserError
from .duplicates import Duplicates, duplicate_groups, repeats
from .examples import Examples, Schema
from .files.columns import texts_of
from .files.joining import joined_rows
from .files.label_names import check_named, describe_classes
from .files.labelled import label_splits, text_columns_like
from .files.marked import plain_rows
from .files.options import FileOptions, ReadOptions
from .files.provenance import originals, with_provenance, with_their_copies, without_provenance
from .files.tables import Table, read_table
from .files.text import unpacked_name
from .sampling import hold_out, take_fraction, take_shots
from .sources.catalog import open_dataset

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataConfig(FileOptions):
    """Which rows to use. It also has the fields of `FileOptions`, such as `text_column`.

    Attributes:
        name: A dataset's name, `tfds:glue/sst2`, `hf:OWNER/NAME`, a folder that holds
            `{train,dev,test}.*`, or one training file.
        more: Further files of training rows.
        dev: A dev file, which takes the place of the dataset's own.
        test: A test file, likewise.
        shots: Keep this many training rows of each class.
        dev_shots: Keep this many dev rows of each class.
        fraction: Keep this share of each class's training rows.
        dev_fraction: The share of each class that is held out where there is no dev split. With 0,
            none is, and every row is trained on.
        use_label_names: Let the learner use the names of the classes.
        label_names: A file with a name or description for each label. It implies the above. A label
            that it has is a class even if no row has it.
        use_unlabelled: Let the learner use the training rows that have no label.
        unlabelled: A file of more such rows. It implies the above.
        duplicates: Which rows are held out together, and which test rows repeat a training row.
            With "exact", near-duplicates count as different rows, and dev is drawn row by row.
    """

    name: str = "sst2"
    more: tuple[str, ...] = ()
    dev: str | None = None
    test: str | None = None
    shots: int | None = None
    dev_shots: int | None = None
    fraction: float | None = None
    dev_fraction: float = 0.1
    use_label_names: bool = False
    label_names: str | None = None
    use_unlabelled: bool = False
    unlabelled: str | None = None
    duplicates: Duplicates = "near"

    def __post_init__(self) -> None:
        if not self.name:
            raise UserError("--config.data.name is empty. Give a dataset's name or a path.")
        for field in ("shots", "dev_shots"):
            if (value := getattr(self, field)) is not None and value < 1:
                raise UserError(f"--config.data.{field} must be at least 1; got {value}.")
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise UserError(
                f"--config.data.fraction must be above 0 and at most 1; got {self.fraction}."
            )
        if not 0 <= self.dev_fraction < 1:
            raise UserError(
                f"--config.data.dev_fraction must lie between 0 and 1; got {self.dev_fraction}."
            )
        if self.shots is not None and self.fraction is not None:
            raise UserError("Set either --config.data.shots or --config.data.fraction, not both.")
        self.reading()

    def reading(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in vars(FileOptions())})


@dataclasses.dataclass(frozen=True)
class Splits:
    """Labelled rows, all with the same classes.

    With several labels a row or entities, `dev` and `test` may have more classes and entity
    types, after those of `train`.
    `test` is None where it has no labels, and `dev` only where `DataConfig.dev_fraction` is 0.
    """

    train: Examples
    dev: Examples | None
    test: Examples | None


def load_splits(config: DataConfig, seed: int) -> Splits:
    """Reads a dataset, holds out dev rows if it has none, and then samples as `config` asks.

    >>> splits = data.load_splits(data.DataConfig(name="demo", shots=5), seed=0)
    >>> splits.train.classes, len(splits.train)
    (('negative', 'positive'), 10)
    """
    if seed < 0:
        raise UserError(f"The seed must be 0 or more; got {seed}.")
    return sample_splits(read_dataset(config), config, seed)


class Dataset(NamedTuple):
    """Labelled originals, and in `everything` the training file's synthetic rows too."""

    train: Examples
    dev: Examples | None
    test: Examples | None
    everything: Examples


def read_dataset(config: DataConfig) -> Dataset:
    options = config.reading()
    own = {"dev": config.dev, "test": config.test}
    own_tables = {
        split: read_table(Path(file).expanduser(), options) for split, file in own.items() if file
    }
    tables, renames = _training_tables(config, options)
    tables |= own_tables
    plain = {split: without_provenance(table) for split, table in tables.items()}
    names, train = Path(config.label_names).expanduser() if config.label_names else None, None
    if names or config.more:
        more = [_joined_table(Path(file).expanduser(), options) for file in config.more]
        train = joined_rows([tables["train"], *more], options, names, renames)
    splits = {
        split: with_provenance(examples, tables[split])
        for split, examples in label_splits(plain, options, renames=renames, train=train).items()
    }
    splits["train"] = _with_weak_supervision(splits["train"], plain["train"], config)
    splits = {split: _labelled(examples, split) for split, examples in splits.items()}
    everything = splits.pop("train")
    scored = {split: _only_originals(examples, split) for split, examples in splits.items()}
    _report_unknown_labels(scored, everything.schema)
    dev, test = (scored.get(split) or None for split in ("dev", "test"))
    return Dataset(originals(everything), dev, test, everything)


def sample_splits(dataset: Dataset, config: DataConfig, seed: int) -> Splits:
    train, dev, test, everything = dataset
    if not everything:  # There are only names and unlabelled rows.
        return Splits(everything, dev, test)
    if not train and (not dev or config.shots or config.fraction):
        raise UserError(
            f"{config.name} has only synthetic rows, so none can be held out or sampled. Augment "
            "without --exclude-original, or use all rows and give --config.data.dev=FILE."
        )

    # A stream each, so that the dev rows do not depend on how the training rows are sampled.
    dev_rng, train_rng, dev_shots_rng = np.random.default_rng(seed).spawn(3)
    if not dev and config.dev_fraction:
        groups = duplicate_groups(train) if config.duplicates == "near" else None
        train, dev = hold_out(train, config.dev_fraction, dev_rng, groups)
        log.info("There are no labelled dev rows, so %d training rows are held out.", len(dev))
    if config.shots is not None:
        train = take_shots(train, config.shots, train_rng, "train")
    if config.fraction is not None:
        train = take_fraction(train, config.fraction, train_rng)
    if dev and config.dev_shots is not None:
        dev = take_shots(dev, config.dev_shots, dev_shots_rng, "dev")
    return Splits(with_their_copies(train, everything), dev, test)


def _training_tables(
    config: DataConfig, options: ReadOptions
) -> tuple[dict[str, Table], Mapping[str, str]]:
    path = Path(config.name).expanduser()
    if (config.label_names or config.more) and _is_text_file(path) and path.is_file():
        return {"train": _joined_table(path, options)}, {}
    return open_dataset(config.name, options)


def _joined_table(path: Path, options: ReadOptions) -> Table:
    """Where the classes can come from elsewhere, a file may have a text a line."""
    if _is_text_file(path):
        table = read_table(path, dataclasses.replace(options, training=False))
        if table.lines is None:
            return table
    return read_table(path, options)


def _is_text_file(path: Path) -> bool:
    return unpacked_name(path).suffix.lower() == ".txt"


def _report_unknown_labels(scored: Mapping[str, Examples], known: Schema) -> None:
    schemas = [rows.schema for rows in scored.values()]
    labels = {name for own in schemas for name in own.classes[len(known.classes) :]}
    types = {name for own in schemas for name in own.entity_types[len(known.entity_types) :]}
    for what, unknown in (("labels", sorted(labels)), ("entity types", sorted(types))):
        if unknown:
            more = ", ..." if unknown[10:] else ""
            log.warning(
                f"{len(unknown)} {what} of the {' and '.join(scored)} rows have no training row, "
                f"so they count as missed: {', '.join(unknown[:10])}{more}."
            )


def _with_weak_supervision(rows: Examples, table: Table, config: DataConfig) -> Examples:
    """Attaches the label names and the unlabelled rows, if `config` asks for them."""
    if config.use_label_names or config.label_names:
        if config.label_names and rows.schema.texts == 2:
            raise UserError(
                f"{config.label_names} cannot be used, since the rows are pairs of texts, and a "
                "label's name is no example of a pair. Leave it out."
            )
        first = rows.select(np.flatnonzero(rows.positions < len(table)))
        rows = rows.described(describe_classes(first, table, config.label_names))
        if config.label_names and not rows.schema.multi_label:
            check_named(rows, range(len(rows.classes)))
    if not (config.use_unlabelled or config.unlabelled):
        return rows
    texts = [*rows.select(np.flatnonzero(~_annotated(rows))).texts]
    if config.unlabelled:
        path, options = Path(config.unlabelled).expanduser(), config.reading()
        plain = ReadOptions(encoding=config.encoding, training=False)  # A text a line will do.
        own = plain if _is_text_file(path) else options
        own = dataclasses.replace(own, entity_column=None)
        other = plain_rows(without_provenance(read_table(path, own)), own)
        assert rows.schema.columns
        names = text_columns_like(other.plain, rows.schema.columns.texts, other.options)
        texts += texts_of(other.plain, names)
    rows = rows.select(np.flatnonzero(_annotated(rows)))
    if config.more:  # Its rows are usually some of the unlabelled ones, which now have a label.
        texts = list(itertools.compress(texts, ~repeats(texts, rows.texts, config.duplicates)))
    return dataclasses.replace(rows, unlabelled=texts)


def _only_originals(examples: Examples, split: str) -> Examples:
    real = originals(examples)
    if len(real) < len(examples):
        log.warning("%d synthetic %s rows are not scored.", len(examples) - len(real), split)
    return real


def _annotated(rows: Examples) -> Bool[np.ndarray, " row"]:
    """A row that has entities is worth having even if it lacks an intent."""
    if rows.entities is None:
        return rows.labelled
    return rows.labelled | np.array([bool(own) for own in rows.entities], bool)


def _labelled(examples: Examples, split: str) -> Examples:
    (hidden,) = np.nonzero(~_annotated(examples))
    if len(hidden) and len(hidden) == len(examples):
        log.warning("The labels of all %d %s rows are hidden; none is scored.", len(hidden), split)
    elif len(hidden):
        log.warning(
            "Left out %d of %d %s rows, whose label is empty or hidden (-1); the first is row %d.",
            *(len(hidden), len(examples), split, hidden[0] + 1),
        )
    rows = examples.select(np.flatnonzero(_annotated(examples)))
    if rows.labelled.all():
        return rows
    log.info(f"{np.sum(~rows.labelled)} {split} rows have no intent, so only their entities count.")
    even = np.float32(1 / len(rows.classes))
    return dataclasses.replace(
        rows, soft=np.where(rows.labelled[:, None], rows.probabilities, even)
    )
