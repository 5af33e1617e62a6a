"""Nothing that has seen a scored row shapes the model that is scored."""

import json
import random
import shutil

import numpy as np
import pytest

import textgraft
from textgraft import configs, launch
from textgraft.trainers.comparison.plan import CompareOptions, Plan
from textgraft.trainers.learners.saved_model import load_model


@pytest.fixture
def run(toy_model, tmp_path, capsys):
    def command(*words, workdir="run", status=0):
        flags = [f"--config.model.name={toy_model}", f"--workdir={tmp_path / workdir}"]
        assert launch.main([*map(str, words), *flags]) == status
        path = tmp_path / workdir / "results.json"
        return (None if status else json.loads(path.read_text())), capsys.readouterr()

    return command


def write(path, rows):
    lines = (json.dumps({"text": text, "label": label}) for text, label in rows)
    path.write_text("\n".join(lines))
    return path


def noise(count, seed):
    """Rows whose labels cannot be learnt, but only remembered."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("bcdfghjklmnpqrstvwxz", k=4)) for _ in range(4 * count)]
    return [(" ".join(words[4 * row :][:4]), "ab"[row % 2]) for row in range(count)]


def test_an_augmented_file_cut_down_to_text_and_label_does_not_flatter(run, tmp_path):
    rows = noise(16, 0)
    rows += [(f"{text} {end}", label) for end in ("a", "is", "so", "ok") for text, label in rows]
    flags = ["train", write(tmp_path / "rows.jsonl", rows), "--learner=frozen"]
    results, printed = run(*flags)
    flattered, _ = run(*flags, "--config.data.duplicates=exact", workdir="exact")
    assert (results["dev"]["rows"], results["dev"]["distinct_rows"]) == (80, 16)
    assert results["dev"]["accuracy"] < 0.65 < flattered["dev"]["accuracy"]
    assert "the interval is that of 16 rows" in printed.out


def test_a_benchmark_is_also_scored_without_its_repeated_rows(run, tmp_path):
    rows, new = noise(20, 0), noise(6, 1)
    test = write(tmp_path / "test.jsonl", [(f"{text} !", label) for text, label in rows[:4]] + new)
    data = [f"--config.data.name={write(tmp_path / 'a.jsonl', rows)}", f"--config.data.test={test}"]
    results, printed = run("--config=frozen", "--config.data.dev_fraction=0", *data)
    assert (results["test"]["rows"], results["test"]["without_repeats"]["rows"]) == (10, 6)
    assert "4 of these rows repeat a training row. On the other 6" in printed.out


def test_test_rows_that_nearly_repeat_training_rows_are_scored_apart(run, tmp_path):
    rows = noise(20, 0)
    near = [(f"hi {text}", label) for text, label in rows[:8]]
    test = write(tmp_path / "test.jsonl", near + noise(6, 1))
    train = write(tmp_path / "a.jsonl", rows)
    results, printed = run("train", train, "--test", test, "--learner=frozen")
    assert results["test"]["without_near_duplicates"]["rows"] == 6
    assert "8 of these rows are near-duplicates of training rows" in printed.out


def test_a_comparison_does_not_score_repeated_rows(run, toy_model, tmp_path):
    rows = noise(20, 0)
    test = write(tmp_path / "test.jsonl", rows[:4] + noise(6, 1))
    flags = ["--test", test, "--learner=frozen", "--methods=typo", "--seeds=1"]
    results, _ = run("compare", write(tmp_path / "a.jsonl", rows), *flags)
    assert results["rows"]["test"] == 6
    assert results["cautions"] == [
        "The training file also holds 4 of the 10 test rows, and those are not scored."
    ]


@pytest.mark.parametrize(
    "flags", [["--learner=frozen"], ["--learner=finetune", "--config.train.steps=8"]]
)
def test_dev_rows_that_give_the_score_choose_nothing(run, toy_reviews, flags):
    dev = f"--config.data.dev={toy_reviews / 'dev.tsv'}"
    results, printed = run("train", toy_reviews / "train.tsv", dev, *flags)
    assert [entry for entry in results["history"] if "accuracy" in entry] == []
    assert results["dev"]["rows"] == 10 and "on 10 dev rows." in printed.out


def test_to_stop_early_half_of_the_dev_rows_choose_and_the_others_are_scored(run, tmp_path):
    train, dev = (
        write(tmp_path / "a.jsonl", noise(16, 0)),
        write(tmp_path / "b.jsonl", noise(12, 1)),
    )
    flags = ["--learner=finetune", "--config.train.steps=4", "--config.train.patience=1"]
    results, _ = run("train", train, f"--config.data.dev={dev}", *flags)
    assert results["history"][0]["rows"] == results["dev"]["rows"] == 6


@pytest.mark.parametrize("way", ["test file", "estimator", "config"])
def test_every_way_to_train_calibrates(run, toy_model, toy_reviews, monkeypatch, tmp_path, way):
    monkeypatch.setattr("textgraft.trainers.evaluation.calibration.fit_temperature", lambda *_: 1e6)
    train, quick = toy_reviews / "train.tsv", {"train.steps": 2, "train.batch_size": 16}
    flags = [f"--config.{key}={value}" for key, value in quick.items()]
    if way == "estimator":
        texts, labels = zip(*noise(12, 0), strict=True)
        textgraft.TextClassifier(toy_model, settings=quick).fit(texts, labels).save(
            tmp_path / "run"
        )
    elif way == "test file":
        run("train", train, "--test", toy_reviews / "test.tsv", *flags)
    else:
        run("--config=frozen", f"--config.data.name={toy_reviews}")
    shares = textgraft.TextClassifier.load(tmp_path / "run").predict_proba(["good good", "bad bad"])
    np.testing.assert_allclose(shares, 0.5, atol=1e-3)


@pytest.fixture
def teacher(toy_model, tmp_path):
    settings = {"model.name": toy_model, "data.dev_fraction": 0}
    settings["data.name"] = write(tmp_path / "teachers.jsonl", noise(12, 0))
    textgraft.train(configs.load("frozen", settings), tmp_path / "teacher")
    flags = ["--method=eda_swap+relabel", "--learner=frozen", "--config.generator.copies=1"]
    return [*flags, f"--config.generator.teacher={tmp_path / 'teacher'}"]


def test_a_stored_teachers_rows_do_not_score_its_student(run, teacher, tmp_path):
    train = write(tmp_path / "a.jsonl", noise(12, 0) + noise(8, 1))
    results, _ = run("train", train, "--folds=2", *teacher)
    assert results["dev"]["rows"] == 8
    test = write(tmp_path / "test.jsonl", noise(12, 0)[:4] + noise(6, 2))
    train = write(tmp_path / "b.jsonl", noise(8, 1))
    results, printed = run("train", train, "--test", test, "--folds=0", *teacher, workdir="tested")
    assert results["test"]["rows"] == 6 and "4 of 10 test rows are training rows of" in printed.err
    student = load_model(tmp_path / "tested")
    assert student.training_rows.repeated_by([(text,) for text, _ in noise(12, 0)]).all()


def test_a_teacher_whose_rows_are_unknown_gives_no_held_out_score(
    run, teacher, tmp_path, monkeypatch
):
    shutil.rmtree(tmp_path / "teacher/training_rows")
    monkeypatch.setenv("TEXTGRAFT_CACHE", str(tmp_path / "another user"))
    results, printed = run("train", write(tmp_path / "a.jsonl", noise(12, 0)), *teacher)
    assert "accuracy" not in results["dev"] and "there is no score" in printed.out


def test_a_comparison_refuses_a_teacher_that_has_seen_its_rows(run, teacher, tmp_path):
    flags = ["--methods=eda_swap+relabel", "--learner=frozen", teacher[-1]]
    results, _ = run("compare", write(tmp_path / "a.jsonl", noise(12, 0)), *flags)
    assert "of the rows that are scored" in results["failed"]["frozen+eda_swap+relabel"]


def test_copies_of_a_models_rows_are_known_to_predict_and_to_its_student(
    run, teacher, tmp_path, capsys
):
    copies = write(tmp_path / "a.jsonl", [(f"{text} ok", label) for text, label in noise(12, 0)])
    assert (
        launch.main(["predict", f"{tmp_path}/teacher", str(copies), f"--out={tmp_path}/o.csv"]) == 0
    )
    assert "are near-duplicates of training rows" in capsys.readouterr().out
    results, printed = run("train", copies, "--folds=2", *teacher)
    assert "accuracy" not in results["dev"] and "or on copies of them" in printed.err


def test_restoring_the_columns_that_tell_copies_apart_makes_another_run(run, tmp_path):
    rows = [{"text": text, "label": label} for text, label in noise(12, 0)]
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run("train", file, "--learner=frozen")
    for number, row in enumerate(rows):
        row |= {"method": "original" if number < 6 else "paraphrase", "source_row": number % 6}
    file.write_text("\n".join(map(json.dumps, rows)))
    assert "origins_digest" in run("train", file, "--learner=frozen", status=2)[1].err


def test_no_scored_text_is_an_unlabelled_row_of_a_config_or_a_comparison(run, toy_model, tmp_path):
    file = write(tmp_path / "a.jsonl", noise(20, 0))
    given = {"data.name": file, "data.unlabelled": file}
    results, _ = run("--config=frozen", *(f"--config.{key}={path}" for key, path in given.items()))
    assert results["train"]["unlabelled_rows"] == 20 - results["dev"]["rows"]
    plan = Plan(
        CompareOptions(methods=["typo"], given=given | {"model.name": toy_model}, learner="frozen")
    )
    for trial in plan.trials:
        assert sorted(trial.splits.train.unlabelled) == sorted(trial.splits.train.texts)
