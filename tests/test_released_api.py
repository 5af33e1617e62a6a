"""What a release offered is still there. tests/support/store_api.py wrote the list."""

import json
from pathlib import Path

import pytest
from store_api import describe


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("stored/api*.json")), ids=lambda p: p.stem
)
def test_every_released_name_flag_and_argument_remains(path):
    released, now = json.loads(path.read_text()), describe()
    assert len(released["names"]) > 400
    assert [name for name in released["names"] if name not in now["names"]] == []
    for name, before in released["calls"].items():
        after = now["calls"][name]
        assert after["positional"][: len(before["positional"])] == before["positional"], name
        assert set(before["keywords"]) <= {*after["keywords"], *after["positional"]}, name
        assert set(after["required"]) <= set(before["required"]), name
