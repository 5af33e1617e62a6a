"""Runs that take hours in all. Each is a line of a file in results/, and is made only once.

A line says which test rows the run got right, and holds none of their text. So the file can be
committed, and a table can be finished on another machine. Several processes may share the file, and
each then takes the runs that no other has begun.
"""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import jax
import numpy as np
from jaxtyping import Bool

from textgraft.storage import digest
from textgraft.trainers.comparison.statistics import ALPHA, Difference, Scores, holm
from textgraft.trainers.comparison.verdict import points
from textgraft.trainers.runtime.memory import release_memory

RESULTS = Path(__file__).with_name("results")


class Run(NamedTuple):
    dataset: str
    arm: str
    seed: int


class Outcome(NamedTuple):
    """`right_at_best` is for a run that also scores the test rows as it trains.

    A teacher chooses its own number of updates, and gives None.
    """

    right: Bool[np.ndarray, " row"]
    updates: int | None
    dtype: str
    right_at_best: Bool[np.ndarray, " row"] | None = None


def run_missing(path: Path, runs: list[Run], make: Callable[[Run], Outcome]) -> None:
    for run in runs:
        name = f"textgraft-{digest([str(path.resolve()), run])}.lock"
        try:
            with filelock.FileLock(Path(tempfile.gettempdir(), name), blocking=False):
                if run not in read(path):
                    _record(path, run, make)
        except filelock.Timeout:
            continue


def read(path: Path) -> dict[Run, dict[str, Any]]:
    lines = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {Run(*(line[field] for field in Run._fields)): line for line in lines}


def paired(
    lines: Mapping[Run, Mapping[str, Any]], dataset: str, arms: list[str], field: str = "right"
) -> Scores | None:
    """The arms' right answers, in the seeds that all of them have finished."""
    seeds = set.intersection(
        *({run.seed for run in lines if run[:2] == (dataset, arm)} for arm in arms)
    )
    if not seeds:
        return None
    by_arm = {arm: [lines[Run(dataset, arm, seed)] for seed in sorted(seeds)] for arm in arms}
    return Scores(
        {arm: np.array([_unpacked(line, field) for line in own]) for arm, own in by_arm.items()}
    )


def gains(datasets: list[Scores], pairs: list[tuple[str, str]]) -> list[str]:
    """Each arm's gain over its rival in points, as a mean of the datasets.

    It has the interval that `compare` would give, unless there is only one seed. It is bold if it
    is significant after Holm's correction.
    """
    means = [mean_gain(datasets, *pair) for pair in pairs]
    p_values = holm([mean.get("p", 1.0) for mean in means], len(pairs))
    return [
        f"**{points(mean)}**" if p < ALPHA else points(mean)
        for mean, p in zip(means, p_values, strict=True)
    ]


def mean_gain(datasets: list[Scores], arm: str, rival: str) -> dict[str, float]:
    """As `described` gives it for one dataset. The errors of different ones are independent."""
    mean = float(np.mean([own.gain(arm, rival) for own in datasets]))
    differences = [own.difference(arm, rival) for own in datasets]
    if None in differences:
        return {"mean": mean}
    variances = [part / len(datasets) ** 2 for own in differences for part in own.variances]
    found = Difference(mean, variances, [part for own in differences for part in own.freedoms])
    return {"mean": mean, "low": found.interval[0], "high": found.interval[1], "p": found.p}


def _record(path: Path, run: Run, make: Callable[[Run], Outcome]) -> None:
    began, code = time.process_time(), _commit()
    right, updates, dtype, right_at_best = make(run)
    line = run._asdict() | {
        "accuracy": round(float(right.mean()), 4),
        "updates": updates,
        "processor_seconds": round(time.process_time() - began),
        "device": _device(),
        "dtype": dtype,
        "commit": code,
        "rows": len(right),
        "right": _packed(right),
    }
    if right_at_best is not None:
        line["right_at_best"] = _packed(right_at_best)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(line) + "\n")
    print(f"{run.dataset}, {run.arm}, seed {run.seed}: {right.mean():.1%}", flush=True)
    release_memory()


def _packed(right: Bool[np.ndarray, " row"]) -> str:
    return np.packbits(right).tobytes().hex()


def _unpacked(line: Mapping[str, Any], field: str) -> np.ndarray:
    bits = np.frombuffer(bytes.fromhex(line[field]), np.uint8)
    return np.unpackbits(bits, count=line["rows"]).astype(float)


def _commit() -> str:
    command = ["git", "-C", str(RESULTS.parent), "rev-parse", "--short", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _device() -> str:
    """A virtual machine may name only the brand of its processor, so the family is added."""
    if jax.default_backend() != "cpu" or not (info := Path("/proc/cpuinfo")).exists():
        return jax.devices()[0].device_kind
    found = dict(re.findall(r"^(model name|cpu family)\s*: (.*)", info.read_text(), re.MULTILINE))
    return f"{found.get('model name', 'cpu')}, family {found.get('cpu family', 'unknown')}"
