"""The peak memory of `launch.py train` on 20,000 made-up rows with 1,000 labels.

Each label is a word, and a row's text has its labels among other words. The run is cut to 60
updates, since its memory does not grow with them.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from machine import LAUNCH, timed

from textgraft import data
from textgraft.configs.schema import MINILM
from textgraft.data.files.writing import write_json_lines

ROWS, LABELS, STEPS = 20_000, 1_000, 60


def main() -> None:
    tokenizer, rng = data.load_tokenizer(MINILM), np.random.default_rng(0)
    words = [word for word in tokenizer.written[2000:] if word.isalpha() and len(word) > 4]
    rows = []
    for _ in range(ROWS):
        labels = [words[own] for own in rng.choice(LABELS, rng.integers(1, 5), replace=False)]
        others = [words[own] for own in rng.integers(LABELS, 4 * LABELS, 5)]
        rows.append({"text": " ".join(rng.permutation(labels + others)), "labels": labels})
    with tempfile.TemporaryDirectory() as folder:
        write_json_lines(file := Path(folder, "rows.jsonl"), rows)
        command = [LAUNCH, "train", file, f"--config.train.steps={STEPS}"]
        seconds, gigabytes = timed(sys.executable, *command, "--workdir", Path(folder, "run"))
    print(f"{gigabytes:.1f} GB at the peak, in {seconds:.0f} s.")


if __name__ == "__main__":
    main()
