import gc
import importlib.metadata
import json
import logging
import os
from pathlib import Path

import pytest

# Before JAX starts: the pmap and shard_map tests run on four simulated devices.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
# The tests compile many small programs and run each briefly.
_FLAGS = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
_FLAGS += " --xla_llvm_disable_expensive_passes=true"
_FLAGS += " --xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # An unknown flag would be fatal.
    _FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _FLAGS)
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # They slow down every lowering.
gc.set_threshold(50_000)  # Tracing makes many objects, and little garbage.


class _RootIsAFolder:
    """pytest would import the root under its folder's name, which fails for `textgraft-main`."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path, parent):
        if path == parent.config.rootpath:
            return pytest.Dir.from_parent(parent, path=path)
        return None


def pytest_configure(config):
    config.pluginmanager.register(_RootIsAFolder())  # This file's own hooks stop at its folder.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With TEXTGRAFT_NO_SKIPS set, as in CI, a test that lacks its data or model fails."""
    report = yield
    if report.skipped and os.environ.get("TEXTGRAFT_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped although TEXTGRAFT_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    import jax

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTGRAFT_CACHE", str(tmp_path_factory.mktemp("cache")))
        # Tests that compile the same program share it, whichever worker they run in.
        base = tmp_path_factory.getbasetemp()
        shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
        programs = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(shared / "xla"))
        jax.config.update("jax_compilation_cache_dir", programs)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.03)
        # So do the processes that they start. JAX would keep only what took a second to compile.
        patch.setenv("JAX_COMPILATION_CACHE_DIR", programs)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield


@pytest.fixture(scope="session", autouse=True)
def programs_stay_compiled():
    """A test that counts compilations may not lose its programs because of the tests before it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("textgraft.trainers.runtime.memory._MAPPINGS", Path(os.devnull))
        yield


@pytest.fixture(autouse=True)
def small_heap():
    """Training collects garbage at each checkpoint, and would walk all that earlier tests left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def logs_reach_caplog():
    """Undoes what `launch.main` does to the package's logger."""
    yield
    log = logging.getLogger("textgraft")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def one_device(monkeypatch):
    """A real model trains far more quickly so, since every device runs the whole optimiser."""
    import jax

    one = jax.local_devices()[:1]
    monkeypatch.setattr(jax, "local_devices", lambda: one)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets. Tests that need it skip without it."""
    if not os.environ.get("TEXTGRAFT_DATA"):
        pytest.skip("needs the datasets in $TEXTGRAFT_DATA")
    return Path(os.environ["TEXTGRAFT_DATA"]).absolute()


@pytest.fixture(scope="session")
def awkward(real_data):
    """Texts that tend to break tools."""
    path = real_data.parent / "awkward.jsonl"
    if not path.exists():
        pytest.skip(f"needs {path}")
    return [json.loads(line)["text"] for line in path.read_text("utf-8").split("\n") if line]


@pytest.fixture(scope="session")
def hub_model():
    """Returns its argument, a model's name, or skips if that model cannot be fetched."""
    from textgraft import UserError
    from textgraft.models.hf.hub import model_folder

    def fetched(name):
        try:
            model_folder(name)
        except UserError as error:
            pytest.skip(str(error))
        return name

    return fetched


@pytest.fixture(scope="session")
def real_wordnet():
    from textgraft.data.sources import wordnet

    return wordnet.installed() or pytest.skip("needs WordNet, such as Debian's wordnet-base")


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """The folder of a random two-layer BERT, whose small vocabulary splits most words."""
    from toys import write_model

    return str(write_model(tmp_path_factory.mktemp("toy")))


@pytest.fixture(scope="session")
def toy_decoders(tmp_path_factory):
    """The folders of a random GPT-2, BART and T5, by type. They share a small tokenizer."""
    from toy_decoders import write_transformer

    kinds = ("gpt2", "bart", "t5")
    return {kind: str(write_transformer(tmp_path_factory.mktemp(kind), kind)) for kind in kinds}


@pytest.fixture(scope="session")
def toy_reviews(tmp_path_factory):
    """A folder with 40 training, 10 dev and 14 test rows."""
    from toys import write_reviews

    folder = tmp_path_factory.mktemp("reviews")
    for seed, (split, rows) in enumerate({"train": 40, "dev": 10, "test": 14}.items()):
        write_reviews(folder / f"{split}.tsv", rows, seed)
    return folder


@pytest.fixture(scope="session")
def toy_tokenizer(toy_model):
    from textgraft import data

    return data.load_tokenizer(toy_model)
