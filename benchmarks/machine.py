"""What the benchmarks share: the machine's rate, rows to work on, and a timed command."""

import os
import subprocess
import time
from pathlib import Path

import jax
import jax.numpy as jnp

from textgraft import data

LAUNCH = Path(__file__).parents[1] / "launch.py"


def gigaflops(dtype: str = "float32") -> float:
    """The mean rate of BERT-base's largest product, in `dtype`, over about a second.

    It bounds every speed here, and drifts on shared hosts.
    """
    x, weights = jnp.ones((1024, 768), dtype), jnp.ones((768, 3072), dtype)
    product = jax.jit(lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32))
    product(x, weights).block_until_ready()
    began = time.perf_counter()
    for _ in range(30):
        product(x, weights).block_until_ready()
    return 30 * 2 * x.size * weights.shape[1] / (time.perf_counter() - began) / 1e9


def distinct_rows(count: int, words: int | None = None) -> list[str]:
    """SST-2's training sentences, and past their number, the start of one on another's end."""
    train = data.load_splits(data.DataConfig(name="sst2"), seed=0).train
    sentences = [text.split()[:words] for (text,) in train.texts]
    rows: dict[str, None] = {}
    for shift in range(len(sentences)):
        for first, second in zip(sentences, sentences[shift:] + sentences[:shift], strict=True):
            rows[" ".join(first[: len(first) // 2] + second[len(second) // 2 :])] = None
            if len(rows) == count:
                return list(rows)
    raise SystemExit(f"Cannot make {count} distinct rows.")


def timed(*command: object, **environment: str) -> tuple[float, float]:
    """A command's seconds and peak gigabytes. GNU time measures it, apart from this process."""
    began = time.perf_counter()
    run = subprocess.run(
        ["time", "-f", "%M", *map(str, command)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if run.returncode:
        raise SystemExit(run.stderr)
    return time.perf_counter() - began, int(run.stderr.split()[-1]) * 1024 / 1e9
