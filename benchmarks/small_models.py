"""Ways to a small model: int8, a smaller encoder, and two students. Run it again to resume.

python benchmarks/small_models.py           20 intents of Banking77
python benchmarks/small_models.py trec      another dataset

All learn from ten rows a class and 500 unlabelled rows. The students' teacher is the default model.
Each is exported with --int8, and is scored and timed as that export.
"""

import argparse
import contextlib
import io
import runpy
import time
from pathlib import Path

import numpy as np
from few_rows import write_rows
from relabel import SMALL_BERT, dataset
from tabulate import tabulate

from textgraft import data, launch
from textgraft.configs.schema import MINILM
from textgraft.data.sampling import take_shots
from textgraft.trainers.commands.export import export_model
from textgraft.trainers.commands.export_folder import export_bytes
from textgraft.trainers.workdir.records import read_json, write_json

CLASSES, SHOTS, UNLABELLED_ROWS, TEST_ROWS = 20, 10, 500, 500
RUNS = {
    "default": [],
    "minilm": ["--model", MINILM],
    "minilm_student": ["--student", MINILM],
    "two_layer_student": ["--student", SMALL_BERT],
}


def write_files(name: str, folder: Path) -> data.Examples:
    """Writes the labelled and the unlabelled rows, and returns the test rows."""
    rng, train, test = np.random.default_rng(0), dataset(name).train, dataset(name).test
    kept = rng.permutation(len(train.classes))[:CLASSES]
    rows = take_shots(train, SHOTS, rng, "train")
    write_rows(folder / "train.jsonl", rows.select(np.flatnonzero(np.isin(rows.labels, kept))))
    pool = train.select(np.flatnonzero(np.isin(train.labels, kept)))
    others = sorted({*pool.texts} - {*rows.texts, *test.texts})
    lines = (others[row][0] + "\n" for row in rng.permutation(len(others))[:UNLABELLED_ROWS])
    (folder / "unlabelled.txt").write_text("".join(lines))
    return test.select(rng.permutation(np.flatnonzero(np.isin(test.labels, kept)))[:TEST_ROWS])


def train(run: str, folder: Path) -> float:
    """Its processor seconds. A student's leave out its teacher's training."""
    flags = [*RUNS[run], "--unlabelled", folder / "unlabelled.txt", "--folds", 0]
    flags += [f"--config.generator.teacher={folder / 'default'}"] if "student" in run else []
    command = ["train", folder / "train.jsonl", "--workdir", folder / run, *flags]
    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        if launch.main(list(map(str, command))):
            raise SystemExit(f"The run {run} failed.")
    return time.process_time() - began


def scores(export: Path, test: data.Examples) -> list[str]:
    model = runpy.run_path(str(export / "predict.py"))["Model"]()
    began = time.perf_counter()
    found = model.predict([text for (text,) in test.texts])
    rate = len(test) / (time.perf_counter() - began)
    right = np.array(test.classes)[test.labels] == [row["prediction"] for row in found]
    return [f"{export_bytes(export) / 1e6:.0f} MB", f"{rate:,.0f}", f"{right.mean():.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="banking77")
    parser.add_argument("--out", type=Path, default=Path("runs/small_models"))
    flags = parser.parse_args()
    (folder := flags.out / flags.name).mkdir(parents=True, exist_ok=True)
    test, done = write_files(flags.name, folder), read_json(folder / "seconds.json") or {}
    for run in RUNS:
        if run not in done:
            done[run] = train(run, folder)
            export_model(folder / run, folder / f"{run}_int8", int8=True)
            write_json(folder / "seconds.json", done)
    rows = [[run, f"{done[run]:.0f} s", *scores(folder / f"{run}_int8", test)] for run in RUNS]
    print(tabulate(rows, ["", "training", "size", "rows a second", "accuracy"], "github"))


if __name__ == "__main__":
    main()
