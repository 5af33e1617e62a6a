import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import f1_score
from toys import TAGS, tagged_rows, write_tagged

import textgraft
from textgraft import UserError, data, launch
from textgraft.models.encoders.load import Pretrained
from textgraft.trainers.defaults import resolve, resolve_file
from textgraft.trainers.fit import check, fit
from textgraft.trainers.learners.embedding import Embedder
from textgraft.trainers.learners.saved_model import load_model
from textgraft.trainers.learners.sigmoid import first_head
from textgraft.trainers.loop.hooks import Hooks


@pytest.fixture(scope="module")
def settings(toy_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    return {
        "data.name": str(write_tagged(folder / "train.jsonl", 48)),
        "data.test": str(write_tagged(folder / "test.jsonl", 30, seed=1)),
        "data.duplicates": "exact",
        "model.name": toy_model,
        "train.steps": 90,
        "train.learning_rate": 0.005,
    }


@pytest.fixture(scope="module")
def rows(settings):
    config = data.DataConfig(name=settings["data.name"], dev_fraction=0, use_label_names=True)
    return data.load_splits(config, 0).train


@pytest.fixture(scope="module")
def finished(settings, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    return workdir, textgraft.train(resolve_file(settings, None, {}), workdir)


def test_train_joins_rows_by_default_on_all_devices_and_learns(finished):
    results = finished[1]
    assert (results["config"]["learner"], results["config"]["augment"]["method"]) == (
        "sigmoid",
        "concat",
    )
    assert results["devices"].startswith("4 ")
    assert results["train"]["synthetic_rows"] == 90 * 8
    assert results["test"]["micro_f1"] > 0.9


def test_the_saved_model_and_its_thresholds_give_the_reported_scores(finished):
    workdir, results = finished
    model, seen = load_model(workdir).model, set(tagged_rows(48)[0])
    texts, labels = zip(
        *(row for row in zip(*tagged_rows(30, seed=1), strict=True) if row[0] not in seen),
        strict=True,
    )
    probabilities = model.schema.task.probabilities(model.logits([(text,) for text in texts]))
    guesses = probabilities >= [results["thresholds"][tag] for tag in TAGS]
    truth = [[tag in own for tag in TAGS] for own in labels]
    for average in ("micro", "macro"):
        expected = f1_score(truth, guesses, average=average)
        assert results["test"][f"{average}_f1"] == pytest.approx(expected)


def test_the_report_has_both_scores_with_intervals(settings, finished, capsys):
    flags = [f"--config.{key}={value}" for key, value in settings.items() if key != "data.name"]
    assert launch.main(["train", settings["data.name"], "--workdir", str(finished[0]), *flags]) == 0
    report, test = capsys.readouterr().out, finished[1]["test"]
    low, high = test["macro_f1_interval"]
    assert f"Micro F1: {test['micro_f1']:.1%} (95% interval {test['interval'][0]:.1%}" in report
    assert f"Macro F1: {test['macro_f1']:.1%} (95% interval {low:.1%} to {high:.1%})" in report


def test_a_label_starts_at_its_name_or_else_at_its_rows(rows, toy_model):
    embed = Embedder(Pretrained(toy_model), 128)
    names = {0: ("good",), 1: ("bad",)}
    head, vectors = first_head(rows, names, embed), embed(rows.texts).vectors
    good, bad = embed(list(names.values())).vectors
    assert good @ head.kernel[:, 0] > bad @ head.kernel[:, 0]
    assert bad @ head.kernel[:, 1] > good @ head.kernel[:, 1]
    logits, has = head(vectors), rows.labels[:, 2] == 1
    assert logits[has, 2].mean() > logits[~has, 2].mean() + 1
    odds = (rows.sizes + 1) / (len(rows) - rows.sizes + 1)
    np.testing.assert_allclose(logits.mean(axis=0), np.log(odds) - 1, atol=1e-3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"learner": "contrastive"}, "contrastive learner cannot learn. Use --learner sigmoid"),
        ({"augment.method": "randmix"}, "randmix"),
        ({"augment.method": "embedmix"}, "only tokens. For a classifier, use --learner finetune"),
        ({"class_weights": True}, "Class weights are for one label a row"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(rows, toy_model, given, message):
    with pytest.raises(UserError, match=message):
        check(resolve(rows, {"model.name": toy_model, **given}), rows)


def test_rows_of_one_label_are_sent_to_their_own_learner(toy_model, toy_reviews):
    rows = data.load_splits(data.DataConfig(name=str(toy_reviews)), 0).train
    with pytest.raises(UserError, match="Use --learner contrastive"):
        check(resolve(rows, {"model.name": toy_model, "learner": "sigmoid"}), rows)


def test_the_method_none_turns_joining_off(rows, toy_model):
    assert (
        resolve(rows, {"model.name": toy_model, "augment.method": "none"}).augment.method == "none"
    )


@pytest.mark.slow
def test_a_run_resumes_to_the_same_model(settings, finished, tmp_path):
    def stop(line):
        if line["step"] == 20:
            raise KeyboardInterrupt

    config = resolve_file(settings | {"train.checkpoint_every": 15}, None, {})
    with pytest.raises(KeyboardInterrupt):
        textgraft.train(config, tmp_path, callback=stop)
    assert textgraft.train(config, tmp_path)["test"] == finished[1]["test"]


@pytest.mark.slow
def test_a_prompt_is_read_in_training_as_it_is_afterwards(rows, toy_model, tmp_path):
    """At a rate that changes nothing, the first update's loss is that of the fitted model."""
    folder = shutil.copytree(toy_model, tmp_path / "prompted")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    modules = [{"type": "Transformer", "path": ""}, {"type": "Pooling", "path": "1_Pooling"}]
    for module in modules:
        module["type"] = f"sentence_transformers.models.{module['type']}"
    (folder / "modules.json").write_text(json.dumps(modules))
    prompts = {"prompts": {"query": "the film "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    given = {"model.name": str(folder), "augment.method": "none", "validation.folds": 0}
    given |= {"train.steps": 1, "train.batch_size": 48, "train.learning_rate": 1e-12}
    rows, lines = rows.described(()), []
    config = resolve(rows, given)
    hooks = Hooks(callback=lines.append)
    logits = fit(config, rows, chain=check(config, rows, hooks)).model.logits(rows.texts)
    losses = np.where(rows.labels, 3 * np.logaddexp(0, -logits), np.logaddexp(0, logits))
    assert Pretrained(str(folder)).prompt_ids
    assert lines[0]["train/loss"] == pytest.approx(losses.sum(axis=1).mean(), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["finetune", "frozen"])
def test_the_other_learners_take_several_labels(settings, tmp_path, learner):
    given = {k: v for k, v in settings.items() if learner != "frozen" or not k.startswith("train.")}
    given["learner"] = learner
    if learner == "finetune":
        given |= {"train.steps": 400, "model.dropout": 0, "validation.folds": 0}
    results = textgraft.train(resolve_file(given, None, {}), tmp_path)
    assert results["test"]["micro_f1"] > 0.8
    if learner == "finetune":
        saved = json.loads((tmp_path / "model/config.json").read_text())
        assert saved["problem_type"] == "multi_label_classification"


@pytest.mark.slow
def test_a_student_learns_from_unlabelled_rows_that_its_teacher_labels(settings, tmp_path):
    (more := tmp_path / "more.txt").write_text("\n".join(tagged_rows(60, seed=2)[0]))
    given = settings | {"data.unlabelled": str(more)}
    with pytest.raises(UserError, match="only a student learns from unlabelled rows"):
        textgraft.train(resolve_file(given, None, {}), tmp_path / "alone")
    given |= {"learner": "frozen", "train.steps": 60, "validation.folds": 0}
    results = textgraft.train(resolve_file(given, "cnn", {}), tmp_path / "run")
    assert results["train"]["unlabelled_rows"] > 40
    assert results["student"]["micro_f1"] == results["test"]["micro_f1"] > 0.8
    assert results["teacher"]["micro_f1"] > 0.8


def test_a_metric_of_the_other_task_is_refused(rows):
    with pytest.raises(UserError, match="accuracy"):
        Hooks.of(None, ["accuracy"], None).task(rows.schema, None)
    assert Hooks.of(None, ["macro_f1"], None).task(rows.schema, None).main_metric == "micro_f1"
