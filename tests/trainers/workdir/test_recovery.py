"""Signals, kills, damage and full disks lose nothing that was saved."""

import contextlib
import gc
import itertools
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
import reference
from hooks import before_each_batch

import textgraft
from textgraft import UserError, configs, launch
from textgraft.errors import Damaged
from textgraft.trainers.loop.step import TrainStep
from textgraft.trainers.runtime.signals import HeldSignals
from textgraft.trainers.workdir.checkpoints import Checkpoints

SCORES = ("dev", "test", "history", "train", "best_step")


@pytest.fixture(scope="module")
def settings(toy_model, toy_reviews):
    return {
        "model.name": toy_model,
        "data.name": toy_reviews,
        "augment.show": 0,
        "train.batch_size": 8,
        "train.steps": 12,
        "train.eval_every": 6,
        "train.checkpoint_every": 3,
        "train.learning_rate": 0.02,
    }


@pytest.fixture(scope="module")
def config(settings):
    return configs.load("baseline_sst2", settings)


@pytest.fixture(scope="module")
def unbroken(config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    textgraft.train(config, workdir)
    return workdir


@pytest.fixture(scope="module")
def stopped(config, tmp_path_factory):
    """A run with checkpoints at the steps 6 and 7."""
    workdir = tmp_path_factory.mktemp("stopped")
    with signalled(signal.SIGINT, 7), pytest.raises(KeyboardInterrupt):
        textgraft.train(config, workdir)
    return workdir


@contextlib.contextmanager
def signalled(number, step):
    """Sends a signal during the update `step`, which is when the next batch is made."""

    def send(index):
        if index == step:
            signal.raise_signal(number)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's & ignores it.
    try:
        with before_each_batch(send):
            yield
    finally:
        signal.signal(signal.SIGINT, before)


def flags(settings):
    return ["--config=baseline_sst2", *(f"--config.{k}={v}" for k, v in settings.items())]


def assert_same_end(workdir, other):
    def end(workdir):
        results = json.loads((workdir / "results.json").read_text())
        (best,) = (workdir / "best").iterdir()
        checksum = (best / "notes" / "metadata").read_text()
        (last,) = (workdir / "checkpoints").iterdir()
        arrays = ocp.PyTreeCheckpointer().restore(last / "arrays")
        weights = (workdir / "model" / "model.safetensors").read_bytes()
        return [[results[key] for key in SCORES], best.name, checksum, weights], arrays

    (facts, arrays), (other_facts, other_arrays) = end(workdir), end(other)
    assert facts == other_facts
    reference.assert_same(arrays, other_arrays)


def largest(folder):
    return max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_saves_the_step_in_hand(settings, unbroken, tmp_path, capsys, number, status):
    command = [*flags(settings), f"--workdir={tmp_path}"]
    with signalled(number, 5):
        assert launch.main(command) == status
    assert "Saved step 5." in capsys.readouterr().err
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert launch.main(command) == 0
    assert "Resuming from step 5 " in capsys.readouterr().err
    assert_same_end(tmp_path, unbroken)


def test_a_programs_own_handler_is_called_late_and_a_second_ctrl_c_at_once():
    calls = []
    before = signal.signal(signal.SIGINT, lambda *_: calls.append("handled"))
    try:
        with HeldSignals() as held:
            for ending in (held.deliver, lambda: signal.raise_signal(signal.SIGINT), list):
                signal.raise_signal(signal.SIGINT)
                calls.append("held")
                ending()
    finally:
        signal.signal(signal.SIGINT, before)
    assert calls == ["held", "handled"] * 3


@pytest.mark.parametrize("harm", ["flip", "cut", "delete", "notes"])
def test_damage_to_a_checkpoint_is_found(tmp_path, harm):
    checkpoints, arrays = Checkpoints(tmp_path), {"w": np.arange(100_000, dtype=np.float32)}
    checkpoints.save(1, arrays, {"step": 1})
    assert checkpoints.notes(1) == {"step": 1}
    reference.assert_same(checkpoints.restore(1, arrays), arrays)

    path = tmp_path / "1" / "notes" / "metadata" if harm == "notes" else largest(tmp_path)
    content = path.read_bytes()
    path.unlink()
    if harm != "delete":
        harmed = {
            "flip": content[:200_000] + b"?" + content[200_001:],
            "cut": content[:200_000],
            "notes": content.replace(b'"step": 1', b'"step": 2'),
        }
        path.write_bytes(harmed[harm])
    with pytest.raises(Damaged, match="is damaged"):
        checkpoints.restore(1, arrays)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_failed_save_or_restore_leaves_nothing_behind_and_prints_nothing(
    tmp_path, monkeypatch, caplog
):
    arrays = {f"w{i}": np.full(50_000, i, np.float32) for i in range(200)}
    checkpoints, hook = Checkpoints(tmp_path), sys.unraisablehook
    checkpoints.save(1, arrays)
    sleeps, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(sleeps.append(seconds) or seconds))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(UserError, match="Make room"):
            checkpoints.save(2, arrays)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    largest(tmp_path / "1").write_bytes(b"")
    with pytest.raises(Damaged):
        checkpoints.restore(1, arrays)
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    assert sys.unraisablehook is hook and max(sleeps, default=0) < 1 and not caplog.records


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("results.json", b"{"),
        ("results.json", b'{"format": 1}'),
        ("model/model.safetensors", b"cut short"),
        ("model/config.json", b""),
        ("model/textgraft.json", b"[]"),
    ],
)
def test_damaged_results_or_a_damaged_model_are_rebuilt_without_training(
    config, unbroken, tmp_path, monkeypatch, capsys, file, content
):
    workdir = shutil.copytree(unbroken, tmp_path / "run")
    (workdir / file).write_bytes(content)
    rows = f"{config.data.name}/dev.tsv"
    status = launch.main(["predict", str(workdir), rows, f"--out={tmp_path}/out.csv"])
    if file.startswith("model"):
        advice = capsys.readouterr().err
        assert status == 2 and "run the training command again" in advice
        assert "ownload" not in advice and "--workdir" not in advice
    monkeypatch.delattr(TrainStep, "update")
    textgraft.train(config, workdir)
    assert "is damaged" in (said := capsys.readouterr().err) and "will be rebuilt" in said
    assert_same_end(workdir, unbroken)


def test_without_checkpoints_damaged_results_get_advice_and_the_model_stays(
    config, unbroken, tmp_path
):
    workdir = shutil.copytree(
        unbroken, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints")
    )
    (workdir / "results.json").write_text("{")
    with pytest.raises(UserError, match=r"checkpoints are gone.*delete .*results\.json"):
        textgraft.train(config, workdir)
    weights = "model/model.safetensors"
    assert (workdir / weights).read_bytes() == (unbroken / weights).read_bytes()


def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    config, stopped, unbroken, tmp_path, caplog
):
    workdir = shutil.copytree(stopped, tmp_path / "run")
    largest(workdir / "checkpoints" / "7").write_bytes(b"")
    with caplog.at_level("INFO", "textgraft"):
        textgraft.train(config, workdir)
    assert "checkpoints/7 is damaged" in caplog.text and "Resuming from step 6 " in caplog.text
    assert_same_end(workdir, unbroken)


def test_with_no_sound_checkpoint_a_run_stops_and_deletes_nothing(config, stopped, tmp_path):
    workdir = shutil.copytree(stopped, tmp_path / "run")
    largest(workdir / "best").write_bytes(b"")
    with pytest.raises(UserError, match=r"best/6 is damaged.*delete .*checkpoints"):
        textgraft.train(config, workdir)
    assert Checkpoints(workdir / "checkpoints").steps() == [6, 7]


@pytest.mark.parametrize(("room", "place"), [(4000, "checkpoints/9"), (100, "run")])
def test_a_full_disk_is_named_and_loses_nothing(
    config, stopped, unbroken, tmp_path, monkeypatch, room, place
):
    workdir = shutil.copytree(stopped, tmp_path / "run")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(step):
        if step == 9:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    with (
        before_each_batch(fill),
        monkeypatch.context() as patch,
        open(os.devnull, "w") as nowhere,  # noqa: PTH123
    ):
        patch.setattr(sys, "stderr", nowhere)  # pytest's is a file, which would be full too.
        try:
            with pytest.raises(UserError, match=f"Cannot write .*{place}: .* Make room"):
                textgraft.train(config, workdir)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(path.name for path in (workdir / "checkpoints").iterdir()) == ["6", "7"]
    textgraft.train(config, workdir)
    assert_same_end(workdir, unbroken)


@pytest.mark.slow
def test_a_checkpoint_from_four_devices_resumes_on_one(
    config, stopped, unbroken, tmp_path, one_device
):
    workdir = shutil.copytree(stopped, tmp_path / "run")
    results = textgraft.train(config, workdir)
    four = json.loads((unbroken / "results.json").read_text())
    assert (results["devices"], four["devices"]) == ("1 × cpu", "4 × cpu")
    assert results["history"][0] == four["history"][0]
    assert results["steps"] == 12 and results["train"]["tokens"] == four["train"]["tokens"]


@pytest.mark.slow
@pytest.mark.parametrize("part", ["generator.json", "best"])
def test_a_damaged_generator_is_fitted_again(toy_model, tmp_path, monkeypatch, caplog, part):
    def fit():
        config = configs.GeneratorConfig(name=toy_model, batch_size=4, steps=2)
        model = textgraft.fit("cbert", ["good film", "bad plot"] * 2, [1, 0] * 2, config=config)
        return jax.tree.leaves(model)

    monkeypatch.setenv("TEXTGRAFT_CACHE", str(tmp_path))
    first = fit()
    (path,) = tmp_path.glob(f"generators/*/{part}")
    (largest(path) if path.is_dir() else path).write_bytes(b"{")
    reference.assert_same(fit(), first)
    assert "is damaged, and will be fitted again" in caplog.text


@pytest.mark.slow
def test_after_kills_a_run_ends_as_an_unbroken_one(settings, tmp_path):
    """TEXTGRAFT_KILLS=20 makes more of them."""
    kills = int(os.environ.get("TEXTGRAFT_KILLS", "3"))
    fitted = {"augment.method": "cbert", "generator.steps": 210, "generator.batch_size": 8}
    script = Path(__file__).parents[2] / "support" / "killed.py"

    def run(folder, moment):
        folder.mkdir(exist_ok=True)
        command = [sys.executable, script, str(moment), *flags(settings | fitted), "--workdir=run"]
        environment = os.environ | {"TEXTGRAFT_CACHE": "cache", "JAX_NUM_CPU_DEVICES": "1"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == (-signal.SIGKILL if moment else 0), done.stderr
        return done.stdout

    changes, rng = int(run(tmp_path / "whole", 0).split()[-1]), random.Random(kills)
    # One kill in each equal part of the run.
    moments = [int((part + rng.random()) * 0.9 * changes / kills) + 1 for part in range(kills)]
    runs, was_fitted = -(-kills // 3), set()  # A run takes three kills.
    for number in range(runs):
        folder = tmp_path / f"killed{number}"
        for before, moment in itertools.pairwise([0, *moments[number::runs]]):
            run(folder, moment - before)
            was_fitted.add(any(folder.glob("cache/generators/*/generator.json")))
        run(folder, 0)
        assert_same_end(folder / "run", tmp_path / "whole" / "run")
    assert was_fitted == {False, True}
