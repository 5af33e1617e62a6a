import json
import shutil

import numpy as np
import pytest

import textgraft
from textgraft import UserError, augment, configs, launch
from textgraft.configs.schema import MINILM
from textgraft.trainers.learners import linear_probe


@pytest.fixture
def config(toy_model, toy_reviews):
    settings = {"model.name": toy_model, "data.name": toy_reviews, "generator.copies": 2}
    return lambda **changes: configs.load(
        "frozen", settings | {f"augment.{key}": value for key, value in changes.items()}
    )


def test_it_trains_and_its_folder_predicts_alone(config, toy_reviews, tmp_path):
    results = textgraft.train(config(), tmp_path / "run")
    assert results["test"]["accuracy"] == 1
    assert [dev["c"] for dev in results["history"]] == list(linear_probe.C_VALUES)
    best = max(results["history"], key=lambda dev: (dev["accuracy"], -dev["loss"]))
    assert results["dev"]["c"] == best["c"]
    assert textgraft.train(config(), tmp_path / "run") == results

    head = tmp_path / "run/model/head.safetensors"
    sound = head.read_bytes()
    head.write_bytes(b"")
    assert textgraft.train(config(), tmp_path / "run")["test"] == results["test"]
    assert head.read_bytes() == sound

    moved, out = shutil.move(tmp_path / "run/model", tmp_path / "moved"), tmp_path / "out.jsonl"
    predict = ["predict", str(moved), str(toy_reviews / "test.tsv"), f"--out={out}", "--overwrite"]
    assert launch.main(predict) == 0
    rows = map(json.loads, out.read_text().splitlines())
    loss = -np.mean([np.log(row["prediction_probs"][row["label"]]) for row in rows])
    assert loss == pytest.approx(results["test"]["loss"], abs=1e-4)
    (moved / "head.safetensors").write_bytes(b"")
    assert launch.main(predict) == 2


def test_it_can_tell_whether_the_texts_of_a_pair_match(toy_model, tmp_path):
    """No linear function of their joint mean could."""
    pairs = [(a, b) for a in ("good", "bad") for b in ("good", "bad")] * 5
    lines = ["text,text_pair,label", *(f"{a} {a},{b} {b},{a == b}" for a, b in pairs)]
    (path := tmp_path / "pairs.csv").write_text("\n".join(lines))
    settings = {"model.name": toy_model, "data.name": path, "data.dev": path}
    assert (
        textgraft.train(configs.load("frozen", settings), tmp_path / "run")["dev"]["accuracy"] == 1
    )
    out = tmp_path / "out.jsonl"
    assert launch.main(["predict", str(tmp_path / "run"), str(path), f"--out={out}"]) == 0
    rows = list(map(json.loads, out.read_text().splitlines()))
    assert [row["prediction"] for row in rows] == [row["label"] for row in rows]


@pytest.mark.parametrize("originals", [True, False])
def test_copies_weigh_gamma_in_all_and_keep_their_soft_labels(
    config, tmp_path, monkeypatch, originals
):
    calls, regress = [], linear_probe.regress
    monkeypatch.setattr(
        linear_probe, "regress", lambda *given: calls.append(given) or regress(*given)
    )
    results = textgraft.train(config(method="randmix", gamma=0.5, originals=originals), tmp_path)
    (_, labels, weights, *_), kept, first = calls[0], results["copies"]["kept"], 40 * originals
    assert 40 < kept < 80 and len(weights) == first + kept
    assert (weights[:first] == 1).all() and weights[first:].sum() == pytest.approx(20)
    assert (labels[:first].max(axis=1) == 1).all() and (labels[first:].max(axis=1) < 1).any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "smoothing"}, "smoothing yields none"),
        ({"method": "randmix+embedmix"}, "embedmix yields none"),
        ({"method": "duplicate"}, "duplicate makes none"),
        ({"method": "randmix", "gamma": -1}, "at least 0"),
    ],
)
def test_what_cannot_feed_it_is_refused(config, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        textgraft.train(config(**changes), tmp_path)
    assert not (tmp_path / "run.json").exists()


def test_it_takes_a_pretrained_encoder_and_a_users_method_that_yields_text(config, tmp_path):
    assert textgraft.train(config(), tmp_path / "a", augmentation=augment.randmix())["copies"]
    with pytest.raises(UserError, match="yields none"):
        textgraft.train(config(), tmp_path / "b", augmentation=augment.embedmix())
    with pytest.raises(UserError, match="pretrained encoder"):
        configs.load("frozen", {"model.name": "cnn"})


@pytest.mark.parametrize("learner", ["frozen", "contrastive"])
@pytest.mark.slow
def test_unlabelled_rows_that_are_all_off_topic_change_nothing(hub_model, learner):
    texts = ["Will it rain?", "Is it going to rain today?", "Will it snow today?", "Is it sunny?"]
    texts += ["Play some jazz.", "Play a song.", "Play some rock music.", "Put on some music."]
    labels = ["weather"] * 4 + ["music"] * 4
    settings = {"validation.folds": 0, "validation.calibrate": False}
    if learner == "contrastive":
        settings |= {"train.steps": 2, "train.batch_size": 8, "model.tuned_layers": 1}
    model = textgraft.TextClassifier(hub_model(MINILM), learner, settings=settings)

    def fitted(unlabelled):
        return model.fit(texts, labels, unlabelled).predict_proba(texts)

    alone = fitted(None)
    np.testing.assert_array_equal(fitted(["My card was declined.", "Define entropy."]), alone)
    assert abs(fitted(["Will it rain today?", "Play some music."]) - alone).max() > 1e-4
