import gzip

import pytest

from textgraft.data.sources import scan

FILES = {
    "jump": "addprim_jump",
    "turn_left": "addprim_turn_left",
    "around_right": "template_around_right",
}


@pytest.mark.parametrize("name", FILES)
def test_the_grammar_gives_the_published_rows_and_every_target(real_data, name):
    for part, commands in zip(("train", "test"), scan.split(name), strict=True):
        with gzip.open(real_data / "scan" / f"tasks_{part}_{FILES[name]}.txt.gz", "rt") as file:
            published = sorted(line.strip() for line in file)
        ours = (f"IN: {c} OUT: {' '.join(scan.interpret(c).actions)}" for c in commands)
        assert sorted(ours) == published


def test_a_commands_actions_and_nodes():
    command = "turn opposite left after jump right twice"
    assert scan.interpret(command).actions == ["I_TURN_RIGHT", "I_JUMP"] * 2 + ["I_TURN_LEFT"] * 2
    assert [span[:2] for span in scan.parse(command).spans] == [
        (0, 3),
        (0, 7),
        (4, 5),
        (4, 6),
        (4, 7),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "",
        "turn",
        "twice",
        "jump and",
        "jump twice twice",
        "run and run and run",
        "jump left left",
        "jump around",
        "fly",
    ],
)
def test_what_is_not_grammatical(command):
    assert scan.interpret(command) is None
