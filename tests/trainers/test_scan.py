import pytest

import textgraft
from textgraft import configs
from textgraft.data.sources import scan
from textgraft.trainers import scan as trainer


def test_treemix_makes_grammatical_commands_and_leaves_out_those_barred():
    train = ["jump", "walk left twice", "run after look"]
    copies, fates = trainer.mix(train, 150, 0, {"test": {"jump left twice"}})
    assert {epoch[1] for epoch in copies} == {
        *("", "jump", "run", "look", "run after look"),
        *("jump twice", "run twice", "look twice", "run after look twice"),
        *("run left twice", "look left twice", "run after look left twice"),
    }
    assert fates["in test"] and sum(fates.values()) == 450
    assert fates["kept"] == sum(bool(command) for epoch in copies for command in epoch)


def test_what_is_not_grammatical_is_left_out():
    copies, fates = trainer.mix(["walk twice", "run thrice"], 50, 0, {})
    assert {epoch[0] for epoch in copies} == {"", "run", "run twice", "run thrice"}
    assert fates["ungrammatical"] == 100 - fates["kept"] > 10


def test_dev_commands_are_not_trained_on_and_the_primitive_is():
    train, dev = trainer.hold_out(scan.split("jump")[0], 0)
    assert not set(train) & set(dev) and (len(dev), train.count("jump")) == (512, 1467)


@pytest.mark.slow
@pytest.mark.parametrize("exclude", [False, True])
def test_a_run_learns_what_treemix_generated_and_says_how_much_that_was(
    tmp_path, monkeypatch, exclude
):
    train = [
        f"{verb} {way}" for verb in ("walk", "run") for way in ("twice", "left", "right", "thrice")
    ]
    test = ["jump twice", "jump left", "look around left"]
    monkeypatch.setattr(
        scan, "split", lambda name: (2 * [*train, "jump", "jump"] + ["run and run"], test)
    )
    monkeypatch.setattr(trainer, "_DEV_ROWS", 2)
    settings = {"hidden": 32, "copies": 20, "exclude_test": exclude, "dropout": 0}
    settings |= {"train.steps": 150, "train.batch_size": 16, "train.learning_rate": 0.02}
    results = textgraft.train(configs.load("treemix_scan_jump", settings), tmp_path)
    assert results["test_generated"] == (0 if exclude else pytest.approx(2 / 3))
    assert results["test_not_generated"]["rows"] == (3 if exclude else 1)
    assert exclude or results["test"] == {"accuracy": pytest.approx(2 / 3), "rows": 3}
