"""Which method to use, and the command that trains it. Nothing here sees a test score."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import scipy.stats

from ...configs.learners import FINETUNE
from ...configs.schema import Config
from ..workdir.records import flatten
from .plan import BASELINE, Arm

_C = 100.0
_CLEAR = 2  # Standard errors.


def unselected(history: Sequence[Mapping[str, float]]) -> float:
    """A run's dev accuracy at its last update, or at a fixed C.

    Its best would favour the arms whose scores jump about.
    """
    return next((dev for dev in history if dev.get("c") == _C), history[-1])["accuracy"]


def choose(dev: Mapping[str, Sequence[float]], rows: int) -> str:
    """The best of the baseline and the arms that clearly lead it, by their runs on `rows` dev rows.

    An arm with another learner must also clearly lead that learner with no augmentation.
    """

    def leads(name: str, rival: str) -> bool:
        gains = np.subtract(dev[name], dev[rival])
        # One run has no spread, so it gets the largest error that an accuracy can have.
        error = scipy.stats.sem(gains) if len(gains) > 1 else 0.5 / np.sqrt(rows)
        return gains.mean() > _CLEAR * np.hypot(error, 1 / rows / np.sqrt(len(gains)))

    def clear(arm: Arm) -> bool:
        rivals = [BASELINE, *(arm.controls if arm.learner != FINETUNE else ())]
        return all(leads(arm.name, rival) for rival in rivals if rival in dev)

    names = [BASELINE, *(name for name in dev if clear(Arm(name)))]
    return max(names, key=lambda name: np.mean(dev[name]))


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
