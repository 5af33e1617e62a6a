"""What each format version stored still opens. tests/support/store_run.py wrote those folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from store_run import COMPARE, FROZEN, SETTINGS

import textgraft
from textgraft import configs, launch
from textgraft.trainers.comparison.cells import CellRunner
from textgraft.trainers.workdir.records import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def results(request, tmp_path, monkeypatch):
    """Works in a copy of the version's folder."""
    stored = Path(__file__).parent / "stored" / f"format{request.param}"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    monkeypatch.setenv("TEXTGRAFT_CACHE", "cache")
    return json.loads(Path("finished/results.json").read_text())


@pytest.mark.usefixtures("results")
@pytest.mark.parametrize(
    ("workdir", "config"),
    [
        ("finished", ("baseline_sst2", SETTINGS)),
        ("finished", ("baseline_sst2", SETTINGS | {"learner": "finetune"})),
        ("frozen", ("frozen", FROZEN)),
        ("frozen", ("plain", FROZEN | {"learner": "frozen"})),
    ],
)
def test_a_finished_run_gives_its_results_and_predicts(workdir, config):
    results = json.loads(Path(workdir, "results.json").read_text())
    assert textgraft.train(configs.load(*config), workdir) == results
    assert launch.main(["predict", workdir, "reviews/test.tsv", "--out=out.jsonl"]) == 0
    rows = map(json.loads, Path("out.jsonl").read_text().splitlines())
    loss = -np.mean([np.log(row["prediction_probs"][row["label"]]) for row in rows])
    assert loss == pytest.approx(results["test"]["loss"], abs=1e-4)


def test_a_stopped_run_resumes_with_its_fitted_generator(results, caplog):
    with caplog.at_level("INFO", "textgraft"):
        resumed = textgraft.train(configs.load("baseline_sst2", SETTINGS), "stopped")
    assert "done before" in caplog.text and "Resuming from step 6 of 12" in caplog.text
    assert resumed["history"][0] == results["history"][0]
    assert (resumed["steps"], resumed["train"]["synthetic_rows"]) == (12, 96)


@pytest.mark.usefixtures("results")
def test_a_comparison_is_reported_again_from_its_cells(monkeypatch):
    monkeypatch.delattr(CellRunner, "run")
    stored = json.loads(Path("compared/results.json").read_text())["methods"]
    assert launch.main(COMPARE) == 0
    methods = json.loads(Path("compared/results.json").read_text())["methods"]
    assert list(methods) == list(stored) == ["none", "duplicate", "eda_swap", "frozen"]
    for name, method in methods.items():
        for key in ("accuracies", "curve", "edits", "fidelity", "tokens"):
            assert method[key] == stored[name][key]
