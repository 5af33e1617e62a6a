"""`store_scope.py FOLDER`: writes a model that has a scope, and its predictions for two texts.

It reads the toy model of tests/stored/format1.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from toys import write_reviews

from textgraft import launch

PREDICT = ["predict", "model", "new.txt", "--precision=0.9"]


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(Path(__file__).parents[1] / "stored/format1/toy", Path(scratch, "toy"))
        os.chdir(scratch)
        write_reviews(Path("rows.tsv"), 30)
        flags = ["--model=toy", "--learner=frozen", "--config.model.dtype=float32"]
        launch.main(["train", "rows.tsv", "--workdir=run", *flags])
        shutil.copytree("run/model", folder / "model")
        os.chdir(folder)
        Path("new.txt").write_text("good the good film good was good\n7 $ 9\n")
        launch.main([*PREDICT, "--out=predicted.jsonl"])


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
