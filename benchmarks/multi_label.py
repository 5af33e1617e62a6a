"""`launch.py train` beside SetFit, on rows with several labels. Run it again to resume.

python benchmarks/multi_label.py                                  the whole table
python benchmarks/multi_label.py --rows 100 --programs no_names wrong_names

All get the same encoder and the same two files from $TEXTGRAFT_DATA. Each run is a new process with
no compiled programs, on one core, and is timed in processor seconds, with its test rows.
"""

import argparse
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.special
from machine import LAUNCH
from sklearn.preprocessing import MultiLabelBinarizer
from tabulate import tabulate

from textgraft.configs.schema import MINILM
from textgraft.data.files.writing import write_json_lines
from textgraft.models.tasks import MultiLabel
from textgraft.trainers.workdir.records import read_json, write_json

NAMES, ROWS, TEST_ROWS = ("nlupp_banking", "goemotions_sample"), (50, 100, 200), 1000
FLAGS = {
    "concat": [],
    "duplicate": ["--method", "duplicate"],
    "no_names": ["--config.data.use_label_names=false"],
    "wrong_names": ["--label-names", "names.json"],
}
SHOWN = ("micro_f1", "macro_f1", "mean_average_precision")


def drawn(name: str, split: str, count: int, seed: int) -> list[dict]:
    lines = Path(os.environ["TEXTGRAFT_DATA"], name, f"{split}.jsonl").read_text().splitlines()
    rows = [json.loads(lines[i]) for i in np.random.default_rng(seed).permutation(len(lines))]
    return [{"text": row["text"], "labels": row["labels"]} for row in rows[:count]]


def setfit_scores(found: dict, test: list[dict]) -> dict[str, dict[str, float]]:
    """Each strategy as it is, and the better of them at the best threshold for the test rows."""
    others = sorted({label for row in test for label in row["labels"]} - {*found["classes"]})
    binarizer = MultiLabelBinarizer(classes=[*found["classes"], *others])
    truth, scores = binarizer.fit_transform([row["labels"] for row in test]), {}
    for strategy, probabilities in found["probabilities"].items():
        logits = scipy.special.logit(np.clip(probabilities, 1e-9, 1 - 1e-9))
        scores[strategy] = MultiLabel().metrics(logits, truth.astype(np.float32))
        if strategy != "classifier-chain":
            known = truth[:, : logits.shape[1]]
            guesses = (logits >= threshold for threshold in np.arange(-6, 1, 0.1))
            best = max(guesses, key=lambda own: np.sum(own * known) / (own.sum() + truth.sum()))
            at_best = MultiLabel().metrics(logits, truth.astype(np.float32), best)
            scores[f"{strategy}, best threshold"] = at_best
    return scores


def run(name: str, count: int, program: str, seed: int, folder: Path) -> dict[str, dict]:
    train, test = drawn(name, "train", count, seed), drawn(name, "test", TEST_ROWS, 0)
    write_json_lines(folder / "train.jsonl", train)
    write_json_lines(folder / "test.jsonl", test)
    labels = sorted({label for row in train for label in row["labels"]})
    shuffled = np.random.default_rng(seed).permutation(labels).tolist()
    (folder / "names.json").write_text(json.dumps(dict(zip(labels, shuffled, strict=True))))
    if program == "setfit":
        peer = Path(__file__).absolute().with_name("setfit_multi_label.py")
        command = [peer, MINILM, "train.jsonl", "test.jsonl", seed, "found.json"]
    else:
        command = [
            LAUNCH.absolute(),
            "train",
            "train.jsonl",
            "--test",
            "test.jsonl",
            "--seed",
            seed,
        ]
        command += ["--model", MINILM, "--workdir", "run", *FLAGS[program]]
    cold = {"JAX_COMPILATION_CACHE_DIR": str(folder / "xla"), "HF_HUB_OFFLINE": "1"}
    began = processor_seconds()
    subprocess.run(
        [sys.executable, *map(str, command)],
        cwd=folder,
        env=os.environ | cold,
        capture_output=True,
        check=True,
    )
    seconds = {"seconds": processor_seconds() - began}
    if program == "setfit":
        scores = setfit_scores(json.loads((folder / "found.json").read_text()), test)
        return {arm: own if "frozen" in arm else own | seconds for arm, own in scores.items()}
    scores = json.loads((folder / "run" / "results.json").read_text())["test"]
    return {program: {key: scores[key] for key in (*SHOWN, "rows")} | seconds}


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    parser.add_argument("--samples", type=int, default=5)
    programs = ["setfit", "duplicate", "concat"]
    parser.add_argument("--programs", nargs="+", choices=["setfit", *FLAGS], default=programs)
    parser.add_argument("--out", type=Path, default=Path("runs/multi_label"))
    flags = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    flags.out.mkdir(parents=True, exist_ok=True)
    found: dict[tuple, list[dict]] = {}
    for seed, name, count, program in itertools.product(
        range(flags.samples), flags.names, flags.rows, flags.programs
    ):
        if not (stored := read_json(path := flags.out / f"{name}.{count}.{program}.{seed}.json")):
            with tempfile.TemporaryDirectory() as folder:
                stored = write_json(path, {"arms": run(name, count, program, seed, Path(folder))})
            print(f"{path.stem} is done.", flush=True)
        for arm, scores in stored["arms"].items():
            found.setdefault((name, count, arm), []).append(scores)

    def mean(runs: list[dict], key: str) -> float:
        return float(np.mean([scores.get(key, np.nan) for scores in runs]))

    table = [
        [*cell, *(100 * mean(runs, key) for key in SHOWN), mean(runs, "seconds")]
        for cell, runs in found.items()
    ]
    print(tabulate(table, ["dataset", "rows", "", *SHOWN, "seconds"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
