import shlex
from pathlib import Path

import pytest

from textgraft import configs
from textgraft.trainers.classifier.linear_probe import C_VALUES
from textgraft.trainers.comparison.recommendation import choose, command, unselected


@pytest.mark.parametrize(
    ("dev", "chosen"),
    [
        ({"same": [0.6, 0.7, 0.8]}, "none"),
        ({"lucky": [0.9, 0.6, 0.75]}, "none"),
        ({"a row ahead": [0.61, 0.71, 0.81]}, "none"),
        ({"lucky": [1, 0.6, 0.8], "steady": [0.65, 0.75, 0.85]}, "steady"),
        ({"steady": [0.65, 0.75, 0.85], "large": [0.8, 0.8, 0.9]}, "large"),
        ({"frozen": [0.9, 0.9, 0.9], "frozen+eda": [0.95, 0.9, 0.88]}, "frozen"),
        ({"frozen": [0.9, 0.9, 0.9], "frozen+eda": [0.95, 0.94, 0.95]}, "frozen+eda"),
    ],
)
def test_a_lead_on_dev_must_be_clear(dev, chosen):
    assert choose({"none": [0.6, 0.7, 0.8], **dev}, 100) == chosen


def test_one_run_needs_a_large_lead():
    assert [choose({"none": [0.7], "eda": [x]}, 100) for x in (0.78, 0.85)] == ["none", "eda"]


def test_a_runs_luckiest_evaluation_does_not_count():
    assert unselected([{"accuracy": 0.9}, {"accuracy": 0.6}]) == 0.6
    assert unselected([{"c": c, "accuracy": 1 / c} for c in C_VALUES]) == 0.01


def test_the_command_gives_back_the_config():
    settings = {
        "description": "",
        "data.name": "it's $HOME; a file.csv",
        "data.header": False,
        "train.clip_norm": None,
        "augment.method": "treemix+tmix",
        "augment.options.treemix.max_ratio": 0.5,
        "augment.options.layers": (3, 6),
    }
    config = configs.load("plain", settings)
    _, name, *flags, workdir = shlex.split(command("textgraft", config, Path("a b")))
    assert (name, workdir) == ("--config=plain", "--workdir=a b")
    given = dict(flag.removeprefix("--config.").split("=", 1) for flag in flags)
    assert configs.load("plain", {"description": "", **given}) == config
