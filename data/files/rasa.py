"""Rasa's training data in YAML. Its rows get the columns that Rasa's JSON has.

The file is read as YAML's nodes, which keep their lines and their style. Nor do they turn an
intent that is called `yes` into True.
"""

import itertools
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...errors import UserError
from .markup import read_markup, with_markup

log = logging.getLogger(__name__)

SUFFIXES = (".yml", ".yaml")

_OWN = ("text", "intent", "entities")


class RasaLayout(NamedTuple):
    """What a file has beside its examples.

    Attributes:
        sections: Those beside `nlu`, such as the version.
        blocks: Those of `nlu` that are no intent: synonyms, regexes and lookup tables.
        metadata: That of each intent.
    """

    sections: Mapping[str, yaml.Node] = {}
    blocks: Sequence[yaml.Node] = ()
    metadata: Mapping[str, yaml.Node] = {}


def read_rasa(text: str, path: Path) -> tuple[dict[str, Sequence[Any]], list[int], RasaLayout]:
    """The columns, each row's line, and the rest. An example's metadata are its further cells."""
    try:
        sections = _fields(yaml.compose(text, yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from None
    if not isinstance(nlu := sections.pop("nlu", None), yaml.SequenceNode):
        raise UserError(f"{path} has no list named nlu. Of YAML, only Rasa's examples are read.")
    records, lines, blocks, metadata = [], [], [], {}
    for block in nlu.value:
        if "intent" not in (fields := _fields(block)):
            blocks.append(block)
            continue
        intent = _string(fields["intent"], block, path)
        if "metadata" in fields:
            metadata[intent] = fields["metadata"]
        for line, example, more in _examples(fields.get("examples"), block, path):
            plain, spans = read_markup(example.strip(), f"{path}, line {line}")
            own = dict(zip(_OWN, (plain, intent, spans), strict=True))
            records.append(own | more | own)
            lines.append(line)
    if blocks:
        log.info(f"{path}: {len(blocks)} blocks, such as synonyms, hold no examples of an intent.")
    names = dict.fromkeys(itertools.chain(*records))
    columns: dict[str, Any] = {name: [record.get(name) for record in records] for name in names}
    return columns, lines, RasaLayout(sections, blocks, metadata)


def _fields(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}


def _string(node: yaml.Node | None, within: yaml.Node, path: Path) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise UserError(
            f"{path}, line {within.start_mark.line + 1}: an intent needs a name, then "
            "`examples: |`, and then a line for each example that begins with a dash."
        )
    return node.value


def _examples(
    node: yaml.Node | None, block: yaml.Node, path: Path
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """The line, the text and the metadata of each."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            fields = _fields(item)
            more = {key: _value(own) for key, own in _fields(fields.get("metadata")).items()}
            yield item.start_mark.line + 1, _string(fields.get("text", item), item, path), more
        return
    lines = _string(node, block, path).split("\n")
    for number, line in enumerate(map(str.strip, lines), (node or block).start_mark.line + 2):
        if line.startswith("-"):
            yield number, line[1:], {}
        elif line and not line.startswith("#"):
            raise UserError(f"{path}, line {number}: {line[:60]!r} needs a dash before it.")


def _value(node: yaml.Node) -> Any:
    try:
        return yaml.SafeLoader("").construct_document(node)
    except (yaml.YAMLError, ValueError):
        return yaml.serialize(node)


def write_rasa(path: Path, records: Iterable[Mapping[str, Any]], layout: RasaLayout) -> None:
    """A record's other cells become the example's metadata."""
    blocks = []
    for intent, examples in itertools.groupby(records, lambda record: record["intent"]):
        block = {"intent": _node(intent)}
        if intent in layout.metadata:
            block["metadata"] = layout.metadata[intent]
        blocks.append(_mapping(block | {"examples": _node(list(map(_example, examples)))}))
    nlu = yaml.SequenceNode("tag:yaml.org,2002:seq", [*blocks, *layout.blocks])
    version = {"version": layout.sections.get("version") or _node("3.1")}
    whole = _mapping(version | {"nlu": nlu} | dict(layout.sections))
    with path.open("w", encoding="utf-8", newline="") as file:
        yaml.serialize(whole, file, yaml.SafeDumper, allow_unicode=True, width=2**30)


def _example(record: Mapping[str, Any]) -> dict[str, Any]:
    more = {name: cell for name, cell in record.items() if name not in _OWN and cell is not None}
    example = {"text": with_markup(record["text"], record.get("entities") or ())}
    return example | ({"metadata": json.loads(json.dumps(more, default=str))} if more else {})


def _node(value: Any) -> yaml.Node:
    return yaml.representer.SafeRepresenter(sort_keys=False).represent_data(value)


def _mapping(fields: Mapping[str, yaml.Node]) -> yaml.Node:
    pairs = [(_node(key), value) for key, value in fields.items()]
    return yaml.MappingNode("tag:yaml.org,2002:map", pairs)
