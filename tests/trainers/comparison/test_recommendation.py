import shlex
from pathlib import Path

import pytest

from textgraft import configs
from textgraft.trainers.comparison.recommendation import choose, command


@pytest.mark.parametrize(
    ("dev", "chosen"),
    [
        ({"same": [0.6, 0.7, 0.8]}, "none"),
        ({"lucky": [0.9, 0.6, 0.75]}, "none"),
        ({"lucky": [0.9, 0.6, 0.75], "steady": [0.61, 0.71, 0.81]}, "steady"),
        ({"steady": [0.61, 0.71, 0.81], "large": [0.8, 0.8, 0.9]}, "large"),
    ],
)
def test_a_lead_on_dev_must_exceed_its_standard_error(dev, chosen):
    assert choose({"none": [0.6, 0.7, 0.8], **dev}) == chosen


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
