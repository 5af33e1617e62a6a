import os
import types

import jax
import pytest

from textgraft.trainers.runtime import memory
from textgraft.trainers.runtime.memory import keep_freed_memory


@pytest.mark.parametrize(
    ("cores", "variable", "accepted", "options"),
    [
        (2, "OTHER", True, [-3, -1, -8]),
        (2, "OTHER", False, [-3]),
        (2, "MALLOC_ARENA_MAX", True, []),
        (96, "OTHER", True, []),
    ],
)
def test_freed_memory_is_kept_on_small_machines_unless_the_user_chose(
    monkeypatch, cores, variable, accepted, options
):
    calls = {}

    def mallopt(option, value):
        calls[option] = value
        return accepted

    with monkeypatch.context() as patch:
        patch.setattr(memory, "_GLIBC", True)
        patch.setattr(memory.ctypes, "CDLL", lambda _: types.SimpleNamespace(mallopt=mallopt))
        patch.setattr(os, "environ", {variable: "2"})
        patch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
        patch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 3000, "SC_PAGE_SIZE": 4096}.get)
        keep_freed_memory()
    assert list(calls) == options
    assert not calls or calls[-3] == 3000 * 4096 // 12


@pytest.mark.slow
@pytest.mark.parametrize(("mappings", "traces"), [(50, 1), (51, 2)])
def test_programs_are_freed_before_the_mappings_run_out(monkeypatch, tmp_path, mappings, traces):
    for name, text in (("_MAPPINGS", "a mapping\n" * mappings), ("_MOST_MAPPINGS", "100\n")):
        (tmp_path / name).write_text(text)
        monkeypatch.setattr(memory, name, tmp_path / name)
    traced = []
    program = jax.jit(lambda x: traced.append(x))
    program(0)
    memory.release_memory()
    program(0)
    assert len(traced) == traces


@pytest.mark.parametrize("several_hosts", [False, True])
def test_only_a_lone_host_gets_a_compilation_cache_of_its_own(monkeypatch, several_hosts):
    settings = {"jax_compilation_cache_dir": None}
    config = types.SimpleNamespace(values=settings, update=settings.__setitem__)
    monkeypatch.setattr(memory, "jax", types.SimpleNamespace(config=config))
    monkeypatch.setattr(memory.gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(memory.atexit, "register", lambda _: None)
    memory.tune_process(several_hosts)
    assert (settings["jax_compilation_cache_dir"] is None) == several_hosts
