import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toys

import textgraft
from textgraft import configs, data, launch
from textgraft.trainers.export.diff import difference, stretches


def augment(source, out, *flags):
    return launch.main(["augment", str(source), "--out", str(out), *flags])


@pytest.fixture
def reviews(tmp_path):
    return toys.write_reviews(tmp_path / "in.tsv", 40)


def test_the_result_keeps_the_columns_and_adds_four(tmp_path, capsys):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text(
        'id;text;label\n7;"The plot,\nsadly";1.0\n8;A fine cast; 2\n9;No label here;\n'
    )
    assert augment(source, out, "--method=randmix", "--max-ratio", "0.1") == 0
    with out.open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "text", "label", "method", "source_row", "donor_row", "label_probs"]
    assert rows[:3] == [
        ["7", "The plot,\nsadly", "1.0", "original", "0", "", '{"1": 1.0}'],
        ["8", "A fine cast", " 2", "original", "1", "", '{"2": 1.0}'],
        ["9", "No label here", "", "original", "2", "", ""],
    ]
    assert [[row[0], *row[2:]] for row in rows[3:]] == [
        ["7", "1.0", "randmix", "0", "1", '{"1": 0.75, "2": 0.25}'],
        ["8", " 2", "randmix", "1", "0", '{"1": 0.333333, "2": 0.666667}'],
    ]
    summary = capsys.readouterr().out
    assert "Made 2 rows" in summary and "1 unlabelled" in summary and "Wrote 5 rows" in summary
    assert augment(out, tmp_path / "again.csv", "--method=aeda") == 2


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_every_format_reads_back_with_its_soft_labels(reviews, tmp_path, suffix):
    reviews.write_text(reviews.read_text().partition("\n")[2])  # Not even a header.
    out = tmp_path / f"out{suffix}"
    assert augment(reviews, out, "--method=randmix", "-n2") == 0
    splits = data.load_splits(data.DataConfig(name=str(out)), 0)
    assert len(splits.dev) == 4 and 36 + 50 < len(splits.train) < 36 + 72
    assert np.sum(splits.train.probabilities.max(axis=1) < 1) > 20


@pytest.mark.slow
def test_a_fitted_method_exports_and_the_file_trains(reviews, tmp_path, toy_model, capsys):
    with reviews.open("a") as file:
        file.write("the film " * 100 + "\tgood\n")
    flags = ["--method=cbert", f"--model={toy_model}", "--generator.steps=2", "--top-k=20"]
    out = tmp_path / "out.jsonl"
    assert augment(reviews, out, *flags) == 0
    assert "1 over-long" in capsys.readouterr().out
    settings = {"data.name": out, "model.name": "cnn", "train.steps": 2}
    results = textgraft.train(configs.load("baseline_sst2", settings), tmp_path / "run")
    assert (results["dev"]["rows"], results["train"]["rows"]) == (4, 2 * 37)
    assert "has seen the held-out rows" in capsys.readouterr().err


@pytest.mark.slow
def test_another_process_hash_seed_and_device_count_give_the_same_file(
    reviews, tmp_path, real_wordnet
):
    flags = ["--method=eda", "-n3", "--seed=4", "--exclude-original"]
    assert augment(reviews, tmp_path / "a.jsonl", *flags) == 0
    command = [sys.executable, launch.__file__, "augment", reviews, "--out", tmp_path / "b.jsonl"]
    environment = os.environ | {"PYTHONHASHSEED": "99", "JAX_NUM_CPU_DEVICES": "1"}
    subprocess.run([*command, *flags], env=environment, check=True)
    lines = (tmp_path / "a.jsonl").read_text().splitlines()
    assert lines == (tmp_path / "b.jsonl").read_text().splitlines()
    assert {json.loads(line)["method"] for line in lines} == {"eda"}


def test_the_preview_shows_a_few_rows_and_writes_nothing(reviews, tmp_path, capsys):
    assert augment(reviews, tmp_path / "out.csv", "--method=aeda", "-n2", "--preview") == 0
    lines = capsys.readouterr().out.splitlines()
    assert sum(line.startswith("row ") for line in lines) == 5
    assert sum("{+" in line for line in lines) == 10
    assert not Path(tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        (
            "films by Buy and Lee",
            "films and by Buy Lee",
            "films {+and +}by Buy [-and -]Lee",
        ),
        (
            "the tragic loss of two young men in the prime of life",
            "the of loss men two young of in the prime tragic life",
            "the [-tragic-]{+of+} loss [-of-]{+men+} two young [-men-]{+of+} in the prime "
            "[-of-]{+tragic+} life",
        ),
        ("给快递小哥点个赞", "给快递小二点个赞", "给快递小[-哥-]{+二+}点个赞"),
    ],
)
def test_a_difference_marks_little_more_than_what_changed(before, after, shown):
    assert difference([before], [after], False) == shown


def test_a_preview_escapes_what_the_terminal_cannot_show(tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("text,label\nthe café was fine,a\nit was not,b\n", "utf-8")
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert launch.main(["augment", str(tmp_path / "rows.csv"), "--method=aeda", "--preview"]) == 0
    terminal.seek(0)
    assert r"row 0: the caf\xe9 was fine" in terminal.read()


def test_a_difference_is_coloured_and_the_rows_own_escapes_are_not():
    assert (
        difference(["a bad\x1b film"], ["a good\x1b film"], False) == r"a [-bad-]{+good+}\x1b film"
    )
    assert difference(["a b"], ["a c"], True) == "a \x1b[9;31mb\x1b[0m\x1b[32mc\x1b[0m"


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("banking77_multiline.csv", None),
        ("imdb_labelled_headerless.txt", 300),
        ("restaurant_reviews.xlsx", None),
    ],
)
def test_real_users_files_keep_every_row(real_data, tmp_path, name, rows):
    source = real_data / "user_files" / name
    out = tmp_path / "out.jsonl"
    assert augment(source, out, "--method=aeda") == 0
    written = list(map(json.loads, out.read_text().splitlines()))
    originals = [row for row in written if row["method"] == "original"]
    splits = data.load_splits(data.DataConfig(name=str(source)), 0)
    assert len(originals) == len(splits.train) + len(splits.dev) == (rows or len(originals))
    assert len(written) > 1.95 * len(originals)


def test_a_swapped_phrase_is_one_stretch():
    found = stretches(["the dull old film ends"], ["the fine new play ends"])
    assert found == [("the ", "the "), ("dull old film", "fine new play"), (" ends", " ends")]
