import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_own_loop_trains(hub_model, capsys):
    hub_model("google/bert_uncased_L-2_H-128_A-2")
    hub_model("google-bert/bert-base-uncased")
    runpy.run_path(str(ROOT / "examples" / "own_loop.py"))
    losses = [float(loss) for loss in re.findall(r"^loss (\S+)", capsys.readouterr().out, re.M)]
    assert len(losses) == 12
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.slow
def test_own_method_trains(hub_model):
    hub_model("google/bert_uncased_L-2_H-128_A-2")
    results = runpy.run_path(str(ROOT / "examples" / "own_method.py"))["results"]
    assert 0 < results["train"]["unchanged_rows"] < results["train"]["synthetic_rows"] / 2
    assert results["test"]["accuracy"] > 0.6


def test_examples_are_short():
    assert all(len(path.read_text().splitlines()) < 50 for path in ROOT.glob("examples/*.py"))


@pytest.mark.slow
def test_the_code_in_the_augmentation_page_runs(hub_model, capsys):
    hub_model("google-bert/bert-base-uncased")
    page = (ROOT / "docs" / "augmentation.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    (shown,) = re.findall(r"```text\n(.*?)```", page, re.S)
    assert capsys.readouterr().out == shown
