"""A user's optimiser, metrics and callback."""

import optax
import pytest
from hooks import before_each_batch
from sklearn.metrics import balanced_accuracy_score

import textgraft
from textgraft import UserError, configs


@pytest.fixture
def config(toy_model, toy_reviews):
    given = {"model.name": toy_model, "data.name": toy_reviews, "train.batch_size": 8}
    return configs.load("plain", given | {"train.steps": 6, "train.eval_every": 2})


def sgd(steps):
    return optax.inject_hyperparams(optax.sgd)(optax.linear_schedule(0.6, 0, steps), momentum=0.9)


def test_the_callback_gets_each_line_with_the_learning_rate(config, tmp_path):
    lines = []
    results = textgraft.train(config, tmp_path, callback=lines.append, metrics=["matthews"])
    rates = [line["train/learning_rate"] for line in lines if "train/loss" in line]
    assert rates == pytest.approx([2e-5 * (6 - step) / 6 for step in range(6)])
    assert [line["step"] for line in lines if "dev/matthews" in line] == [2, 4, 6]
    assert lines[-1]["test/matthews"] == results["test"]["matthews"]


@pytest.mark.slow
def test_a_run_with_a_users_optimiser_resumes_exactly_and_refuses_another(config, tmp_path):
    lines = []
    whole = textgraft.train(config, tmp_path / "whole", optimiser=sgd, callback=lines.append)
    rates = [line["train/learning_rate"] for line in lines if "train/loss" in line]
    assert rates == pytest.approx([0.6, 0.5, 0.4, 0.3, 0.2, 0.1])

    def stop(step):
        if step == 4:
            raise KeyboardInterrupt

    with before_each_batch(stop), pytest.raises(KeyboardInterrupt):
        textgraft.train(config, tmp_path / "broken", optimiser=sgd)
    with pytest.raises(UserError, match="holds a different run"):
        textgraft.train(config, tmp_path / "broken", optimiser=optax.sgd(0.6))
    resumed = textgraft.train(config, tmp_path / "broken", optimiser=sgd)
    assert (resumed["history"], resumed["test"]) == (whole["history"], whole["test"])


def test_a_users_metric_chooses_the_model(config, tmp_path):
    scores = [0.1, 0.9, 0.2]
    metrics = {
        "own": lambda *_: scores.pop(0) if scores else 0.5,
        "balanced": balanced_accuracy_score,
    }
    results = textgraft.train(config, tmp_path, metrics=metrics, metric="own")
    assert results["best_step"] == 4 and 0 <= results["test"]["balanced"] <= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "mathews"}, "Did you mean 'matthews'"),
        ({"metrics": {"loss": max}}, "'loss' needs a plain name"),
        ({"optimiser": "adam"}, "not str"),
    ],
)
def test_mistakes_are_named(config, tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        textgraft.train(config, tmp_path, **arguments)
