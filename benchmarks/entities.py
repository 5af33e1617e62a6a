"""`launch.py train` beside transformers and spaCy, on rows with entities. Run it again to resume.

python benchmarks/entities.py --vectors PIPELINE     the whole table; PIPELINE is en_core_web_md
python benchmarks/entities.py --rows 100 --programs train unlabelled

All get the same two files from $TEXTGRAFT_DATA, and the score is seqeval's strict F1. Each run is a
new process on one core.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from conll_rows import Row, read_rows, write_rows
from machine import LAUNCH
from seqeval.metrics import f1_score
from seqeval.scheme import IOB2
from tabulate import tabulate

from textgraft.configs.schema import E5
from textgraft.trainers.workdir.records import read_json, write_json

NAMES, ROWS, TEST_ROWS = ("snips_slots", "atis_slots", "wnut17"), (50, 100, 300), 700
FLAGS = {"train": [], "duplicate": ["--method", "duplicate"]}
PEERS = ("transformers", "spacy")


def drawn(name: str, split: str, seed: int) -> list[Row]:
    rows = read_rows(Path(os.environ["TEXTGRAFT_DATA"], name, f"{split}.conll"))
    return [rows[place] for place in np.random.default_rng(seed).permutation(len(rows))]


def run(name: str, count: int, program: str, seed: int, vectors: str, folder: Path) -> dict:
    def python(*command: object) -> None:
        command = (sys.executable, *command)
        subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, check=True)

    test = drawn(name, "test", 0)[:TEST_ROWS]
    write_rows(folder / "train.conll", drawn(name, "train", seed)[:count])
    write_rows(folder / "test.conll", test)
    here, files = Path(__file__).absolute().parent, ["train.conll", "test.conll", seed, "tags.json"]
    if program == "spacy":
        python(here / "spacy_peer.py", vectors, *files)
    elif program == "transformers":
        python(here / "token_classification_peer.py", E5, *files, 2e-4, 400)
    else:  # Held-out rows only calibrate, which changes no entity.
        flags = ["--test", "test.conll", "--seed", seed, "--folds", 0, "--workdir", "run"]
        python(LAUNCH.absolute(), "train", "train.conll", *flags, *FLAGS[program])
        scores = json.loads((folder / "run" / "results.json").read_text())["test"]
        return {key: scores.get(key) for key in ("entity_f1", "intent_accuracy")}
    tags = json.loads((folder / "tags.json").read_text())
    return {"entity_f1": f1_score([row.tags for row in test], tags, mode="strict", scheme=IOB2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    parser.add_argument("--samples", type=int, default=5)
    programs = ["train", "duplicate", *PEERS]
    parser.add_argument("--programs", nargs="+", choices=[*FLAGS, *PEERS], default=programs)
    parser.add_argument("--vectors", default="en_core_web_md")
    parser.add_argument("--out", type=Path, default=Path("runs/entities"))
    flags = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    flags.out.mkdir(parents=True, exist_ok=True)
    found: dict[tuple, list[float]] = {}
    for seed, name, count, program in itertools.product(
        range(flags.samples), flags.names, flags.rows, flags.programs
    ):
        if not (stored := read_json(path := flags.out / f"{name}.{count}.{program}.{seed}.json")):
            with tempfile.TemporaryDirectory() as folder:
                scores = run(name, count, program, seed, flags.vectors, Path(folder))
            stored = write_json(path, scores)
            print(f"{path.stem} is done.", flush=True)
        found.setdefault((name, count, program), []).append(100 * stored["entity_f1"])
    table = [
        [name, count, *(np.mean(found[name, count, program]) for program in flags.programs)]
        for name, count in itertools.product(flags.names, flags.rows)
    ]
    print(tabulate(table, ["dataset", "rows", *flags.programs], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
