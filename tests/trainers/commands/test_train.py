import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp
import pytest
import reference
import toys
from hooks import before_each_batch

import textgraft
from textgraft import UserError, configs
from textgraft.models.tasks import SingleLabel
from textgraft.trainers.loop.evaluation import Evaluator
from textgraft.trainers.workdir import records


@pytest.fixture(scope="module")
def config(toy_model, toy_reviews):
    settings = {
        "model.name": toy_model,
        "data.name": toy_reviews,
        "train.batch_size": 8,
        "train.steps": 40,
        "train.eval_every": 10,
        "train.checkpoint_every": 4,
        "train.learning_rate": 0.02,
    }
    return lambda changes=(): configs.load("randmix_sst2", settings | dict(changes))


@pytest.fixture(scope="module")
def finished(config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    return workdir, textgraft.train(config(), workdir)


def stored(workdir, kind):
    (step,) = (workdir / kind).iterdir()
    return step.name, ocp.PyTreeCheckpointer().restore(step / "arrays")


def test_a_run_learns_and_records_itself(finished):
    workdir, results = finished
    assert results == json.loads((workdir / "results.json").read_text())
    assert (results["format"], results["steps"], results["classes"]) == (2, 40, ["bad", "good"])
    assert (results["dev"]["rows"], results["test"]["rows"]) == (10, 14)
    assert (
        results["dev"]["accuracy"]
        == results["test"]["accuracy"]
        == results["test"]["macro_f1"]
        == 1
    )
    assert [dev["step"] for dev in results["history"]] == [10, 20, 30, 40]
    assert results["train"]["synthetic_rows"] == 320
    assert results["config"]["augment"]["options"] == {"randmix": {"max_ratio": 0.3}}
    assert "jax" in results["versions"]
    (events,) = (workdir / "tensorboard").iterdir()
    assert events.read_bytes().count(b"train/loss") == 40
    assert events.read_bytes().count(b"dev/accuracy") == 4


def test_a_run_that_is_interrupted_twice_ends_bit_for_bit_the_same(config, finished, tmp_path):
    stops, fed = [7, 27], []

    def interrupt(step):
        if step in stops:
            stops.remove(step)
            raise KeyboardInterrupt
        fed.append(step)

    with before_each_batch(interrupt):
        while stops:
            with pytest.raises(KeyboardInterrupt):
                textgraft.train(config(), tmp_path)
            (tmp_path / "checkpoints" / "99.orbax-checkpoint-tmp").mkdir()
        results = textgraft.train(config({"train.checkpoint_every": 100}), tmp_path)

    assert [step for step in fed if step] == [*range(1, 7), *range(4, 27), *range(24, 40)]
    for kind in ("checkpoints", "best"):
        reference.assert_same(stored(tmp_path, kind), stored(finished[0], kind))
    for key in ("dev", "test", "history", "train", "best_step"):
        assert results[key] == finished[1][key]


def test_test_is_scored_once_with_the_weights_that_dev_chose(config, tmp_path, monkeypatch):
    accuracies, calls = iter([0.5, 0.9, 0.7, 0.6, 0.9, 0.123]), []

    def recorded(self, model, corpus):
        calls.append((len(corpus), np.array(model.output.kernel[...])))
        return np.zeros((len(corpus), 2))

    def scripted(self, logits, labels, answers=None):
        return {"accuracy": next(accuracies), "macro_f1": 0.0, "loss": 1.0, "rows": len(labels)}

    monkeypatch.setattr(Evaluator, "logits", recorded)
    monkeypatch.setattr("textgraft.trainers.commands.results.repeats", lambda *_: np.zeros(1, bool))
    monkeypatch.setattr(SingleLabel, "metrics", scripted)
    results = textgraft.train(config(), tmp_path)
    assert [rows for rows, _ in calls] == [10, 10, 10, 10, 10, 14]  # The last dev one calibrates.
    assert [np.allclose(weights, calls[-1][1]) for _, weights in calls[:5]] == [0, 1, 0, 0, 1]
    assert (results["best_step"], results["dev"]["accuracy"], results["test"]["accuracy"]) == (
        20,
        0.9,
        0.123,
    )
    assert textgraft.train(config(), tmp_path) == results
    assert len(calls) == 6


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seed", 1),
        ("train.steps", 41),
        ("augment.gamma", 1),
        ("augment.options.randmix.max_ratio", 0.2),
    ],
)
def test_another_config_is_refused_and_nothing_is_overwritten(config, finished, key, value):
    workdir, _ = finished
    before = {path: path.stat().st_mtime_ns for path in workdir.glob("[!.]*")}
    with pytest.raises(UserError, match=f"different run:\n  config.{key}: "):
        textgraft.train(config({key: value}), workdir)
    assert before == {path: path.stat().st_mtime_ns for path in workdir.glob("[!.]*")}


def test_a_difference_that_cannot_affect_results_is_accepted(config, finished):
    changes = {"augment.show": 0, "augment.options.max_ratio": 0.3, "parser.backend": "stanza"}
    assert textgraft.train(config(changes), finished[0]) == finished[1]


def test_changed_data_is_refused(config, finished, tmp_path):
    shutil.copytree(finished[0], tmp_path / "run")
    run = json.loads((tmp_path / "run" / "run.json").read_text())
    run["config"]["data"]["name"] = str(shutil.copytree(config().data.name, tmp_path / "data"))
    (tmp_path / "run" / "run.json").write_text(json.dumps(run))
    toys.write_reviews(tmp_path / "data" / "train.tsv", 40, seed=9)
    with pytest.raises(UserError, match=r"data\.train_digest"):
        textgraft.train(config({"data.name": tmp_path / "data"}), tmp_path / "run")


def test_a_workdir_in_use_or_with_other_files_or_from_a_later_release_is_refused(config, tmp_path):
    with records.claim(tmp_path), pytest.raises(UserError, match="Another run"):
        textgraft.train(config(), tmp_path)
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UserError, match="holds other files"):
        textgraft.train(config(), tmp_path)
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="newer textgraft"):
        textgraft.train(config(), tmp_path)


def test_a_loss_that_is_not_finite_stops_the_run_unsaved(config, tmp_path):
    with pytest.raises(UserError, match=r"not finite .* at step 2"):
        textgraft.train(config({"train.learning_rate": 1e30}), tmp_path)
    assert not (tmp_path / "results.json").exists()
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.batch_size": 6, "train.accumulation": 4}, "does not divide among 1 devices"),
        ({"train.accumulation": 16}, "a multiple of 16"),
        ({"model.max_length": 200}, "reads at most 128 tokens"),
        ({"augment.method": "treemix", "parser.backend": "trees"}, "Cannot read the tree file"),
    ],
)
def test_a_run_that_cannot_begin_says_why_and_leaves_its_workdir_free(
    config, tmp_path, changes, message
):
    with pytest.raises(UserError, match=message):
        textgraft.train(config(changes), tmp_path)
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "used", "all_at"),
    [({"train.batch_size": 6}, 3, 4), ({"train.accumulation": 4}, 2, 16)],
)
def test_a_batch_that_not_all_devices_can_share_trains_on_fewer_with_a_warning(
    config, tmp_path, caplog, changes, used, all_at
):
    results = textgraft.train(
        config(changes | {"train.steps": 1, "augment.method": "none"}), tmp_path
    )
    assert results["devices"] == f"{used} × cpu" and results["test"]["rows"] == 14
    assert f"Only {used} of 4 devices" in caplog.text and f"multiple of {all_at} " in caplog.text


def test_a_method_that_can_change_nothing_is_refused(config, tmp_path):
    (tmp_path / "none.trees").write_text("\n" * 40)
    changes = {
        "augment.method": "treemix",
        "parser.backend": "trees",
        "parser.path": tmp_path / "none.trees",
    }
    with pytest.raises(UserError, match="can change no training row"):
        textgraft.train(config(changes), tmp_path / "run")


@pytest.mark.slow
def test_other_weights_or_trees_under_the_same_names_are_refused(config, tmp_path):
    trees = tmp_path / "train.trees"
    rows = [
        line.split("\t")[0].split()
        for line in Path(config().data.name, "train.tsv").read_text().splitlines()[1:]
    ]
    trees.write_text("".join(f"(S (NP {a} {b}) {' '.join(rest)})\n" for a, b, *rest in rows))
    changes = {"augment.method": "treemix", "parser.backend": "trees", "parser.path": trees}
    treemix = config(changes | {"model.name": toys.write_model(tmp_path), "train.steps": 1})
    assert textgraft.train(treemix, tmp_path / "run")["train"]["unchanged_rows"] == 0

    trees.write_text(trees.read_text().replace("NP", "VP"))
    toys.write_model(tmp_path, without=["cls."])
    with pytest.raises(UserError, match=r"(?s)model\.digest.*parser"):
        textgraft.train(treemix, tmp_path / "run")


def test_a_run_of_another_kind_is_refused(finished, tmp_path):
    (tmp_path / "trees.txt").write_text("(S (X a) (X b))\n" * 200)
    settings = {"treebank.path": tmp_path, "treebank.test": "", "treebank.silver": ""}
    with pytest.raises(UserError, match="kind: 'classifier' there, 'parser' now"):
        textgraft.train(configs.load("english_parser", settings), finished[0])


@pytest.mark.parametrize("changes", [{}, {"model.name": "cnn"}, {"learner": "contrastive"}])
def test_all_files_of_a_model_are_as_readable_as_any_new_file(config, tmp_path, changes):
    textgraft.train(
        config({"train.steps": 1, "augment.method": "none"} | changes), tmp_path / "run"
    )
    (tmp_path / "new").touch()
    modes = {path.stat().st_mode for path in (tmp_path / "run/model").rglob("*") if path.is_file()}
    assert modes == {(tmp_path / "new").stat().st_mode}


@pytest.mark.parametrize("key", ["train.steps", "train.learning_rate", "model.dropout"])
def test_the_frozen_learner_refuses_the_settings_of_updates(key):
    with pytest.raises(UserError, match=f"cannot follow --config.{key}"):
        configs.load("frozen", {key: 1 if key == "train.steps" else 0.1})


def test_a_config_that_is_switched_to_the_frozen_learner_drops_its_own_schedule(config, tmp_path):
    assert configs.load("treemix_sst2", {"learner": "frozen"}).train == configs.TrainConfig()
    with pytest.raises(UserError, match="makes no updates"):
        textgraft.train(dataclasses.replace(config(), learner="frozen"), tmp_path)


def test_an_encoder_with_another_pooling_makes_a_different_run(toy_model, toy_reviews, tmp_path):
    settings = {"model.name": toy_model, "data.name": toy_reviews}
    textgraft.train(configs.load("frozen", settings), tmp_path / "base")
    encoder = shutil.copytree(toy_model, tmp_path / "encoder")
    shutil.copytree(tmp_path / "base/model/1_Pooling", encoder / "1_Pooling")
    modules = json.loads((tmp_path / "base/model/modules.json").read_text())[:2]
    (encoder / "modules.json").write_text(json.dumps(modules))
    config = configs.load("frozen", settings | {"model.name": encoder})
    textgraft.train(config, tmp_path / "run")
    pooling = {"word_embedding_dimension": 16, "pooling_mode_cls_token": True}
    pooling["pooling_mode_mean_tokens"] = False
    (encoder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    with pytest.raises(UserError, match=r"model\.modules"):
        textgraft.train(config, tmp_path / "run")
