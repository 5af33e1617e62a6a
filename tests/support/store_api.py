"""`store_api.py FILE`: lists the public API of the imported textgraft, for tests/stored."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
import sys
from pathlib import Path

from textgraft import configs, launch

MODULES = [
    "",
    ".augment",
    ".augment.writers",
    ".configs",
    ".data",
    ".data.parsing",
    ".data.vocabulary",
    ".models",
]
COMMANDS = [[], ["augment"], ["compare"], ["predict"], ["parse"]]


def parameters(function):
    """Those that can be given by position, in order, and then the keywords."""
    found = inspect.signature(function).parameters.values()
    return {
        "positional": [p.name for p in found if p.kind != p.KEYWORD_ONLY],
        "keywords": sorted(p.name for p in found if p.kind == p.KEYWORD_ONLY),
        "required": sorted(p.name for p in found if p.default is p.empty),
    }


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        launch.main(arguments)
    return out.getvalue()


def settings(config, prefix=""):
    for name, value in vars(config).items():
        yield from (
            settings(value, f"{prefix}{name}.")
            if dataclasses.is_dataclass(value)
            else [prefix + name]
        )


def describe():
    names, calls = set(), {}
    for path in MODULES:
        module = importlib.import_module(f"textgraft{path}")
        for name in module.__all__:
            full, value = f"textgraft{path}.{name}", getattr(module, name)
            names.add(full)
            if inspect.ismodule(value) or (
                inspect.isclass(value) and issubclass(value, Exception | int)
            ):
                continue
            calls[full] = parameters(value)
            # A generative method's own methods take models that are not public.
            bases = value.__mro__[::-1] if inspect.isclass(value) and "writers" not in path else ()
            ours = [vars(base) for base in bases if base.__module__.startswith("textgraft")]
            for member, inner in (item for members in ours for item in members.items()):
                if not member.startswith("_"):
                    names.add(f"{full}.{member}")
                    if inspect.isfunction(inner) or isinstance(inner, classmethod):
                        calls[f"{full}.{member}"] = parameters(getattr(value, member))
    for command in COMMANDS:
        flags = re.findall(r"(?<!\S)--?[a-z][\w-]*(?![\w.=-])", printed(*command, "--help"))
        names |= {" ".join([*command, flag]) for flag in flags}
    names |= {f"list {name}" for name in re.findall(r"(?m)^  (\w+?)(?= |an LSTM)", printed("list"))}
    for kind in (configs.Config, configs.ScanConfig, configs.ParserTrainingConfig):
        names |= {f"{kind.__name__} {key}" for key in settings(kind())}
    return {"names": sorted(names), "calls": calls}


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(describe()) + "\n")
