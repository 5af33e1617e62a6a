"""A new learner takes one file and one row, and the config chooses among learners."""

import json
import shlex

import numpy as np
import pytest

from textgraft import configs, data, launch
from textgraft.configs.learners import LEARNERS, LearnerEntry
from textgraft.trainers.defaults import resolve


@pytest.fixture
def counts(monkeypatch, tmp_path):
    entry = LearnerEntry(
        "word_counts", "counts words", updates=False, embeds=False, tasks=("single_label",)
    )
    monkeypatch.setitem(LEARNERS, "counts", entry)
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(path.read_text())


@pytest.mark.usefixtures("counts")
def test_a_new_learner_trains_and_predicts(toy_model, toy_reviews, tmp_path, monkeypatch, capsys):
    flags = [f"--config.model.name={toy_model}", f"--config.data.name={toy_reviews}"]
    train = ["--config=plain", *flags, "--workdir=run"]
    assert launch.main([*train, "--config.learner=counts"]) == 0
    results = read(tmp_path / "run/results.json")
    assert (results["config"]["learner"], results["test"]["accuracy"]) == ("counts", 1)

    predict = ["predict", "run", f"{toy_reviews}/test.tsv", "--out=out.jsonl", "--overwrite"]
    assert launch.main(predict) == 0
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [row["prediction"] for row in rows] == [row["label"] for row in rows]

    assert launch.main(train) == 2
    assert "config.learner: 'counts' there, 'finetune' now" in capsys.readouterr().err
    monkeypatch.delitem(LEARNERS, "counts")
    assert launch.main(predict) == 2 and "Upgrade" in capsys.readouterr().err


@pytest.mark.usefixtures("counts")
def test_a_new_learner_is_compared_and_recommended(toy_model, toy_reviews, tmp_path, monkeypatch):
    monkeypatch.setattr("textgraft.trainers.comparison.summary.choose", lambda *_: "counts")
    models = [f"--model={toy_model}", f"--frozen-model={toy_model}"]
    flags = ["--methods=counts+eda_swap", "--learner=counts", "--seeds=1", "--workdir=run"]
    assert launch.main(["compare", str(toy_reviews), *models, *flags]) == 0
    results = read(tmp_path / "run/results.json")
    fed = results["methods"]["counts+eda_swap"]
    assert (fed["accuracy"], fed["steps"], list(fed["against"])) == (1, 0, ["counts"])
    assert fed["edits"] and not results["failed"]

    assert launch.main(shlex.split(results["recommended"]["command"])[1:]) == 0
    assert (tmp_path / "run/recommended/counts/model/counts.json").exists()


@pytest.mark.parametrize("name", ["frozen", "contrastive"])
def test_a_learners_config_has_the_settings_that_train_would_choose(name, hub_model):
    named, rows = (
        configs.load(name),
        data.Examples.of([("a film",)] * 6920, np.eye(2)[[0, 1] * 3460], "ab"),
    )
    chosen = resolve(rows, {"learner": name, "model.name": hub_model(named.model.name)})
    assert (named.model, named.train, named.generator) == (
        chosen.model,
        chosen.train,
        chosen.generator,
    )
