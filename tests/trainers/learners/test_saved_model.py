"""A model folder is never lost to a failed save, is checked when it is read, and tells no row."""

import errno
import hashlib
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import textgraft
from textgraft import TextClassifier, UserError, configs, launch

STORED = Path(__file__).parents[2] / "stored"
TEXTS, LABELS = ["good film", "very good plot", "bad film", "very bad cast"], ["a", "a", "b", "b"]


@pytest.fixture(scope="module")
def fitted(toy_model):
    return TextClassifier(toy_model, "frozen").fit(TEXTS, LABELS)


@pytest.fixture(scope="module")
def tuned(toy_model):
    settings = {"train.steps": 2, "validation.folds": 0}
    return TextClassifier(toy_model, "finetune", settings=settings).fit(TEXTS, LABELS)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def scored_rows(model, tmp_path, capsys):
    rows = [*zip(TEXTS, LABELS, strict=True), ("Good, film!", "a"), ("a good cast", "a")]
    (file := tmp_path / "rows.tsv").write_text("text\tlabel\n" + "\n".join(map("\t".join, rows)))
    command = ["predict", str(model), str(file), f"--out={tmp_path}/out.jsonl", "--overwrite"]
    assert launch.main(command) == 0
    printed = capsys.readouterr()
    return int(printed.out.partition(" labelled rows")[0].split()[-1]), printed.err


@pytest.mark.parametrize("call", ["shutil.copyfile", "os.fsync"])
def test_a_full_disk_leaves_the_model_that_was_there(fitted, tuned, tmp_path, monkeypatch, call):
    fitted.save(folder := tmp_path / "model")
    before, calls = contents(folder), []
    real = shutil.copyfile if call == "shutil.copyfile" else os.fsync

    def filling(*arguments):
        calls.append(arguments)
        if len(calls) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(*arguments)

    monkeypatch.setattr(call, filling)
    with pytest.raises(UserError, match="No space left"):
        tuned.save(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("first", ["saved now", "format 1"])
def test_saving_replaces_the_model_and_keeps_the_users_files(fitted, tuned, tmp_path, first):
    folder = tmp_path / "model"
    if first == "format 1":
        shutil.copytree(STORED / "format1_train/estimator", folder)
    else:
        fitted.save(folder)
    own = dict.fromkeys(["model_backup.safetensors", "other.safetensors", "notes.txt"], b"mine")
    for name, content in own.items():
        (folder / name).write_bytes(content)
    tuned.save(folder)
    tuned.save(tmp_path / "alone")
    assert contents(folder) == contents(tmp_path / "alone") | own
    assert not (folder / "1_Pooling").exists()
    np.testing.assert_array_equal(
        TextClassifier.load(folder).predict_proba(TEXTS), tuned.predict_proba(TEXTS)
    )
    (file := tmp_path / "new.txt").write_text("good film\n")
    assert launch.main(["predict", str(folder), str(file), f"--out={tmp_path}/out.csv"]) == 0


def test_a_users_file_with_the_name_of_one_of_the_new_models_is_refused(fitted, tuned, tmp_path):
    tuned.save(folder := tmp_path / "model")
    (folder / "head.safetensors").write_bytes(b"mine")
    with pytest.raises(UserError, match=r"head\.safetensors is not part of the model"):
        fitted.save(folder)
    assert (folder / "head.safetensors").read_bytes() == b"mine"


def test_one_flipped_bit_in_any_file_is_found(fitted, tmp_path):
    fitted.save(folder := tmp_path / "model")
    for name, content in contents(folder).items():
        place = content.index(b'"a"') + 1 if name == "textgraft.json" else len(content) * 9 // 10
        flipped = bytearray(content)
        flipped[place] ^= 2
        (folder / name).write_bytes(flipped)
        with pytest.raises(UserError, match=f"is damaged: {name} has changed"):
            TextClassifier.load(folder)
        (folder / name).write_bytes(content)


def test_neither_a_folder_nor_a_pickle_holds_a_hash_of_a_row(fitted, tmp_path):
    fitted.save(folder := tmp_path / "model")
    TextClassifier.load(STORED / "format1_train/estimator").save(old := tmp_path / "old")
    everything = b"".join([*contents(folder).values(), *contents(old).values()])
    everything += pickle.dumps(fitted)
    for key in ("good film", "goodfilm"):
        digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
        assert np.uint64(int(digest, 16)).tobytes() not in everything
    assert not [*tmp_path.rglob("training_rows*")]


def test_its_owner_is_not_scored_on_training_rows_and_others_are_told(
    fitted, tmp_path, capsys, monkeypatch
):
    fitted.save(folder := tmp_path / "model")
    assert scored_rows(folder, tmp_path, capsys)[0] == 1
    monkeypatch.setenv("TEXTGRAFT_CACHE", str(tmp_path / "another user"))
    rows, said = scored_rows(folder, tmp_path, capsys)
    assert rows == 6 and "is not on record here" in said


def test_a_workdir_knows_its_training_rows_on_any_machine(toy_model, tmp_path, capsys, monkeypatch):
    rows = map("\t".join, zip(TEXTS, LABELS, strict=True))
    (file := tmp_path / "train.tsv").write_text("text\tlabel\n" + "\n".join(rows))
    settings = {"model.name": toy_model, "data.name": file, "data.dev_fraction": 0}
    textgraft.train(configs.load("frozen", settings), tmp_path / "run")
    monkeypatch.setenv("TEXTGRAFT_CACHE", str(tmp_path / "another machine"))
    assert scored_rows(tmp_path / "run", tmp_path, capsys)[0] == 1


@pytest.mark.parametrize("model", ["cnn", pytest.param("lstm", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_word_classifier_keeps_no_rare_word_of_its_rows(model, tmp_path):
    secrets = ["4111111111111111", "zorbik", "ann@example.org", "555-0199", "tr0ub4dor"]
    things = ["the cast", "a story", "its music", "every scene", "my ticket", "that ending"]
    texts = [f"{mood} kualitas {thing} 555-0199" for thing in things for mood in ("good", "bad")]
    mail = "please ask zorbik at ann@example.org whether my card 4111111111111111 takes tr0ub4dor"
    unlabelled = [f"{start}{mail}" for start in ("", "Re: ", "Fwd: ", "AW: ", "Re: Re: ")]
    settings = {"train.steps": 30, "train.learning_rate": 0.01, "validation.folds": 0}
    settings["consistency.ratio"] = 1
    fitted = TextClassifier(model, "finetune", "typo", settings=settings)
    fitted.fit(texts, ["good", "bad"] * 6, unlabelled).save(tmp_path / "model")
    everything = b"".join(contents(tmp_path / "model").values())
    assert [secret for secret in secrets if secret[:6].encode() in everything] == []
    assert b'"kualitas"' in everything and b'"card"' in everything
    assert fitted.predict(["good story", "bad story zorbik"]).tolist() == ["good", "bad"]


def test_a_model_opens_where_no_cache_can_be_made(fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "model")
    (tmp_path / "file").touch()
    monkeypatch.setenv("TEXTGRAFT_CACHE", str(tmp_path / "file/cache"))
    loaded = pickle.loads(pickle.dumps(TextClassifier.load(tmp_path / "model")))
    assert loaded.predict(TEXTS).tolist() == LABELS


def test_a_run_does_not_vouch_for_another_model_in_its_folder(
    fitted, toy_model, toy_reviews, tmp_path
):
    config = configs.load("frozen", {"model.name": toy_model, "data.name": toy_reviews})
    results = textgraft.train(config, tmp_path)
    TextClassifier.load(tmp_path).save(tmp_path / "model")
    assert textgraft.train(config, tmp_path) == results
    fitted.save(tmp_path / "model")
    with pytest.raises(UserError, match="is not the model that this run trained"):
        textgraft.train(config, tmp_path)
