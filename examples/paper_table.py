"""Sweeps the method of smooth_graft.py against TreeMix in two shards, and prints a paper's table.

On a cluster, each shard would be a job of its own. Here they are two processes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

MODEL = "google/bert_uncased_L-2_H-128_A-2"

with tempfile.TemporaryDirectory() as workdir:
    command = [
        *(sys.executable, "-m", "textgraft.launch", "compare", "demo", f"--workdir={workdir}"),
        *("--methods=smooth_graft.py:smooth_graft(one_hot=0.1|0.5)", "--against=treemix"),
        *("--learner=finetune", f"--model={MODEL}", f"--frozen-model={MODEL}"),
        *("--shots=8", "--seeds=2", "--steps=10", "--config.train.learning_rate=1e-3"),
    ]
    here = Path(__file__).parent
    shards = [subprocess.Popen([*command, f"--shard={i}/2"], cwd=here) for i in range(2)]
    if [shard.wait() for shard in shards] != [0, 0]:
        sys.exit("A shard failed.")
    print(Path(workdir, "table.tex").read_text())
