import json
import re
import runpy
from pathlib import Path

import pytest

from textgraft.trainers.learners import contrastive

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
@pytest.mark.usefixtures("one_device")
def test_own_method_trains(hub_model):
    hub_model("google/bert_uncased_L-2_H-128_A-2")
    results = runpy.run_path(str(ROOT / "examples" / "own_method.py"))["results"]
    assert 0 < results["train"]["unchanged_rows"] < results["train"]["synthetic_rows"] / 2
    assert results["test"]["accuracy"] > 0.6


@pytest.mark.slow
def test_a_method_in_its_own_file_is_swept_against_treemix_in_two_shards(
    hub_model, capsys, monkeypatch
):
    hub_model("google/bert_uncased_L-2_H-128_A-2")
    hub_model("google-bert/bert-base-uncased")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    runpy.run_path(str(ROOT / "examples" / "paper_table.py"))
    rows = dict(re.findall(r"^(.+?) & (.*) \\\\$", capsys.readouterr().out, re.M))
    (own,) = (cells for name, cells in rows.items() if name.startswith(r"smooth\_graft("))
    assert r"\pm" in own and " to " in own and rows["treemix"].endswith("--")


@pytest.mark.slow
def test_the_sweep_changes_more_rows_as_the_ratio_grows():
    shares = runpy.run_path(str(ROOT / "examples" / "sweep.py"))["swept"].changed.mean(axis=1)
    assert shares.tolist() == sorted(shares.tolist())
    assert shares[0] < 0.5 < shares[-1]


@pytest.mark.slow
def test_the_linen_model_learns_from_grain(capsys):
    runpy.run_path(str(ROOT / "examples" / "linen_grain.py"))
    losses = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 40
    assert losses[-1] < 0.3 * losses[0]


def test_the_new_mixing_method_joins_two_rows_and_weighs_their_labels(capsys):
    texts = runpy.run_path(str(ROOT / "examples" / "own_mixing.py"))["texts"]
    share, _, *words = capsys.readouterr().out.splitlines()[0].split()
    assert (words[0], words[-1]) == ("the", "hours")
    own = [word in texts[0].split() for word in words]
    assert float(share) == pytest.approx(sum(own) / len(own), abs=0.01)


@pytest.mark.slow
@pytest.mark.usefixtures("one_device")
def test_the_notebook_runs(hub_model, tmp_path, monkeypatch):
    hub_model("sentence-transformers/all-MiniLM-L6-v2")
    monkeypatch.chdir(tmp_path)
    defaults, briefly = contrastive.defaults, {"train.min_steps": 1, "train.epochs": 1}
    monkeypatch.setattr(contrastive, "defaults", lambda *given: defaults(*given) | briefly)
    cells, names = json.loads((ROOT / "examples" / "tour.ipynb").read_bytes())["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert len(names["more"]) > len(names["train"])
    assert names["accuracy"] > 0.7
    assert names["second"].results_["train"]["rows"] == 40
    assert names["answers"][0]["prediction"] == "positive"
    assert [answer["in_scope"] for answer in names["answers"]] == [True, False]
    assert names["second"].in_scope(names["test"]["text"]).mean() > 0.85


@pytest.mark.peers
def test_a_pytorch_model_learns_from_soft_labels_in_trainer(hub_model):
    hub_model("google/bert_uncased_L-2_H-128_A-2")
    hub_model("google-bert/bert-base-uncased")
    names = runpy.run_path(str(ROOT / "examples" / "pytorch_trainer.py"))
    trainer = names["trainer"]
    labels = next(iter(trainer.get_train_dataloader()))["labels"]
    assert ((labels > 0) & (labels < 1)).any()
    assert trainer.model.config.problem_type is None  # The model never chose a loss of its own.
    losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
    assert losses[-1] < 0.6 * losses[0]
    assert names["scores"]["eval_accuracy"] > 0.7


def test_examples_are_short():
    assert all(len(path.read_text().splitlines()) < 50 for path in ROOT.glob("examples/*.py"))


@pytest.mark.slow
def test_the_code_in_the_augmentation_page_runs(hub_model, capsys):
    hub_model("google-bert/bert-base-uncased")
    page = (ROOT / "docs" / "methods.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    (shown,) = re.findall(r"```text\n(.*?)```", page, re.S)
    assert capsys.readouterr().out == shown
