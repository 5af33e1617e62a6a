"""What a user may say about a file, and the column names that are recognised unprompted."""

import codecs
import dataclasses
import re
import shlex
from collections.abc import Iterable
from typing import Literal

from ...errors import UserError, unknown

TEXT_NAMES = frozenset(
    ["text", "texts", "sentence", "review", "utterance", "question", "query", "comment", "message"]
) | {"tweet", "content", "document", "body", "review_text", "comment_text"}
LABEL_NAMES = frozenset(
    ["label", "labels", "gold_label", "class", "category", "target", "intent", "sentiment"]
) | {"polarity", "topic"}
PAIR_NAMES = (
    ("text", "text_pair"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
)
_ADDED_COLUMNS = ({"method", "source_row"}, {"prediction", "prediction_probs"})


def is_own_header(cells: Iterable[object]) -> bool:
    """Whether a header has the columns that `augment` or `predict` adds."""
    names = set(cells)
    return any(added <= names for added in _ADDED_COLUMNS)


def folded(name: object) -> str:
    """A column's name without the differences of case and spacing."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileOptions:
    """What a user may say about a file. Whatever is None is worked out from the file.

    Attributes:
        text_column: By name, by number from 1, or by a dotted path such as `data.text`.
        pair_column: The second text, where rows are pairs.
        label_column: Named in the same ways. Several have commas between them.
        multi_label: Whether a row can have any number of labels.
        label_separator: What stands between the labels of a cell, or `space`. It implies the above.
        empty_labels: With several labels a row, what both an empty cell and an empty list mean.
            By default the first is "unlabelled", and the second "no_label".
        hidden_label: A label that marks a row as unlabelled, as an empty cell does.
        numeric_classes: Whether numbers that look like scores or ids are classes all the same.
        entities: With False, the entities that a file marks are left out, and its labels remain.
        entity_column: The one with the offsets or the tags, or the text if they are marked in it.
        tag_names: Where tags are numbers, their names in order, with commas between them.
        encoding: Of text files, as Python names it.
        separator: Of text files: one character, or `tab`.
        header: Whether files have a header row.
        quoted: Whether `"` encloses cells, as in CSV, or is ordinary text.
        sheet: Of xlsx files; or in a JSON file, the list that holds the rows.
    """

    text_column: str | None = None
    pair_column: str | None = None
    label_column: str | None = None
    multi_label: bool | None = None
    label_separator: str | None = None
    empty_labels: Literal["no_label", "unlabelled"] | None = None
    hidden_label: str | None = None
    numeric_classes: bool | None = None
    entities: bool | None = None
    entity_column: str | None = None
    tag_names: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    quoted: bool | None = None
    sheet: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions(FileOptions):
    """How one command reads a file.

    Attributes:
        training: Training needs two classes or more, and has flags of its own.
        from_python: Whether messages name a function's arguments, and not flags.
    """

    training: bool = True
    from_python: bool = False

    def __post_init__(self) -> None:
        if self.empty_labels not in (None, "no_label", "unlabelled"):
            raise unknown("meaning of empty labels", self.empty_labels, ["no_label", "unlabelled"])
        if self.label_separator:
            if self.multi_label is False:
                raise UserError(
                    f"{self.label_setting('label_separator', self.label_separator)} is for several "
                    f"labels a row, but {self.label_setting('multi_label', False)} is set too."
                )
            object.__setattr__(self, "multi_label", True)
            if self.label_separator == "space":
                object.__setattr__(self, "label_separator", " ")
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UserError(
                f"{self.flag('separator')} must be one character, such as ';', or the word tab; "
                f"got {self.separator!r}."
            )
        try:
            codecs.encode("", self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise UserError(
                f"Unknown encoding {self.encoding!r}. Set {self.flag('encoding')} to a name such "
                "as utf-8, cp1251 or gb18030."
            ) from None

    def flag(self, field: str) -> str:
        """The flag that sets `field` in the caller's command."""
        if self.from_python:
            return f"the setting data.{field}" if self.training else field
        return f"--config.data.{field}" if self.training else f"--{field.replace('_', '-')}"

    def setting(self, field: str, value: str | bool) -> str:
        """What the caller writes to give `field` this value."""
        if self.from_python and self.training:
            return f"settings={ {f'data.{field}': value} }"
        if self.from_python:
            return f"{field}={value!r}"
        if value is True:
            return f"{self.flag(field)}=true" if self.training else self.flag(field)
        return f"{self.flag(field)}={value}"

    def label_setting(self, field: str, value: str | bool) -> str:
        """As `setting`, for the fields about several labels, whose flags all commands share."""
        if self.from_python:
            return self.setting(field, value)
        name = field.replace("_", "-")
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        return f"--{name}={shlex.quote(value)}"

    def entity_flag(self, field: str) -> str:
        """As `flag`, for the fields about entities, whose flags all commands share."""
        return self.flag(field) if self.from_python else f"--{field.replace('_', '-')}"

    @property
    def tags(self) -> list[str]:
        """The name of each tag number."""
        return [name.strip() for name in self.tag_names.split(",")] if self.tag_names else []

    def which_task(self, doubt: str) -> UserError:
        return UserError(
            f"{doubt} If a row can have several labels, set "
            f"{self.label_setting('multi_label', True)}; if it has one, set "
            f"{self.label_setting('multi_label', False)}."
        )

    def or_set(self, field: str, value: str) -> str:
        """Ends a remedy with a flag for the file's format."""
        return f", or set {self.flag(field)}={value}."

    def is_asked_for(self, cell: object) -> bool:
        """Whether the user has chosen a column by this name."""
        listed = (self.label_column or "").split(",")
        asked = (self.text_column, self.pair_column, self.label_column, self.entity_column, *listed)
        return any(folded(cell) == folded(name) for name in asked if name and not name.isdigit())

    def is_column_name(self, cell: object) -> bool:
        name = folded(cell)
        usual = name in TEXT_NAMES or name in LABEL_NAMES or any(name in p for p in PAIR_NAMES)
        return usual or name in ("tokens", "ner_tags") or self.is_asked_for(cell)
