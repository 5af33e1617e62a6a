"""Which recipe to use, and the command that trains it. Nothing here sees a test score."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import scipy.stats

from ..config import Config
from ..workdir import flatten
from .plan import BASELINE


def choose(dev: Mapping[str, Sequence[float]]) -> str:
    """The best on dev, of the baseline and the arms that lead it by over a standard error."""

    def leads(name: str) -> bool:
        gains = np.subtract(dev[name], dev[BASELINE])
        return gains.mean() > 1e-9 + (scipy.stats.sem(gains) if len(gains) > 1 else 0)

    return max([BASELINE, *filter(leads, dev)], key=lambda name: np.mean(dev[name]))


def command(program: str, config: Config, workdir: Path) -> str:
    """A flag for each setting that differs from the config `plain`."""
    plain, wanted = (flatten(dataclasses.asdict(c)) for c in (Config(), config))
    flags = [
        f"--config.{key}={_written(value)}"
        for key, value in wanted.items()
        if key not in plain or value != plain[key] or key == "data.name"
    ]
    return f"{program} {shlex.join(['--config=plain', *flags, f'--workdir={workdir}'])}"


def _written(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
