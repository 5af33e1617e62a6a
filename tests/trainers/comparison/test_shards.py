"""Shards share the cells of one comparison, and together give what one process gives."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from textgraft import launch


@pytest.fixture
def command(toy_model, toy_reviews):
    return ["compare", str(toy_reviews), f"--model={toy_model}", "--shots=6", "--seeds=3"]


def without_times(results):
    def kept(own):
        return {key: value for key, value in own.items() if key != "seconds"}

    return {
        name: kept(method) | {"runs": list(map(kept, method["runs"]))}
        for name, method in results["methods"].items()
    }


@pytest.mark.slow
def test_the_last_shard_in_a_bucket_writes_the_report(command, store, tmp_path, capsys):
    command, url = [*command, "--learner=frozen", "--methods=typo"], "gs://bucket/compared"
    assert launch.main([*command, f"--workdir={url}", "--shard=1/2"]) == 0
    assert "3 runs of others are not" in capsys.readouterr().err
    assert len(store.glob(f"{url}/methods/*/seed*.json")) == 3
    assert launch.main([*command, f"--workdir={url}", "--shard=0/2"]) == 0
    assert f"The report is {url}/report.html" in capsys.readouterr().out
    assert launch.main([*command, f"--workdir={url}", "--shard=0/2", "--shots=5"]) == 2
    assert f"{url}/methods/frozen holds a different run" in capsys.readouterr().err

    assert launch.main([*command, f"--workdir={tmp_path}"]) == 0
    assert store.cat(f"{url}/table.tex").decode() == (tmp_path / "table.tex").read_text()


@pytest.mark.parametrize("record", ["run.json", "methods/frozen/run.json"])
def test_a_record_whose_upload_failed_is_sent_by_the_next_start(
    command, store, monkeypatch, capsys, record
):
    url, put, failures = "gs://bucket/compared", type(store).put_file, [OSError("timed out")]
    command += ["--learner=frozen", "--methods=none", "--shard=0/3", f"--workdir={url}"]

    def failing_once(self, local, remote, **options):
        if remote == f"{url}/{record}" and failures:
            raise failures.pop()
        put(self, local, remote, **options)

    monkeypatch.setattr(type(store), "put_file", failing_once)
    cell = {"dev": {"accuracy": 1}, "seconds": 0}
    monkeypatch.setattr("textgraft.trainers.comparison.run.run_cell", lambda *_: cell)
    assert launch.main(command) == 2 and "timed out" in capsys.readouterr().err
    assert not store.exists(f"{url}/{record}")
    assert launch.main(command) == 0
    sent = {path.partition("compared/")[2] for path in store.find(url)}
    assert sent == {"run.json", "methods/frozen/run.json", "methods/frozen/seed0.json"}


@pytest.mark.parametrize("shard", ["2/2", "1", "0/0"])
def test_a_wrong_shard_is_refused(command, tmp_path, capsys, shard):
    assert launch.main([*command, f"--workdir={tmp_path}", f"--shard={shard}"]) == 2
    assert "I/N" in capsys.readouterr().err


@pytest.mark.slow
def test_concurrent_shards_of_which_one_is_killed_give_one_processs_result(
    command, toy_model, tmp_path
):
    command += [f"--frozen-model={toy_model}", "--learner=finetune", "--methods=eda_swap(rate=0.3)"]
    command += ["--steps=12", "--config.train.learning_rate=0.02"]
    shared, alone = tmp_path / "shared", tmp_path / "alone"

    def start(*flags):
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
        arguments = [sys.executable, "-m", "textgraft.launch", *command, *flags]
        return subprocess.Popen(arguments, env=environment, stdout=subprocess.DEVNULL)

    first, second = (start(f"--workdir={shared}", f"--shard={i}/2") for i in range(2))
    while not (shared / "methods/none/seed0.json").exists():
        assert first.poll() is None
        time.sleep(0.05)
    first.send_signal(signal.SIGKILL)
    whole = start(f"--workdir={alone}")
    assert (first.wait(), second.wait()) == (-signal.SIGKILL, 0)
    assert not (shared / "results.json").exists()
    done = {path: path.read_bytes() for path in shared.glob("methods/*/seed*.json")}
    assert 6 < len(done) < 12
    assert start(f"--workdir={shared}").wait() == whole.wait() == 0
    assert {path: path.read_bytes() for path in done} == done

    ours, theirs = (json.loads((path / "results.json").read_text()) for path in (shared, alone))
    assert without_times(ours) == without_times(theirs) and ours["verdict"] == theirs["verdict"]
    for path in alone.glob("methods/[!f]*/seed*.json"):
        cell, other = (json.loads(p.read_text()) for p in (path, shared / path.relative_to(alone)))
        assert (cell["history"], cell["sizes"]) == (other["history"], other["sizes"])
