"""Starts hosts on 127.0.0.1. As a script, it is one host of the job that test_hosts.py reads."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import toys
from hooks import as_on_an_accelerator

import textgraft
from textgraft import augment, configs, data, hosts, models
from textgraft.data.parsing import backends as parsing
from textgraft.trainers.loop.loader import Loader
from textgraft.trainers.loop.objectives import ClassificationLoss
from textgraft.trainers.loop.step import State, TrainStep
from textgraft.trainers.offline.edit import TextAugmenter
from textgraft.trainers.runtime.cluster import Cluster
from textgraft.trainers.runtime.devices import Devices
from textgraft.words import split_on_spaces

RUNS = {
    "treemix": {"augment.method": "treemix", "augment.options.max_ratio": 0.9},
    "fitted": {
        "model.name": "cnn",
        "augment.method": "cbert",
        "generator.steps": 2,
        "generator.batch_size": 8,
    },
}
LONGER = RUNS["treemix"] | {"train.steps": 20, "train.eval_every": 10}


@contextlib.contextmanager
def started(folder, command):
    """Two processes of two devices. Each has its own folder and cache, as if on its own disk."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"TEXTGRAFT_CACHE": "cache", "JAX_NUM_CPU_DEVICES": "2"}
    processes = []
    try:
        for host in range(2):
            (home := folder / f"host{host}").mkdir(exist_ok=True)
            with (folder / f"host{host}.log").open("w") as log:
                line = [sys.executable, *map(str, command(address, host))]
                processes.append(
                    subprocess.Popen(line, cwd=home, env=environment, stdout=log, stderr=log)
                )
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def steps(folder, devices):
    """For each method, this host's augmented ids and the losses of two steps without dropout."""
    corpus, found = toys.random_corpus(data.load_tokenizer(folder), rows=40), {}
    for name, method in {
        "treemix": toys.build(folder, "treemix"),
        "smoothing": augment.smoothing(toys.masked_lm(folder, dropout=0.0)),
        "cbert": toys.build(folder, "cbert"),
    }.items():
        loader = Loader(corpus, 8, 0, method.donor_tags and data.Donors(corpus, method).draw)
        sgd, model = optax.sgd(0.1), models.load_classifier(folder, 3, dropout=0.0)
        model = jax.tree.map(lambda weight: weight * 15 if weight.ndim > 1 else weight, model)
        train_step = TrainStep(ClassificationLoss(method, 0.5), sgd, devices, seed=0)
        state, found[name] = devices.replicate(State(model, sgd.init(model))), []
        for packed in train_step.prepare(loader, range(2)):
            state, metrics = train_step.update(state, packed)
            batch = jax.device_get(packed.rows.batch)
            columns = (batch.row, batch.synthetic, batch.ids, batch.labels)
            rows = zip(*(x.reshape(-1, *x.shape[3:]).tolist() for x in columns), strict=True)
            found[name].append({"loss": float(metrics.loss), "rows": list(map(list, rows))})
    return found


class PairParser:
    """Makes a phrase of every two words, and remembers what it was given."""

    version = "pairs"

    def __init__(self):
        self.texts = []

    def __call__(self, texts):
        self.texts += texts
        words = list(map(split_on_spaces, texts))
        return [
            data.Parse(offsets, [data.Span(i, i + 2) for i in range(0, len(offsets) - 1, 2)])
            for offsets in words
        ]


def config(model, reviews, settings):
    common = {
        "model.name": model,
        "model.dropout": 0,
        "generator.name": model,
        "data.name": reviews,
        "parser.path": "unused",
        "train.batch_size": 8,
        "train.steps": 4,
        "train.eval_every": 2,
        "train.learning_rate": 0.01,
    }
    return configs.load("baseline_sst2", common | settings)


def refusal(config, workdir):
    try:
        textgraft.train(config, workdir)
    except textgraft.UserError as error:
        return str(error)


def main(address, host, model, reviews):
    parser, copied, copy = PairParser(), [], TextAugmenter.__call__
    parsing._backend = lambda config: parser

    def recording(self, *arguments):
        for made in copy(self, *arguments):
            copied.append(int(arguments[3][made.row]))
            yield made

    with Cluster(coordinator=address, hosts=2, host_index=int(host)).joined():
        with hosts.together():
            found = {"steps": steps(model, Devices())}
        scan = configs.load(
            "treemix_scan_jump",
            {"copies": 1, "hidden": 4, "train.steps": 2, "train.batch_size": 8},
        )
        found["scan"] = textgraft.train(scan, "scan")
        TextAugmenter.__call__ = recording
        for name, settings in RUNS.items():
            found[name] = textgraft.train(config(model, reviews, settings), name)
        found |= {"parsed": parser.texts, "copied": copied}
        with as_on_an_accelerator():
            found["grouped"] = textgraft.train(config(model, reviews, LONGER), "grouped")
        found["again"] = textgraft.train(config(model, reviews, RUNS["fitted"]), "fitted")
        for name, settings in {
            "undivided": {"train.batch_size": 6},
            "undivided_generator": RUNS["fitted"] | {"generator.batch_size": 3},
            "different": {"seed": host},
        }.items():
            found[name] = refusal(config(model, reviews, settings), name)
        if host == "1":  # As if it had been host 0 before a restart.
            Path("moved").mkdir()
            Path("moved/run.json").write_text("{}")
        found["moved"] = refusal(config(model, reviews, {}), "moved")
        found["taken"] = refusal(config(model, reviews, {}), "treemix")
    Path(f"../host{host}.json").write_text(json.dumps(found, default=np.ndarray.tolist))


if __name__ == "__main__":
    main(*sys.argv[1:])
