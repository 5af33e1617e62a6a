import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from chat_server import serving
from toys import write_model, write_reviews

from textgraft import TextClassifier, data, launch

OLD, NEW = ["bad", "good"], ["bad", "fine"]


@pytest.fixture
def train(toy_model, tmp_path, monkeypatch):
    """After a first run, whose file has then changed."""
    monkeypatch.chdir(tmp_path)

    def run(*flags):
        command = ["train", "a.tsv", f"--model={toy_model}", "--learner=frozen", "--folds=0"]
        return launch.main([*command, "--workdir=run", *flags])

    rows = write_reviews(Path("a.tsv"), 4)
    assert run() == 0
    rows.write_text(rows.read_text().replace("\tgood", "\tfine"))
    return run


def classes():
    return TextClassifier.load("run").classes_.tolist()


def test_a_changed_file_replaces_the_run_only_when_asked_and_the_users_files_stay(train, capsys):
    mine = [Path("run/notes.txt"), Path("run/model/README.md")]
    for path in mine:
        path.write_text("mine")
    assert train() == 2 and classes() == OLD
    said = capsys.readouterr().err
    assert "training rows or the label names have changed" in said and "add --overwrite" in said
    assert train("--overwrite") == 0 and classes() == NEW
    assert [path.read_text() for path in mine] == ["mine"] * 2
    assert [path.name for path in Path("run").glob(".*")] == [".lock"]
    for flags in ([], ["--overwrite"]):
        assert train(*flags) == 0 and "had already finished" in capsys.readouterr().err


def test_a_model_that_the_new_run_needs_is_not_deleted(train, capsys):
    assert train("--overwrite", "--model=run/model") == 2 and classes() == OLD
    assert "which --overwrite would delete" in capsys.readouterr().err


def test_what_is_no_classifiers_run_is_never_replaced(train, capsys):
    Path("run/run.json").write_text(json.dumps({"format": 2, "kind": "comparison"}))
    assert train("--overwrite") == 2 and "another kind of run" in capsys.readouterr().err
    Path("run/run.json").unlink()
    assert train("--overwrite") == 2 and "is not a run" in capsys.readouterr().err
    assert classes() == OLD
    assert train("--overwrite", "--workdir=gs://bucket/run") == 2
    assert "takes a local workdir" in capsys.readouterr().err


@pytest.mark.slow
def test_wherever_it_is_stopped_one_run_is_whole_and_the_command_goes_on(train, monkeypatch):
    """From the moment of the stop no file changes, as after a kill."""
    shutil.copytree("run", "before")
    found = []
    for moment in itertools.count(0, 9):
        changes = itertools.count()

        def stopping(change, changes=changes, moment=moment):
            def changed(*arguments, **options):
                if next(changes) >= moment:
                    raise KeyboardInterrupt
                return change(*arguments, **options)

            return changed

        with monkeypatch.context() as patch:
            for name in ("replace", "rename", "unlink", "rmdir", "link"):
                patch.setattr(os, name, stopping(getattr(os, name)))
            if train("--overwrite") == 0:
                break
        found.append(classes())
        assert train("--overwrite") == 0 and classes() == NEW
        shutil.rmtree("run")
        shutil.copytree("before", "run")
    assert found == sorted(found, key=[OLD, NEW].index) and (found[0], found[-1]) == (OLD, NEW)


@pytest.mark.slow
def test_paid_replies_outlive_the_run_that_asked_for_them(train):
    with serving() as server:
        flags = ["--overwrite", "--method=gpt3mix", f"--config.generator.endpoint={server.address}"]
        flags += ["--config.generator.endpoint_model=chat", "--config.generator.copies=1"]
        rows = Path("a.tsv").read_text()
        Path("a.tsv").write_text(
            rows.replace("\tfine", "\tvery_good").replace("\tbad", "\tneutral")
        )
        assert train(*flags) == 0
        paid = len(server.requests)
        assert train(*flags, "--class-weights") == 0
    assert len(server.requests) == paid > 0
    assert json.loads(Path("run/results.json").read_text())["config"]["class_weights"]


def test_a_replaced_models_tokenizer_is_read_again(tmp_path):
    path = write_model(tmp_path) / "tokenizer.json"
    assert "film" in data.load_tokenizer(str(tmp_path)).written
    path.write_text(path.read_text().replace('"film"', '"movie"'))
    assert "movie" in data.load_tokenizer(str(tmp_path)).written
