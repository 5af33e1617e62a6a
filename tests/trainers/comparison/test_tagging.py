"""Comparisons of rows with entities: their statistics, plans and reports."""

import html
import json
import random
import re

import marked
import numpy as np
import pandas as pd
import pytest

import textgraft
from textgraft import UserError, launch
from textgraft.data.entity_task import Tagged, entity_counts, one_a_row
from textgraft.trainers.comparison.plan import CompareOptions, Plan
from textgraft.trainers.comparison.scoring import SCORINGS
from textgraft.trainers.comparison.trials import cautions

MENTIONS = {"part": ["film", "plot", "cast"], "<b>view": ["good", "bad", "very good", "very bad"]}
SETTINGS = {"model.dropout": 0, "train.learning_rate": 0.003, "data.duplicates": "exact"}


def records(count, seed=0, intents=True, mentions=3):
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        text, entities = "", []
        for _ in range(mentions):
            text += rng.choice(["the ", "was "])
            mention = rng.choice(MENTIONS[name := rng.choice(list(MENTIONS))])
            entities.append([len(text), len(text) + len(mention), name])
            text += f"{mention} "
        intent = {"intent": "yes" if "good" in text else "no"} if intents else {}
        rows[text] = {"text": text.strip(), "entities": entities, **intent}
    return list(rows.values())


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


@pytest.fixture
def plan(tmp_path, toy_model):
    def planned(rows=None, test=None, given=(), workdir=None, **options):
        own = {"data.name": write(tmp_path / "train.jsonl", rows or records(30))}
        own |= {"data.test": write(tmp_path / "test.jsonl", test)} if test else {}
        given = own | {"model.name": toy_model, "data.duplicates": "exact"} | dict(given)
        return Plan(CompareOptions(given=given, **options), workdir)

    return planned


def test_the_rows_scores_are_the_jackknifes_around_the_tasks_own():
    rows, scoring = marked.examples(), SCORINGS["entities_and_intents"]
    said = (Tagged(rows.entities[i][i % 2 :] or rows.entities[i - 1], 0) for i in range(32))
    answers = one_a_row(said)
    cell = scoring.record("", rows, None, answers)

    def by_row(metric):
        return scoring.by_row(metric, scoring.truth(rows), scoring.recorded("", rows, cell, metric))

    def f1(kept):
        counts = entity_counts(rows.truth[kept], answers[kept], marked.TYPES)
        hits, true, predicted = counts.sum(axis=(1, 2))
        return 2 * hits / (true + predicted)

    left, whole = np.array([f1(np.arange(32) != i) for i in range(32)]), f1(np.arange(32))
    assert 0 < whole < 1
    assert by_row("entity_f1") == pytest.approx(whole + 31 * (left.mean() - left))
    assert by_row("intent_accuracy").tolist() == (rows.labels == 0).tolist()
    assert scoring.unit("entity_f1", scoring.truth(rows)) == 1 / sum(map(bool, rows.entities))


def test_the_default_arms_are_the_taggers_at_equal_updates(plan):
    made = plan()
    methods = ["none", "duplicate", "mention_replace", "mention_blend"]
    configs = [made.config(arm) for arm in made.arms]
    assert [config.augment.method for config in configs] == methods
    assert {config.learner for config in configs} == {"tagger"}
    assert all(config.train == configs[0].train for config in configs)
    assert (made.metric, made.scoring.reported) == ("entity_f1", ("entity_f1", "intent_accuracy"))


def test_intents_are_compared_only_if_every_split_has_them(plan):
    made = plan(test=records(9, 1, intents=False), methods=["concat"], seeds=1)
    assert made.scoring.reported == ("entity_f1",)
    assert [arm.method for arm in made.arms] == ["none", "duplicate", "concat"]


def test_shots_count_the_rows_of_each_type(plan):
    made = plan(records(30, intents=False), given={"data.shots": 10})
    assert all(trial.splits.train.strata.sum(axis=0).min() >= 10 for trial in made.trials)


def test_a_classifier_compares_only_the_intents(plan, caplog, tmp_path):
    made = plan(learner="frozen")
    assert (made.task, made.schema.entity_types) == ("single_label", ())
    assert made.config(made.baseline).data.entities is False
    assert "learns the rows' labels, but no entities" in caplog.text
    (tmp_path / "methods" / "eda").mkdir(parents=True)
    (tmp_path / "methods" / "eda" / "run.json").touch()
    assert plan(workdir=tmp_path).task == "single_label"
    assert "This workdir compares classifiers" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["mention_replace", "tmix"]}, "tmix"),
        ({"methods": ["randmix+relabel"]}, "relabel"),
        ({"methods": ["frozen"]}, "entities, which the frozen learner cannot learn"),
        ({"learner": "frozen"}, "entities, which the frozen learner cannot learn"),
        ({"metric": "intent_accuracy"}, r"cannot score\. Use entity_f1\."),
        ({"protocol": "paper"}, "is for classifiers"),
        ({"frozen_model": "any"}, "no frozen learner runs"),
    ],
)
def test_what_cannot_work_is_refused_before_any_run(plan, options, message):
    with pytest.raises(UserError, match=message):
        plan(records(12, intents=False), **options)


def test_rare_types_and_too_few_rows_are_named(plan):
    rare = {"text": "the film", "entities": [[4, 8, "rare"]]}
    dataset = plan([*records(20, intents=False), rare]).given_dataset
    assert [*cautions(dataset, False)] == [
        "These entity types have fewer rows than folds: rare (1)."
    ]
    with pytest.raises(UserError, match="has only 4 different rows"):
        plan(records(4, intents=False))


@pytest.mark.slow
def test_the_command_reports_on_entities_and_intents(tmp_path, toy_model, capsys):
    new = {"text": "the film", "entities": [[4, 8, "new"]], "intent": "no"}
    unmarked = {"text": "was the plot", "entities": None, "intent": None}
    train = write(tmp_path / "train.jsonl", [*records(40), unmarked])
    test = write(tmp_path / "test.jsonl", [*records(20, 1), new])
    flags = [f"--config.{key}={value}" for key, value in SETTINGS.items()]
    flags += ["--test", test, "--model", toy_model, "--steps", "12", "--seeds", "1"]
    assert launch.main(["compare", train, *flags, "--workdir", str(tmp_path / "run")]) == 0
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    said, page = capsys.readouterr().out, (tmp_path / "run" / "report.html").read_text()

    assert not results["failed"] and len(results["methods"]) == 4
    for method in results["methods"].values():
        (run,) = method["runs"]
        assert method["steps"] == 12 and 0 < method["entity_f1"] == pytest.approx(run["entity_f1"])
        assert method["intent_accuracy"] == pytest.approx(run["intent_accuracy"])
    assert "count as missed: new." in " ".join(results["verdict"])
    assert "1 of the rows are not annotated" in " ".join(results["verdict"])
    assert "intent accuracy" in said and "<b>" not in page and html.escape("<b>view") in page
    assert not re.search("typos|fidelity|frozen|sentence encoder", said + page)
    assert "mention_blend</text>" in page
    edits = results["methods"]["tagger+mention_replace"]["edits"]
    found = [pair for edit in edits for pair in re.findall(r"\[(.+?)]\((.+?)\)", *edit["after"])]
    assert len(found) == 12 and all(mention in MENTIONS[name] for mention, name in found)


@pytest.mark.slow
def test_a_dataframe_of_long_rows_without_intents_shows_edits_of_windows(tmp_path, toy_model):
    frame, test = (pd.DataFrame(records(10, seed, False, mentions=6)) for seed in (0, 1))
    settings = SETTINGS | {"train.steps": 2, "model.max_length": 8}
    results = textgraft.compare(
        frame,
        "mention_replace",
        test=test,
        seeds=1,
        model=toy_model,
        settings=settings,
        workdir=tmp_path,
    )
    assert (results["metrics"], results["failed"]) == (["entity_f1"], {})
    edits = results["methods"]["tagger+mention_replace"]["edits"]
    for edit in edits:  # Each is of one window.
        before, after = (re.sub(r"\[.+?]", "", *edit[side]) for side in ("before", "after"))
        assert before == after and before.count("(") <= 3 and edit["label"] is None
    assert edits and "intent" not in (tmp_path / "table.md").read_text()
