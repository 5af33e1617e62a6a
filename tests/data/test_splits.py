import os
import subprocess
import sys

import numpy as np
import pytest

from textgraft.data.files.marked import read_texts
from textgraft.data.files.options import ReadOptions
from textgraft.data.splits import DataConfig, load_splits
from textgraft.errors import UserError


def write(path, labels, header="text,label\n"):
    path.write_text(header + "".join(f"this is row {n},{x}\n" for n, x in enumerate(labels)))
    return str(path)


def load(name, seed=0, **options):
    return load_splits(DataConfig(name=str(name), **options), seed)


def test_rows_keep_their_place_in_the_file(tmp_path, caplog):
    labels = ["a", "", "b"] * 20
    splits = load(write(tmp_path / "mine.csv", labels), shots=4, dev_shots=1)
    assert (len(splits.train), len(splits.dev), splits.test) == (8, 2, None)
    assert "Left out 20 of 60 train rows" in caplog.text
    for part in (splits.train, splits.dev):
        assert part.texts == [(f"this is row {row}",) for row in part.positions]
        assert [part.classes[i] for i in part.labels] == [labels[row] for row in part.positions]
        assert (part.source_rows, part.path) == (60, tmp_path / "mine.csv")


def test_dev_is_held_out_before_sampling(tmp_path):
    name = write(tmp_path / "mine.csv", "ab" * 50)
    whole, few, part = load(name), load(name, shots=2), load(name, fraction=0.2)
    assert whole.dev.texts == few.dev.texts == part.dev.texts != load(name, seed=1).dev.texts
    assert (len(whole.train), len(few.train), len(part.train)) == (90, 4, 18)
    assert not {*whole.dev.texts} & {*whole.train.texts, *few.train.texts, *part.train.texts}


def test_a_folder_and_files_that_replace_its_splits(tmp_path):
    write(tmp_path / "train.csv", "abc" * 2)
    write(tmp_path / "validation.csv", "cc")
    write(tmp_path / "test.csv", ["-1", "-1"])
    (tmp_path / "train.trees").write_text("(S (NN tree))\n")
    splits = load(tmp_path)
    assert (len(splits.train), splits.dev.labels.tolist(), splits.test) == (6, [2, 2], None)
    splits = load(tmp_path, test=write(tmp_path / "other.csv", ["b", "-1", "b"], header=""))
    assert splits.test.positions.tolist() == [0, 2]
    assert splits.test.classes == splits.dev.classes == ("a", "b", "c")


def test_a_test_file_without_labels_is_not_scored(tmp_path):
    write(tmp_path / "train.csv", "ab" * 5)
    (tmp_path / "test.jsonl").write_text('{"id": 1, "text": "no label here"}\n')
    assert load(tmp_path).test is None


def test_splits_must_agree_on_pairs(tmp_path):
    (tmp_path / "train.csv").write_text("text,text_pair,label\nx,y,a\nz,w,b\n")
    write(tmp_path / "dev.csv", "ab")
    with pytest.raises(UserError, match="same columns"):
        load(tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {"name": ""},
        {"shots": 0},
        {"dev_shots": -1},
        {"fraction": 1.5},
        {"fraction": float("nan")},
        {"dev_fraction": 1.0},
        {"shots": 1, "fraction": 0.5},
        {"encoding": "klingon"},
        {"separator": "::"},
    ],
)
def test_bad_settings_name_their_flag(options):
    with pytest.raises(UserError, match=f"--config.data.{next(iter(options))}"):
        DataConfig(**options)


def test_a_fresh_process_draws_the_same_rows_and_imports_no_reader_it_does_not_need():
    code = """
import sys
from textgraft.data.splits import DataConfig, load_splits
print(load_splits(DataConfig(name="demo", shots=3), 7).train.positions.tolist())
heavy = {"jax", "tensorflow_datasets", "pyarrow", "openpyxl", "huggingface_hub", "requests"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.strip() == str(load("demo", seed=7, shots=3).train.positions.tolist())


def test_the_demo_set_is_balanced_and_has_no_duplicates():
    splits = load("demo")
    parts = (splits.train, splits.dev, splits.test)
    assert [np.bincount(part.labels).tolist() for part in parts] == [[148] * 2, [30] * 2, [50] * 2]
    texts = [text for part in parts for (text,) in part.texts]
    assert len(set(texts)) == len(texts)
    assert all(8 <= len(text.split()) <= 22 for text in texts)


@pytest.mark.parametrize(
    ("name", "classes", "sizes"),
    [
        ("sst2", 2, (6920, 872, 1821)),
        ("sst5", 5, (8544, 1101, 2210)),
        ("trec", 6, (4898, 554, 500)),
        ("trec_fine", 50, (4901, 551, 500)),
        ("snips", 7, (13084, 700, 700)),
        ("subj", 2, (8100, 900, 1000)),
        ("rt", 2, (8635, 960, 1067)),
        ("mpqa", 2, (8587, 955, 1061)),
        ("rte", 2, (2490, 277)),
        ("mrpc", 2, (3668, 408)),
        ("imdb_sample", 2, (3000, 500, 1500)),
        ("ag_news_sample", 4, (4800, 800, 2000)),
        ("waimai_zh", 2, (9590, 1199, 1198)),
    ],
)
def test_public_datasets_equal_a_split_on_tabs(real_data, name, classes, sizes):
    splits = load(name)
    parts = [part for part in (splits.train, splits.dev, splits.test) if part is not None]
    assert (len(splits.train.classes), tuple(map(len, parts))) == (classes, sizes)
    for part in parts:
        rows = [line.decode().split("\t") for line in part.path.read_bytes().splitlines()[1:]]
        if name in ("subj", "rt"):  # Their authors saved them with CSV quoting.
            rows = [[t[1:-1].replace('""', '"') if '"' in t else t, label] for t, label in rows]
        read = [[*text, part.classes[i]] for text, i in zip(part.texts, part.labels, strict=True)]
        assert read == [rows[position] for position in part.positions]


@pytest.mark.parametrize(
    ("file", "rows", "one_class", "one_text"),
    [
        ("banking77_multiline.csv", 280, "age_limit", "\n"),
        ("imdb_labelled_headerless.txt", 300, "1", '" The structure'),
        ("restaurant_reviews.xlsx", 300, "1", "Wow... Loved"),
    ],
)
def test_real_users_files(real_data, file, rows, one_class, one_text):
    path = real_data / "user_files" / file
    splits, texts = load(path), read_texts(path, ReadOptions(training=False))
    assert len(splits.train) + len(splits.dev) == len(texts) == rows
    assert splits.train.texts == [texts[position] for position in splits.train.positions]
    assert one_class in splits.train.classes
    assert any(one_text in text for (text,) in texts)
