"""Finds methods by name, ours or a user's, reads their options, and builds chains of them."""

import contextlib
import contextvars
import dataclasses
import inspect
import re
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import augment
from ..errors import UserError, unknown
from . import own
from .rules import (
    ONE_CLASS_OPTIONS,
    WITHOUT_TAGS,
    Labels,
    Marks,
    entity_refusal,
    needs_entities,
    refusal,
)
from .table import METHODS, SYNONYMS, TOKENIZER, Kind, Method, Need

AnyMethod = str | Callable[..., Any]
"""A name or a chain of names; an `Augmentation`; or a function that makes one from its options."""

_FIRST_ARGUMENTS = {"tokenizer": TOKENIZER, "synonyms": SYNONYMS, "lm": Need("masked")}
"""What a user's function is given, by the name of its first argument."""

_named: contextvars.ContextVar[Mapping[str, Method]] = contextvars.ContextVar(
    "named", default=types.MappingProxyType({})
)


class Part(NamedTuple):
    augmentation: "augment.Augmentation"
    adds: bool


class MethodCall(NamedTuple):
    """One method of a chain such as "treemix+cbert", with every option spelt out."""

    name: str
    options: dict[str, Any]

    @property
    def method(self) -> Method:
        return find(self.name)

    @property
    def replaces_labels(self) -> bool:
        """Whether it gives every changed row new labels, whatever that row had."""
        return self.method.relabels and self.options.get("weight", 1) == 1

    def make(self, provide: Callable[[Need], Any]) -> Part:
        """Builds a method of batches. `provide` returns the model or table that it needs."""
        method = self.method
        if method.need is None:
            made = method.function(**self.options)
        else:
            made = method.function(provide(method.need), **self.options)
        if not isinstance(made, augment.Augmentation):
            raise UserError(
                f"{self.name} must return an Augmentation, such as augment.per_row gives, and not "
                f"{type(made).__name__}."
            )
        # A user's own method may bring the originals along itself.
        return Part(dataclasses.replace(made, name=self.name), method.adds and not made.adds_rows)


def find(name: str) -> Method:
    """One of ours, one that `naming` has named, or a user's FILE.py:FUNCTION or MODULE:FUNCTION."""
    if name in METHODS:
        return METHODS[name]
    if not may_be_own(name):
        raise unknown("method", name, METHODS)
    return _named.get().get(name) or _own_method(name, own.load(name))


def may_be_own(name: str) -> bool:
    return ":" in name or name in _named.get()


@contextlib.contextmanager
def naming(method: AnyMethod, name: str | None = None, adds: bool = True) -> Iterator[str]:
    """Gives an `Augmentation`, or a function that makes one, a name that holds within the block.

    A string is a name already.
    """
    if isinstance(method, str):
        yield method
        return
    if not callable(method):
        raise UserError(f"A method is a name or an Augmentation, not {type(method).__name__}.")
    name = plain_name(name or getattr(method, "name", None) or getattr(method, "__name__", ""))
    while name in _named.get():
        name = f"other_{name}"
    token = _named.set({**_named.get(), name: _own_method(name, method, adds)})
    try:
        yield name
    finally:
        _named.reset(token)


def plain_name(title: str) -> str:
    """A plain name for a user's method, which none of our methods or learners has."""
    name = re.sub(r"\W+", "_", title.replace("with_originals", "")).strip("_") or "method"
    return f"own_{name}" if name in (*METHODS, "finetune", "frozen", "contrastive") else name


def short_name(name: str) -> str:
    """What stands before a method's options, as in "graft.rate" for mine.py:graft."""
    return name.rpartition(":")[2]


def parameters(name: str) -> dict[str, inspect.Parameter]:
    """The options of the methods in `name`, as "method.option", and bare where that is clear."""
    full = {
        f"{short_name(part)}.{option.name}": option
        for part in name.split("+")
        for option in _options_of(part)
    }
    bare = [option.name for option in full.values()]
    return full | {option.name: option for option in full.values() if bare.count(option.name) == 1}


def calls(name: str, options: Mapping[str, Any]) -> list[MethodCall]:
    """The methods in `name`. Each option has its value in `options`, or else its default.

    If an option is given both bare and as "method.option", the later one holds.
    """
    known = parameters(name)
    for key in sorted(options):
        if key not in known:
            qualified = [other for other in known if other.endswith(f".{key}")]
            raise unknown(f"{name} option", key, qualified or known)
    found = []
    for part in name.split("+"):
        values = {option.name: option.default for option in _options_of(part)}
        for key, value in options.items():
            option = key.removeprefix(f"{short_name(part)}.")
            if option in values:
                values[option] = value
        found.append(MethodCall(part, values))
    return found


def check_task(calls: Sequence[MethodCall], task_name: str, has_entities: bool = False) -> None:
    """Refuses a chain that cannot give right labels and tags for such rows, and says why."""
    for call in calls:
        if has_entities and call.method.entities in WITHOUT_TAGS:
            raise entity_refusal(call.name, call.method.entities)
        if not has_entities and call.method.entities is Marks.EDITED:
            raise needs_entities(call.name)
    if task_name != "multi_label":
        return
    for place, call in enumerate(calls):
        rule, taught = call.method.labels, any(own.replaces_labels for own in calls[place + 1 :])
        if rule is Labels.ONE_CLASS or (rule is Labels.BY_LENGTH and not taught):
            raise refusal(call.name, rule)
        for option in () if call.method.is_own else _options_of(call.name):
            given = call.options.get(option.name, option.default)
            if option.name in ONE_CLASS_OPTIONS and given != option.default:
                raise refusal(f"{call.name}'s {option.name}", Labels.ONE_CLASS)


def assemble(parts: Sequence[Part], originals: bool = True) -> "augment.Augmentation":
    """What a training step applies.

    Methods up to the last that adds rows make the synthetic half; later ones act on both.
    """
    chain, links = augment.chain, [part.augmentation for part in parts]
    adding = max((place + 1 for place, part in enumerate(parts) if part.adds), default=0)
    if adding:
        wrap = augment.with_originals if originals else augment.without_originals
        synthetic = chain(*links[:adding])
        # Messages call it what the user did.
        return chain(dataclasses.replace(wrap(synthetic), name=synthetic.name), *links[adding:])
    if not originals:
        raise UserError(
            f"{chain(*links).name} adds no rows, so without the originals there would be none."
        )
    return chain(*links)


def _options_of(name: str) -> list[inspect.Parameter]:
    if (method := find(name)).is_own:
        return own.options_of(method.function)
    every = inspect.signature(method.function).parameters.values()
    return [parameter for parameter in every if parameter.kind is parameter.KEYWORD_ONLY]


def _own_method(name: str, given: Callable[..., Any], adds: bool = True) -> Method:
    """Its labels are taken to be soft, so that it gets the control for those."""
    function = (lambda: given) if isinstance(given, augment.Augmentation) else given
    required = own.required_arguments(function)
    if len(required) > 1 or not {*required} <= _FIRST_ARGUMENTS.keys():
        raise UserError(
            f"{name} cannot be given {', '.join(required)}. It must return an Augmentation, and "
            "all its arguments need defaults, except for a first one that is called "
            f"{' or '.join(_FIRST_ARGUMENTS)}."
        )
    need = _FIRST_ARGUMENTS[required[0]] if required else None
    adds = getattr(given, "adds", adds)
    return Method(Kind.EDIT, Labels.OWN, Marks.OWN, function, name, need, adds, soft=True)
