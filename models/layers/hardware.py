"""What this host's devices can do.

A frozen language model and evaluation work in chunks that suit a CPU's caches, and in chunks 16
times as large on an accelerator.
"""

import functools
import re
from pathlib import Path

import jax

_CPU_INFO = Path("/proc/cpuinfo")


def is_ampere_or_later() -> bool:
    """Whether they are NVIDIA GPUs with bfloat16 and flash attention. AMD's answer "gfx…"."""
    capability = str(getattr(jax.local_devices()[0], "compute_capability", ""))
    return bool(re.fullmatch(r"\d+\.\d+", capability)) and float(capability) >= 8


def has_bfloat16() -> bool:
    """Whether products are faster in it, and JAX has not been asked for full precision."""
    if jax.config.values["jax_default_matmul_precision"] in ("highest", "float32"):
        return False
    if (platform := jax.local_devices()[0].platform) == "cpu":
        return _is_zen4_or_later(_CPU_INFO)
    return platform == "tpu" or is_ampere_or_later()


@functools.cache
def _is_zen4_or_later(cpu_info: Path) -> bool:
    """Reads Linux's /proc/cpuinfo. Xeons have the same instructions, but ran no faster."""
    described = cpu_info.read_text().split() if cpu_info.exists() else []
    return "AuthenticAMD" in described and "avx512_bf16" in described


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def chunk_size(for_cpu: int) -> int:
    """The work in one turn of a loop. A CPU's suits its caches, and would leave a GPU waiting."""
    return for_cpu if on_cpu() else 16 * for_cpu
