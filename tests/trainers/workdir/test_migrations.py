"""Runs of format 1 that cut their own dev and test rows, as store_folds.py wrote them."""

import json
import shutil
from pathlib import Path

import pytest
from store_folds import COMMANDS

from textgraft import launch

STORED = Path(__file__).parents[2] / "stored/format1_folds"


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def results(workdir):
    return json.loads(Path(workdir, "results.json").read_text())


@pytest.mark.parametrize("workdir", ["folded", "tested", "held_out"])
def test_a_run_gives_its_results_and_predicts(workdir, capsys):
    stored = results(workdir)
    assert launch.main([*COMMANDS[workdir], f"--workdir={workdir}"]) == 0
    assert results(workdir) == stored and "is of an earlier release" in capsys.readouterr().err
    assert launch.main(["predict", workdir, "test.tsv", "--out=out.csv"]) == 0
    assert "labelled rows are not scored: they are training rows" in capsys.readouterr().err


@pytest.mark.parametrize("workdir", ["folded", "held_out"])
def test_a_run_is_rebuilt_on_the_rows_that_it_began_with(workdir):
    stored, record = results(workdir), Path(workdir, "run.json").read_bytes()
    for _ in range(2):
        Path(workdir, "results.json").unlink()
        assert launch.main([*COMMANDS[workdir], f"--workdir={workdir}"]) == 0
        for key in ("rows", "accuracy"):
            assert results(workdir)["dev"][key] == stored["dev"][key]
    assert Path(workdir, "run.json").read_bytes() == record


def test_a_new_run_of_the_same_command_has_the_present_defaults():
    assert launch.main([*COMMANDS["folded"], "--workdir=new"]) == 0
    assert results("new")["config"]["model"]["max_length"] == 192
    assert results("new")["dev"]["distinct_rows"] == 13


def test_a_setting_that_is_asked_for_is_not_replaced_by_the_stored_one(capsys):
    flags = ["--workdir=folded", "--config.model.max_length=192"]
    assert launch.main([*COMMANDS["folded"], *flags]) == 2
    assert "max_length: 128 there, 192 now" in capsys.readouterr().err


@pytest.mark.parametrize("workdir", ["crossed", "repeated"])
@pytest.mark.slow
def test_a_comparison_keeps_its_rows_and_takes_another_method(workdir):
    stored = results(workdir)
    flags = [f"--workdir={workdir}", "--methods=typo,eda_swap"]
    for _ in range(2):
        assert launch.main([*COMMANDS[workdir], *flags]) == 0
        again = results(workdir)
        assert again["rows"] == stored["rows"] and "frozen+eda_swap" in again["methods"]
        for name, method in stored["methods"].items():
            for key in ("accuracy", "accuracies"):
                assert again["methods"][name][key] == method[key]
