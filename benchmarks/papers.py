"""Runs the comparisons of docs/results.md, and prints their tables. Run it again to resume.

python benchmarks/papers.py                  all of them
python benchmarks/papers.py few_sst2 ...     some
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from machine import LAUNCH
from relabel import SMALL_BERT, UNGUIDED
from tabulate import tabulate

from textgraft.augment.table import METHODS
from textgraft.configs.schema import BERT_BASE, MINILM
from textgraft.configs.treemix import CONFIGS
from textgraft.trainers.comparison import plots
from textgraft.trainers.comparison.verdict import points

FEW_SHOT = {"sst2": "--test-rows=600", "snips": "", "trec": ""}
FOR_CLASSES = [name for name in METHODS if not name.startswith("mention_")]
EVERY = ",".join([*FOR_CLASSES, *(f"{first}+smoothing" for first in ("treemix", "eda", "cbert"))])
LSTM = (
    "--config.generator.text=wikitext2 --config.generator.pretraining_epochs=1 "
    "--config.generator.hidden=128"
)
SMALL = (  # A two-layer BERT, which is its own masked LM. It needs ten times BERT-base's rate.
    f"--model={SMALL_BERT} --frozen-model={MINILM} --config.train.learning_rate=4e-4 --seeds=10"
)
AS_PUBLISHED = " ".join(f"--config.{key}={value}" for key, value in UNGUIDED.items())
STACKED = f"--methods=smoothing,eda,eda+smoothing,cbert,cbert+smoothing {AS_PUBLISHED}"
EQUAL = "--shots=10 --steps=150 --config.train.eval_every=15"
AS_A_BENCHMARK = (
    "--learner=finetune --metric=accuracy --score-repeats --config.data.duplicates=exact "
    "--config.data.use_label_names=false --config.augment.raw=true"
)
SMOOTHING = {
    "smoothing": f"--protocol=paper {STACKED}",
    "equal": f"{EQUAL} {STACKED}",
    "scripts": "--protocol=paper --methods=smoothing --config.train.updates_per_batch=2 "
    "--config.augment.options.dropout=false --config.augment.schedule=one_hot=1,0.5",
    "guided": f"{EQUAL} --methods=cbert",
    "cold": f"{EQUAL} --methods=smoothing --config.augment.options.temperature=0.5",
    "hot": f"{EQUAL} --methods=smoothing --config.augment.options.temperature=2",
}
GENERATIVE = "gpt2_context,bart_word,bart_span,back_translation,gpt3mix"
WORD_LEVEL = (
    f"--methods=synonym,contextual,contextual_label,cbert {AS_PUBLISHED} "
    f"--config.generator.epochs=2 --frozen-model={MINILM} --seeds=5"
)

WHOLE = {  # RTE's test labels are not public. As in the paper, its dev set takes their place.
    "sst2": ("sst2", CONFIGS["treemix_glue_sst2"]),
    "trec": ("trec", CONFIGS["treemix_trec"]),
    "rte": (
        "$TEXTGRAFT_DATA/rte/train.tsv --test=$TEXTGRAFT_DATA/rte/dev.tsv",
        CONFIGS["treemix_rte"],
    ),
}
"""TreeMix's datasets, each with the config that holds the paper's settings for it."""

THREE_LAYERS = "sentence-transformers/paraphrase-MiniLM-L3-v2"
FULL = {
    "sst2": f"--methods=randmix,treemix --model={THREE_LAYERS} --config.train.eval_every=65",
    "trec": "--methods=randmix,treemix --config.train.eval_every=47",
    "rte": f"--methods=treemix --model={THREE_LAYERS} --config.train.eval_every=30",
}
ABLATIONS = {"class": "options.same_class=true", "synthetic": "originals=false"}
VARIES = {
    **dict.fromkeys(["guided", "cold", "hot"], "equal"),
    **dict.fromkeys(ABLATIONS, "treemix"),
}
"""A group that changes only a method's settings has the same controls as the group it varies."""


def whole(dataset: str) -> str:
    rows, config = WHOLE[dataset]
    return f"{rows} --config.augment.gamma={config.augment.gamma} --frozen-model={MINILM}"


def treemix_protocol(dataset: str) -> str:
    """The paper's schedule, for the two-layer BERT at ten times the rate."""
    config = WHOLE[dataset][1]
    settings = {
        "data.fraction": 1,
        "model.max_length": config.model.max_length,
        "train.batch_size": config.train.batch_size,
        "train.epochs": config.train.epochs,
        "train.warmup_steps": config.train.warmup_steps,
        "train.learning_rate": f"{10 * config.train.learning_rate:g}",
    }
    flags = " ".join(f"--config.{key}={value}" for key, value in settings.items())
    return f"{whole(dataset)} --methods=treemix --protocol=paper --model={SMALL_BERT} {flags}"


COMPARISONS = {
    **{
        f"few_{name}": f"{name} {rows} --shots=10 --model={BERT_BASE} "
        "--methods=treemix,smoothing,cbert,frozen+treemix"
        for name, rows in FEW_SHOT.items()
    },
    **{
        f"paper_{name}": f"{name} {rows} --protocol=paper --methods=duplicate"
        for name, rows in FEW_SHOT.items()
    },
    **{
        f"{group}_{name}": f"{name} {SMALL} {flags}"
        for group, flags in SMOOTHING.items()
        for name in FEW_SHOT
    },
    "every_sst2": f"sst2 --test-rows=600 --shots=10 --steps=50 --methods={EVERY} {LSTM}",
    "generative_sst2": f"sst2 --shots=10 --steps=50 --methods={GENERATIVE} --seeds=10 "
    f"--frozen-model={MINILM} --config.train.eval_every=5",
    **{
        f"{model}_{name}": f"{name} --model={model} {LSTM} {WORD_LEVEL} "
        f"--config.train.eval_every={every}"
        for model in ("cnn", "lstm")
        for name, every in {"sst2": 217, "trec": 154}.items()
    },
    **{f"full_{name}": f"{whole(name)} {flags}" for name, flags in FULL.items()},
    **{f"treemix_{name}": treemix_protocol(name) for name in WHOLE},
    **{
        f"{group}_{name}": f"{treemix_protocol(name)} --config.augment.{setting}"
        for group, setting in ABLATIONS.items()
        for name in ("sst2", "trec")
    },
}


def reuse_controls(source: Path, workdir: Path) -> None:
    """Copies the controls' finished runs. `compare` refuses any whose settings differ."""
    for arm in ("none", "duplicate", "label_smoothing", "frozen"):
        folder, own = source / "methods" / arm, workdir / "methods" / arm
        if folder.exists() and not own.exists():
            shutil.copytree(folder, own)
            if not (workdir / "run.json").exists():
                shutil.copy(source / "run.json", workdir)


def table(comparisons: dict[str, dict]) -> str:
    """Each method's dev and test accuracy, and its gain, which is bold if Holm's p < 0.05."""

    def cell(results: dict, name: str) -> list[str]:
        if (method := results["methods"].get(name)) is None:
            return ["failed" if name in results["failed"] else "not run", "", ""]
        gain = points(method["difference"]) if "difference" in method else ""
        sure = method.get("outcome") in ("better", "worse")
        scores = [f"{100 * method[key]:.1f}" for key in ("dev_accuracy", "accuracy")]
        return [*scores, f"**{gain}**" if sure else gain]

    names = dict.fromkeys(n for c in comparisons.values() for n in [*c["methods"], *c["failed"]])
    rows = [[f"`{n}`", *(x for c in comparisons.values() for x in cell(c, n))] for n in names]
    heads = ["method", *(head for name in comparisons for head in (f"{name} dev", "test", "gain"))]
    return tabulate(rows, heads, "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(COMPARISONS))
    parser.add_argument("--seeds", help="default: each comparison's own, or else 3")
    parser.add_argument("--workdir", type=Path, default=Path("runs/papers"))
    flags = parser.parse_args()
    if unknown := set(flags.names) - set(COMPARISONS):
        parser.error(f"unknown names: {', '.join(unknown)}")
    groups: dict[str, dict[str, dict]] = {}
    for name in flags.names or COMPARISONS:
        workdir, (group, dataset) = flags.workdir / name, name.split("_")
        if group in VARIES:
            reuse_controls(flags.workdir / f"{VARIES[group]}_{dataset}", workdir)
        command = ["compare", "--seeds=3", *map(os.path.expandvars, COMPARISONS[name].split())]
        command += [f"--seeds={flags.seeds}"] if flags.seeds else []
        command += AS_A_BENCHMARK.split()
        subprocess.run([sys.executable, LAUNCH, *command, "--workdir", workdir], check=True)
        results = json.loads((workdir / "results.json").read_text())
        groups.setdefault(group, {})[dataset] = results
    for group, comparisons in groups.items():
        plot = plots.intervals(*comparisons.values(), titles=tuple(comparisons))
        (flags.workdir / f"{group}.svg").write_text(plot, "utf-8")
        print(f"\n{group}\n\n{table(comparisons)}")


if __name__ == "__main__":
    main()
