"""Runs the comparisons of docs/results.md, and prints their tables. Run it again to resume.

python benchmarks/papers.py                  all of them
python benchmarks/papers.py cnn_sst2 ...     some
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from machine import LAUNCH
from relabel import SMALL_BERT
from tabulate import tabulate

from textgraft.configs.schema import MINILM, Config
from textgraft.configs.treemix import CONFIGS
from textgraft.trainers.comparison import plots
from textgraft.trainers.comparison.verdict import points

AS_A_BENCHMARK = (
    "--learner=finetune --metric=accuracy --score-repeats --config.data.duplicates=exact "
    f"--config.data.use_label_names=false --config.augment.raw=true --frozen-model={MINILM}"
)
UNGUIDED_CBERT = (
    "--config.augment.options.cbert.guidance=0 --config.augment.options.cbert.always_replace=false"
)
FEW_SHOT = (  # A two-layer BERT, which is its own masked LM. It needs ten times BERT-base's rate.
    f"--model={SMALL_BERT} --config.train.learning_rate=4e-4 --seeds=10 --shots=10 --steps=150 "
    "--config.train.eval_every=15"
)
FEW_SHOT_METHODS = {
    "equal": f"smoothing,eda,eda+smoothing,cbert,cbert+smoothing {UNGUIDED_CBERT}",
    "guided": "cbert",
}
SAME_CONTROLS = {"guided": "equal"}
GENERATIVE = "gpt2_context,bart_word,bart_span,back_translation,gpt3mix"
WORD_LEVEL = (
    f"--methods=synonym,contextual,contextual_label,cbert {UNGUIDED_CBERT} "
    "--config.generator.epochs=2 --config.generator.text=wikitext2 "
    "--config.generator.pretraining_epochs=1 --config.generator.hidden=128"
)


def treemix_protocol(dataset: str, config: Config) -> str:
    """The paper's schedule, which is `config`'s, for the two-layer BERT at ten times the rate."""
    settings = {
        "augment.gamma": config.augment.gamma,
        "data.fraction": 1,
        "model.max_length": config.model.max_length,
        "train.batch_size": config.train.batch_size,
        "train.epochs": config.train.epochs,
        "train.warmup_steps": config.train.warmup_steps,
        "train.learning_rate": f"{10 * config.train.learning_rate:g}",
    }
    flags = " ".join(f"--config.{key}={value}" for key, value in settings.items())
    return f"{dataset} --methods=treemix --protocol=paper --model={SMALL_BERT} {flags}"


COMPARISONS = {
    "treemix_trec": treemix_protocol("trec", CONFIGS["treemix_trec"]),
    **{
        f"{group}_{name}": f"{name} {FEW_SHOT} --methods={methods}"
        for group, methods in FEW_SHOT_METHODS.items()
        for name in ("sst2", "snips", "trec")
    },
    **{
        f"{model}_{name}": f"{name} --model={model} {WORD_LEVEL} --config.train.eval_every={every}"
        for model in ("cnn", "lstm")
        for name, every in {"sst2": 217, "trec": 154}.items()
    },
    "generative_sst2": f"sst2 --shots=10 --steps=50 --methods={GENERATIVE} --seeds=10 "
    "--config.train.eval_every=5",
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
        if group in SAME_CONTROLS:
            reuse_controls(flags.workdir / f"{SAME_CONTROLS[group]}_{dataset}", workdir)
        command = ["compare", "--seeds=3", *COMPARISONS[name].split()]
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
