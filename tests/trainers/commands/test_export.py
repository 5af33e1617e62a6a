"""What `export` writes, checks and refuses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from exports import nearly, opened

import textgraft
from textgraft import UserError, configs, launch
from textgraft.configs.schema import MINILM
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.writing import Output
from textgraft.models.onnx import networks
from textgraft.trainers.commands.export import export_model
from textgraft.trainers.commands.predict import predict_file

STORED = Path(__file__).parents[2] / "stored"
MODELS = sorted(str(path.parent.relative_to(STORED)) for path in STORED.rglob("textgraft.json"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A stored run with 14 test rows, whose files are in the working directory."""
    monkeypatch.chdir(shutil.copytree(STORED / "format2", tmp_path / "copy"))
    return Path("frozen")


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_stored_model_exports(name, tmp_path):
    model = shutil.copytree(STORED / name, tmp_path / "model")
    agreement = export_model(model, tmp_path / "out").agreement
    assert (agreement.kind, agreement.changed) == ("built-in texts", 0)
    assert agreement.largest_gap < 1e-5


@pytest.mark.parametrize("name", ["several", "tagger"])
def test_a_stored_run_gives_the_predictions_that_were_stored_with_it(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format2_tasks", tmp_path / "copy"))
    assert export_model(name, "out").agreement.kind == "training rows"
    rows = list(map(json.loads, Path(f"{name}_predicted.jsonl").read_text().splitlines()))
    found = opened("out").predict([row["text"] for row in rows])
    given = ("text", "labels", "intent", "entities")
    assert found == nearly([{key: row[key] for key in row if key not in given} for row in rows])


def test_the_folder_follows_hugging_face(run):
    done = export_model(run, "out")
    assert "agrees with the model on 14 of 14 test rows" in done.report()
    files = contents("out")
    assert {"onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "predict.py"} < {*files}
    config = json.loads(files["config.json"])
    assert config["id2label"] == {"0": "bad", "1": "good"}
    assert config["architectures"] == ["BertForSequenceClassification"]
    session = opened("out").session
    inputs = {own.name: own.type for own in session.get_inputs()}
    names = ["input_ids", "attention_mask", "token_type_ids"]
    assert inputs == dict.fromkeys(names, "tensor(int64)")
    assert session.get_outputs()[0].name == "logits"


@pytest.mark.slow
def test_transformers_reads_the_folder_and_feeds_the_graph(run):
    import transformers

    export_model(run, "out")
    model, texts = opened("out"), ["good film", "the plot was very bad"]
    inputs = transformers.AutoTokenizer.from_pretrained("out")(texts, padding=True)
    (logits,) = model.session.run(["logits"], {k: np.array(v) for k, v in inputs.items()})
    names = transformers.AutoConfig.from_pretrained("out").id2label
    for own, row in zip(np.exp(logits), model.predict(texts), strict=True):
        shares = {names[label]: float(share) for label, share in enumerate(own / own.sum())}
        assert row["prediction_probs"] == nearly(shares)


def test_int8_says_what_it_costs(run):
    done = export_model(run, "out", int8=True)
    size, cost = done.int8
    assert [path.name for path in Path("out/onnx").iterdir()] == ["model_quantized.onnx"]
    assert size == sum(map(len, contents("out").values())) < done.size
    assert cost.largest_gap > done.agreement.largest_gap
    accuracy = json.loads((run / "results.json").read_text())["test"]["accuracy"]
    assert f"the accuracy goes from {accuracy:.2%} to {cost.scores[1]:.2%}" in done.report()


@pytest.mark.parametrize(("name", "metric"), [("several", "micro F1"), ("tagger", "entity F1")])
def test_the_cost_is_in_the_metric_of_the_task(name, metric, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format2_tasks", tmp_path / "copy"))
    rows = list(map(json.loads, Path(f"{name}.jsonl").read_text().splitlines()))
    new = [row | {"text": f"{row['text']} and a good cast"} for row in rows]
    Path("test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in new))
    record = json.loads(Path(name, "run.json").read_text())
    record["config"]["data"]["test"] = "test.jsonl"
    Path(name, "run.json").write_text(json.dumps(record))
    source = Path("test.jsonl")
    scores = predict_file(Path(name), source, Output(Path("x.jsonl"), source), ReadOptions()).scores
    score = scores[metric.lower().replace(" ", "_")]
    assert score > 0
    assert f"the {metric} goes from {score:.2%}" in export_model(name, "out", int8=True).report()


def test_no_accuracy_is_claimed_once_the_rows_are_gone_or_relabelled(run):
    for path in Path("reviews").iterdir():
        path.write_text(path.read_text().replace("\tgood", "\tfine"))
    assert "accuracy is not measured" in export_model(run, "out", int8=True).report()
    shutil.rmtree("reviews")
    report = export_model(run, "out", int8=True).report()
    assert "built-in texts" in report and "accuracy is not measured" in report


def test_it_holds_no_training_text_and_no_local_path(toy_model, toy_reviews, tmp_path):
    checkpoint = shutil.copytree(toy_model, tmp_path / "encoder")
    config = json.loads((checkpoint / "config.json").read_text())
    (checkpoint / "config.json").write_text(json.dumps(config | {"_name_or_path": toy_model}))
    paths = {"name_or_path": toy_model, "special_tokens_map_file": f"{toy_model}/map.json"}
    (checkpoint / "tokenizer_config.json").write_text(json.dumps(paths))
    settings = {"model.name": checkpoint, "data.name": toy_reviews}
    textgraft.train(configs.load("frozen", settings), tmp_path / "run")
    export_model(tmp_path / "run", tmp_path / "out")
    everything = b"".join(contents(tmp_path / "out").values())
    lines = (toy_reviews / "train.tsv").read_text().splitlines()[1:]
    private = [str(tmp_path.parent), str(STORED.parents[1]), *(x.split("\t")[0] for x in lines)]
    assert [text for text in private if text.encode() in everything] == []


def test_an_export_that_disagrees_fails_and_leaves_the_last_one(run, monkeypatch):
    export_model(run, "out")
    before, right = contents("."), networks.sentence_vectors
    monkeypatch.setattr(networks, "sentence_vectors", lambda g, *x: g("Mul", right(g, *x), 0.9))
    with pytest.raises(UserError, match="disagrees with the model"):
        export_model(run, "out", int8=True)
    assert contents(".") == before


@pytest.mark.slow
def test_a_model_that_has_hardly_learnt_passes_with_its_scope(toy_model, toy_reviews, tmp_path):
    flags = [f"--model={toy_model}", "--learner=finetune", "--config.train.steps=1", "--folds=0"]
    rows, workdir = str(toy_reviews / "train.tsv"), tmp_path / "run"
    assert not launch.main(["train", rows, f"--workdir={workdir}", *flags])
    done = export_model(workdir, tmp_path / "out", int8=True)
    assert f"and in_scope for {done.int8[1].changed_scope}." in done.report()


def test_an_earlier_export_is_replaced_through_a_link(run):
    export_model(run, "out")
    Path("out/__pycache__").mkdir()
    Path("out/__pycache__/predict.pyc").touch()
    Path("out").chmod(0o750)
    Path("link").symlink_to("out")
    export_model(run, "link", int8=True)
    assert Path("link").is_symlink() and Path("out").stat().st_mode & 0o777 == 0o750
    assert [path.name for path in Path("out/onnx").iterdir()] == ["model_quantized.onnx"]


def test_edited_settings_are_not_lost(run):
    export_model(run, "out")
    settings = json.loads((path := Path("out/export.json")).read_bytes())
    path.write_text(json.dumps(settings | {"classes": ["no", "yes"]}))
    with pytest.raises(UserError, match=r"export\.json was added or changed"):
        export_model(run, "out")


@pytest.mark.parametrize("name", ["Dockerfile", "predict.py"])
def test_a_file_that_was_added_or_edited_is_not_lost(run, name):
    export_model(run, "out")
    Path("out", name).write_text("mine")
    with pytest.raises(UserError, match=f"{name} was added or changed"):
        export_model(run, "out")
    assert Path("out", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("frozen/model", "is not an earlier export"),
        ("frozen/run.json", "is a file"),
        ("frozen/run.json/out", "Cannot write"),
        (".", "you are working in it"),
        ("gs://bucket/out", "to a local folder"),
    ],
)
def test_other_places_are_refused(run, out, message):
    before = contents(".")
    with pytest.raises(UserError, match=message):
        export_model(run, out)
    assert contents(".") == before


@pytest.mark.slow
def test_a_word_level_model_is_refused(toy_reviews, tmp_path):
    settings = {"model.name": "cnn", "data.name": toy_reviews, "train.steps": 1}
    textgraft.train(configs.load("baseline_sst2", settings), tmp_path / "run")
    with pytest.raises(UserError, match="word-level CNN"):
        export_model(tmp_path / "run", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.slow
def test_minilm_in_int8_is_a_quarter_of_the_size_and_as_good(hub_model, tmp_path):
    settings = {"model.name": hub_model(MINILM), "data.name": "demo", "data.shots": 20}
    textgraft.train(configs.load("frozen", settings), tmp_path / "run")
    done = export_model(tmp_path / "run", tmp_path / "out", int8=True)
    size, cost = done.int8
    assert done.agreement.changed == 0 and done.agreement.largest_gap < 1e-4
    assert size < 0.3 * done.size and cost.changed <= 0.05 * cost.rows
    assert cost.scores[1] >= cost.scores[0] - 0.03 > 0.6
