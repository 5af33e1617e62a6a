import gc
import os
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache

from textgraft.trainers.runtime import memory

FROM_PYTHON = """
import gc, os, jax
from textgraft.storage import cache_dir
from textgraft.trainers.runtime.memory import tuned_for_training

def settings():
    return gc.get_threshold(), dict(jax.config.values)

def programs():
    return len(os.listdir(cache_dir("xla")))

jax.jit(lambda x: x + 1)(0)
before = settings()
with tuned_for_training(), tuned_for_training():
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.jit(lambda x: x + 2)(0)
    assert programs() == 1 and gc.get_threshold() != before[0]
assert settings() == before
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(lambda x: x + 3)(0)
assert programs() == 1
"""


def test_training_keeps_its_programs_and_then_leaves_the_process_as_it_was(tmp_path):
    environment = os.environ | {"TEXTGRAFT_CACHE": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    del environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"]
    subprocess.run([sys.executable, "-c", FROM_PYTHON], env=environment, cwd=tmp_path, check=True)


def test_the_users_own_folder_for_programs_is_used_and_stays():
    before = gc.get_threshold(), dict(jax.config.values)
    with pytest.raises(KeyError), memory.tuned_for_training():
        assert jax.config.values == before[1]
        raise KeyError
    assert (gc.get_threshold(), jax.config.values) == before


@pytest.fixture
def no_folder_for_programs():
    folder = jax.config.values[memory._FOLDER]
    jax.config.update(memory._FOLDER, None)
    yield
    jax.config.update(memory._FOLDER, folder)
    compilation_cache.reset_cache()


def test_of_two_threads_that_train_the_last_to_end_puts_the_process_back(no_folder_for_programs):
    def settings():
        return gc.get_threshold(), dict(jax.config.values)

    before, first, second = settings(), memory.tuned_for_training(), memory.tuned_for_training()
    with ThreadPoolExecutor(1) as thread:
        with first:
            tuned = settings()
            thread.submit(second.__enter__).result()
        meanwhile = settings()
        thread.submit(second.__exit__, None, None, None).result()
    assert settings() == before != tuned == meanwhile


def test_training_needs_no_cache_folder(no_folder_for_programs, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TEXTGRAFT_CACHE", str(tmp_path / "file" / "cache"))
    with memory.tuned_for_training():
        assert jax.config.values[memory._FOLDER] is None
    assert "Compiled programs are not kept" in caplog.text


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
