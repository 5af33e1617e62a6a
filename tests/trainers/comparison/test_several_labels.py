"""Comparisons of rows that have several labels each: their statistics, plans and reports."""

import json
import random
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score, jaccard_score

import textgraft
from textgraft import UserError, data, launch
from textgraft.trainers.comparison.arms import Arm
from textgraft.trainers.comparison.plan import CompareOptions, Plan
from textgraft.trainers.comparison.several_labels import MAP, SeveralLabels
from textgraft.trainers.comparison.statistics import Scores

SCORING = SeveralLabels()
LABELS = {"good": "good", "bad": "<b>bad", "plot": "plot", "cast": "cast"}


def examples(truth):
    texts, classes = [("",)] * len(truth), map(str, range(truth.shape[1]))
    return data.Examples.of(texts, truth * 1.0, [*classes], "multi_label")


def by_row(metric, truth, logits):
    """Through a cell's record."""
    rows = examples(truth)
    cell = SCORING.record("", rows, logits, logits > 0)
    return SCORING.by_row(metric, rows.labels, SCORING.recorded("", rows, cell, metric))


def jaccard(truth, guess):
    return jaccard_score(truth, guess, average="micro")


def reference(metric, truth, logits):
    present = np.flatnonzero(truth.any(axis=0))
    guess = np.pad(logits > 0, [(0, 0), (0, 1)])
    if metric == MAP:
        known = present[present < logits.shape[1]]
        return sum(average_precision_score(truth[:, i], logits[:, i]) for i in known) / len(present)
    if metric == "macro_f1":
        return f1_score(truth, guess, labels=present, average="macro")
    if metric == "micro_f1":
        return f1_score(truth, guess, average="micro")
    return (
        np.all(truth == guess, axis=1).mean() if metric == "exact_match" else metric(truth, guess)
    )


@pytest.mark.parametrize("metric", [*SCORING.testable, jaccard])
def test_the_rows_scores_are_the_jackknifes_around_scikit_learns(metric):
    """Logits tie. Class 2 has one row, class 3 has none, and the model does not know class 4."""
    rng = np.random.default_rng(0)
    truth = rng.random((16, 5)) < [0.6, 0.3, 0, 0, 0.2]
    truth[3, 2] = True
    logits = np.round(2 * truth - 1 + rng.normal(size=truth.shape))[:, :4]
    logits[np.argmax(truth[:, 0]), 0] = logits[np.argmin(truth[:, 1]), 1] = 9
    left = np.array(
        [reference(metric, np.delete(truth, i, 0), np.delete(logits, i, 0)) for i in range(16)]
    )
    expected = reference(metric, truth, logits) + 15 * (left.mean() - left)
    assert by_row(metric, truth, logits) == pytest.approx(expected)


@pytest.mark.parametrize("metric", SCORING.reported)
def test_an_interval_keeps_its_level_and_finds_a_real_gain(metric):
    rng, missed, found = np.random.default_rng(0), [], []
    for _ in range(40):
        truth = rng.random((200, 4)) < [0.4, 0.2, 0.1, 0.03]
        arms = {}
        for name, skill in {"a": 2, "b": 2, "better": 5}.items():
            logits = skill * (truth - 0.5) + rng.normal(size=truth.shape)
            arms[name] = np.stack([by_row(metric, truth, logits)] * 2)
        scores = Scores(arms, None, SCORING.unit(metric, truth))
        low, high = scores.difference("a", "b").interval
        missed.append(not low <= 0 <= high)
        found.append(scores.difference("better", "a").interval[0] > 0)
    assert np.mean(missed) <= 0.05 and np.mean(found) > 0.8


def test_a_cell_of_a_thousand_labels_is_small():
    rng = np.random.default_rng(0)
    truth = rng.random((1000, 1000)) < 0.003
    logits = 5 * truth - 3 + rng.normal(size=truth.shape)
    assert len(json.dumps(SCORING.record("", examples(truth), logits, logits > 0))) < 30_000


def test_the_best_answer_that_reads_no_text_gives_the_commonest_labels():
    train = examples(np.array([[0, 1, 1], [0, 1, 1], [0, 1, 0], [1, 1, 1]]))
    test = examples(np.array([[0, 1, 0, 1], [1, 0, 1, 0]]))
    assert SCORING.majority_score(train, test) == 2 * 2 / (4 + 4)
    assert SCORING.entropy([0.5, 0.5, 0]) == pytest.approx(2 * np.log(2))


def tagged(rows, seed):
    rng, made = random.Random(seed), []
    for _ in range(rows):
        words = rng.sample([*LABELS], rng.choice([0, 1, 1, 2, 2, 3]))
        noise = "".join(rng.choices("qxzjkv", k=4))
        made.append({"text": " ".join([*words * 2, noise]), "labels": [LABELS[w] for w in words]})
    return made


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, test = tmp_path_factory.mktemp("tagged"), tagged(24, 1)
    test[0]["labels"].append("unseen")
    for split, rows in {"train": tagged(48, 0), "test": test}.items():
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


@pytest.fixture
def plan(toy_model, folder):
    def make(methods=None, settings=(), **options):
        given = {"model.name": toy_model, "data.name": folder, **dict(settings)}
        options = {"frozen_model": toy_model, "seeds": 1} | options
        return Plan(CompareOptions(given=given, methods=methods and methods.split(","), **options))

    return make


@pytest.mark.parametrize(
    ("asked", "options", "arms"),
    [
        (None, {}, "sigmoid sigmoid+duplicate sigmoid+concat frozen none"),
        ("aeda", {}, "sigmoid sigmoid+duplicate sigmoid+aeda frozen none"),
        (None, {"learner": "finetune"}, "none duplicate concat frozen"),
        (None, {"learner": "frozen"}, "frozen frozen+concat"),
        (None, {"protocol": "paper"}, "none duplicate concat frozen"),
    ],
)
def test_the_arms_suit_the_task(plan, asked, options, arms):
    made = plan(asked, **options)
    assert [arm.name for arm in made.arms] == arms.split() and made.metric == "micro_f1"


def test_only_a_union_needs_no_label_smoothing():
    assert Arm("concat").controls("single_label") == ["duplicate", "label_smoothing"]
    assert Arm("sigmoid+concat").controls("multi_label") == ["sigmoid+duplicate"]
    assert Arm("sigmoid+randmix+relabel").controls("multi_label")[1] == "sigmoid+label_smoothing"


def test_each_arm_has_its_own_method_and_all_have_the_same_updates(plan):
    made = plan(settings={"train.steps": 7})
    configs = [made.config(arm) for arm in made.arms if arm.name != "frozen"]
    assert [own.augment.method for own in configs] == ["none", "duplicate", "concat", "none"]
    assert {own.train.steps for own in configs} == {7}


@pytest.mark.parametrize(
    ("asked", "options", "message"),
    [
        ("concat,treemix", {}, "treemix cannot work with several labels a row"),
        ("randmix+relabel(weight=0.5)", {}, "randmix cannot work"),
        ("contrastive", {}, "the contrastive learner cannot learn. Use finetune, frozen, sigmoid"),
        (None, {"metric": "accuracy"}, "accuracy cannot score. Use micro_f1"),
        (None, {"metric": "matthews"}, "matthews cannot score"),
    ],
)
def test_what_is_for_one_label_is_refused_before_any_run(plan, asked, options, message):
    with pytest.raises(UserError, match=message):
        plan(asked, **options)


def test_micro_f1_is_refused_for_one_label(plan, toy_reviews):
    with pytest.raises(UserError, match="one label each, which micro_f1 cannot score"):
        plan(settings={"data.name": toy_reviews}, metric="micro_f1")


@pytest.mark.slow
def test_the_report_and_the_recommended_command(toy_model, folder, tmp_path, capsys, monkeypatch):
    command = ["compare", str(folder), f"--frozen-model={toy_model}", "--learner=sigmoid"]
    command += ["--seeds=1", "--steps=3", f"--workdir={tmp_path}"]
    assert launch.main(command) == 0
    said, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    results = json.loads((tmp_path / "results.json").read_text())
    for text in (said, page, *((tmp_path / f"table.{end}").read_text() for end in ("tex", "csv"))):
        assert "accuracy" not in text and "fidelity" not in text
    assert "micro-F1  macro-F1   MAP" in said and "count as missed: unseen" in said
    assert "&lt;b&gt;bad" in page and "<b>" not in page
    for name, method in results["methods"].items():
        cell = json.loads((tmp_path / "methods" / name / "seed0.json").read_text())
        for metric in results["metrics"]:
            assert method[metric] == pytest.approx(cell["test"][metric])
    for edit in results["methods"]["sigmoid+concat"]["edits"]:
        assert {*edit["labels"]} >= {LABELS[w] for w in edit["after"][0].split() if w in LABELS}

    # The command must not fall back on concat, and must choose the same thresholds as the cell.
    monkeypatch.setattr("textgraft.trainers.comparison.summary.choose", lambda *_: "sigmoid")
    results = textgraft.compare(
        str(folder),
        "none",
        workdir=tmp_path,
        frozen_model=toy_model,
        learner="sigmoid",
        seeds=1,
        metric="exact_match",
        settings={"train.steps": 3},
    )
    assert launch.main(shlex.split(results["recommended"]["command"])[1:]) == 0
    trained = json.loads((tmp_path / "recommended/sigmoid/results.json").read_text())
    assert trained["train"]["synthetic_rows"] == 0 and max(trained["thresholds"].values()) != 0.5
    for metric in results["metrics"]:
        assert trained["test"][metric] == pytest.approx(results["methods"]["sigmoid"][metric])


@pytest.mark.slow
def test_a_data_frame_of_sets_is_cross_validated_in_shards(toy_model, tmp_path):
    frame = pd.DataFrame(tagged(60, 0))
    frame["labels"] = frame["labels"].map(set)
    options = {"workdir": tmp_path, "model": toy_model, "learner": "frozen", "shots": 4}
    options |= {"methods": "typo(rate=0.1|0.9)", "metric": MAP, "metrics": {"jaccard": jaccard}}
    assert textgraft.compare(frame, shard="0/2", **options) is None
    results = textgraft.compare(frame, shard="1/2", **options)
    (copy,) = tmp_path.glob(".data/*.jsonl")
    assert [json.loads(line)["labels"] for line in copy.read_text().splitlines()] == [
        sorted(labels) for labels in frame["labels"]
    ]
    assert results["classes"] == sorted(LABELS.values()) and not results["failed"]
    assert results["metrics"] == [*SCORING.reported, "jaccard"] and results["metric"] == MAP
    cells = [json.loads(path.read_text()) for path in tmp_path.glob("methods/frozen/seed*.json")]
    precisions, rows = ([cell["test"][key] for cell in cells] for key in (MAP, "rows"))
    frozen = results["methods"]["frozen"]
    assert len(cells) == 5 and frozen[MAP] == pytest.approx(np.average(precisions, weights=rows))
    assert frozen["micro_f1"] == pytest.approx(2 * frozen["jaccard"] / (1 + frozen["jaccard"]))
