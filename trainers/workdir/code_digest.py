"""A digest of a user's function or object, which differs whenever its results might.

It covers the user's own code and every value that the code can reach, whether as an argument, in a
closure or as a global. Of a library's function, it covers the name and the values that it holds.
Comments, docstrings, and functions that are never named do not count.
"""

import argparse
import contextlib
import dataclasses
import dis
import enum
import functools
import numbers
import re
import site
import sys
import sysconfig
import types
import weakref
import zlib
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...models.hf.tokenizer import Tokenizer
from ...storage import digest

_PLAIN = (numbers.Number, str, bytes, type(None), range, slice, PurePath, np.dtype)
_NAMESPACES = (argparse.Namespace, types.SimpleNamespace)
_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    site.getusersitepackages(),
)
_HOLD_SETTINGS = ("optax.", "ml_collections.", "jax._src.tree_util")
"""Libraries whose objects are read. Another's, such as a logger, may differ in each process."""

_ABOUT_A_CLASS = ("__doc__", "__module__", "__firstlineno__")

_last_digests: weakref.WeakKeyDictionary[types.FunctionType, str] = weakref.WeakKeyDictionary()


def code_digest(value: Any) -> str:
    return digest(_walk(value)[0])


def forget_stale_traces(value: Any) -> None:
    """JAX knows a function by its identity, and would go on with a global's earlier value."""
    now = {own: code_digest(own) for own in _walk(value)[1] if _is_users_function(own)}
    if any(_last_digests.get(own, found) != found for own, found in now.items()):
        jax.clear_caches()
    _last_digests.update(now)


def _walk(value: Any) -> tuple[list[object], list[Any]]:
    """A plain description of all that `value` reaches, and the objects among that."""
    found: list[object] = []
    waiting = [value]
    seen: dict[int, tuple[int, Any]] = {}  # Each is held, so that no later object can get its id.
    while waiting:
        item = waiting.pop()
        if isinstance(item, _PLAIN):
            found.append(repr(item))
        elif id(item) in seen:
            found.append(["again", seen[id(item)][0]])
        else:
            if not isinstance(item, tuple | frozenset):  # Python may or may not share equal ones.
                seen[id(item)] = len(seen), item
            found.append(len(parts := _parts(item)))
            waiting += parts
    return found, [item for _, item in seen.values()]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return [jax.random.key_data(value)]
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        array = np.asarray(value)
        return [
            array.shape,
            array.tolist() if array.dtype == object else zlib.crc32(array.tobytes()),
        ]
    if isinstance(value, Tokenizer):
        return [value.vocabulary]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(code_digest, value))
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, enum.Enum):
        return [value.name, value.value]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, types.CodeType):
        return [value.co_names, *_instructions(value)]
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        return _class_parts(value)
    if _is_users_function(value):
        return _users_function_parts(value)
    if (callable(value) or isinstance(value, classmethod)) and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, types.FunctionType):
        name = value.__qualname__
        is_ours = (value.__module__ or "").startswith("textgraft.")
        is_private = name.startswith("_") or "<locals>" in name  # So it is free to change.
        return [None if is_ours and is_private else name, _closure(value)]
    return _object_parts(value)


def _class_parts(kind: type) -> list[Any]:
    if not _is_users(kind.__module__):
        return [kind.__name__]
    members = [item for item in vars(kind).items() if item[0] not in _ABOUT_A_CLASS]
    return [kind.__name__, kind.__bases__, members]


def _object_parts(value: Any) -> list[Any]:
    kind = type(value)
    if (
        dataclasses.is_dataclass(value)
        or isinstance(value, _NAMESPACES)
        or kind.__module__.startswith(_HOLD_SETTINGS)
        or _is_users(kind.__module__)
    ):
        slots = (name for own in kind.__mro__ for name in vars(own).get("__slots__", ()))
        in_slots = [getattr(value, name, None) for name in slots if not name.startswith("__")]
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        skipped = {field.name for field in fields if not field.metadata.get("digested", True)}
        held = (own for name, own in getattr(value, "__dict__", {}).items() if name not in skipped)
        return [kind, *held, *in_slots]
    name = getattr(value, "__name__", None) if callable(value) else None
    return [kind.__name__, name, *(leaf for leaf in jax.tree.leaves(value) if leaf is not value)]


def _users_function_parts(function: types.FunctionType) -> list[Any]:
    steps, scope = _steps_in(function.__code__), function.__globals__
    names = [*dict.fromkeys(step.argval for step in steps if step.opcode in dis.hasname)]
    read = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    used = [scope[name] for name in dict.fromkeys(read) if name in scope]
    reached = [_named_parts(value, names) for value in (*_closure(function), *used)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, reached]


def _named_parts(value: Any, names: Sequence[str]) -> Any:
    """Of a user's module or flags, what the code names: `args.rate`, say, and not `args.shard`."""
    is_module = isinstance(value, types.ModuleType) and _is_users(value.__name__)
    if not (is_module or isinstance(value, _NAMESPACES)):
        return value
    named = [name for name in names if name in vars(value)]
    rest = [name for name in names if name not in named]  # Modules may import each other.
    return [_named_parts(vars(value)[name], rest) for name in named] or value


def _closure(function: types.FunctionType) -> list[Any]:
    held = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # Its variable has no value.
            held.append(cell.cell_contents)
    return held


def _instructions(code: types.CodeType) -> list[Any]:
    """Each has its constant, and not that constant's number, which a docstring would shift."""
    return [
        (step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.arg)
        for step in dis.get_instructions(code)
    ]


def _steps_in(code: types.CodeType) -> list[dis.Instruction]:
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*dis.get_instructions(code), *(step for own in inner for step in _steps_in(own))]


def _is_users_function(value: Any) -> bool:
    """A decorator's wrapper claims the module of what it wraps, but has its own globals."""
    is_function = isinstance(value, types.FunctionType)
    return is_function and _is_users(value.__globals__.get("__name__", ""))


def _is_users(module: str) -> bool:
    """A notebook's cells have no file, and nor do the modules that are built into Python."""
    if module.partition(".")[0] in ("textgraft", *sys.stdlib_module_names):
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not file.startswith(_LIBRARY_FOLDERS)
