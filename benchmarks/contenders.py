"""The two sides of train_step.py. Both clip, use AdamW, and have the same allocator settings."""

from typing import Any, NamedTuple

import jax
import numpy as np

from textgraft import augment, configs, data, models
from textgraft.data.parsing import parse_examples
from textgraft.trainers.loop.evaluation import Evaluator
from textgraft.trainers.loop.loader import Loader
from textgraft.trainers.loop.objectives import ClassificationLoss
from textgraft.trainers.loop.optimiser import adamw
from textgraft.trainers.loop.step import State, TrainStep
from textgraft.trainers.runtime.devices import Devices
from textgraft.trainers.runtime.memory import keep_freed_memory, tune_process

_GROUPED_BATCHES = 50  # transformers' group_by_length sorts so many at a time.


class Rows(NamedTuple):
    """A batch, padded to its longest row, with each row's weight in the loss."""

    ids: np.ndarray
    mask: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, batch: augment.Batch, weights: np.ndarray | None = None) -> "Rows":
        weights = np.full(len(batch.ids), 1 / len(batch.ids)) if weights is None else weights
        ids, mask, labels = (x[weights != 0] for x in (batch.ids, batch.mask, batch.labels))
        longest = mask.sum(axis=1).max()
        return cls(ids[:, :longest], mask[:, :longest], labels, weights[weights != 0])


class Textgraft:
    """Compiles for the first `count` batches of treemix_sst2, with `method` in its place."""

    def __init__(self, name: str, method: str, count: int) -> None:
        tune_process()
        keep_freed_memory()
        config, tokenizer = configs.load("treemix_sst2"), data.load_tokenizer(name)
        splits = data.load_splits(config.data, config.seed)
        augmentation = {
            "none": augment.chain,
            "treemix": lambda: augment.with_originals(augment.treemix()),
            "smoothing": lambda: augment.smoothing(models.load_masked_lm(name)),
        }[method]()
        rows = splits.train
        parses = parse_examples(rows, config.parser) if augmentation.needs_spans else None
        corpus = data.encode(rows.texts, rows.labels, tokenizer, parses=parses, max_length=128)
        corpus = corpus if augmentation.lengthens else corpus.narrowed()
        donors = data.Donors(corpus, augmentation).draw if augmentation.donor_tags else None
        self.loader, self.count = (
            Loader(corpus, config.train.batch_size, config.seed, donors),
            count,
        )
        self.dev = data.encode(splits.dev.texts, splits.dev.labels, tokenizer, max_length=128)

        devices, optimiser = Devices(), adamw(config.train, steps=1000)
        model = models.load_classifier(name, 2, dtype=config.model.precision)
        self.train_step = TrainStep(
            ClassificationLoss(augmentation, 0.5), optimiser, devices, seed=0
        )
        self.state = devices.replicate(State(model, optimiser.init(model)))
        self.evaluator = Evaluator(devices)
        batches = self.train_step.prepare(self.loader, range(count))
        for step in {packed.layout.row.shape: packed.step for packed in batches}.values():
            self.step(step)

    def step(self, number: int) -> int:
        """Returns the operations that the layers' dense products need for its real tokens."""
        (packed,) = self.train_step.prepare(self.loader, [number])
        self.state, _ = jax.block_until_ready(self.train_step.update(self.state, packed))
        arch = self.state.model.encoder.arch
        layer = 4 * arch.hidden**2 + 2 * arch.hidden * arch.inner
        return 6 * packed.counts["tokens"] * ((arch.depth - 1) * layer + 2 * arch.hidden**2)

    def evaluate(self) -> None:
        self.evaluator.logits(self.state.model, self.dev)

    def batches(self) -> list[Rows]:
        """The rows that our steps train on."""
        batches = self.train_step.prepare(self.loader, range(self.count))
        found = [
            (packed.rows.batch.replace(smoothed=None), packed.rows.targets) for packed in batches
        ]
        flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[3:]), jax.device_get(found))
        return [Rows.of(*pair) for pair in flat]

    def grouped(self) -> list[Rows]:
        """As many batches of rows of like length, evenly spread from short to long."""
        corpus, size = self.loader.corpus, self.loader.size
        rows = np.concatenate([self.loader(step).row for step in range(_GROUPED_BATCHES)])
        groups = rows[np.argsort(corpus.lengths[rows])].reshape(-1, size)
        chosen = (np.arange(self.count) + 0.5) / self.count * len(groups)
        return [Rows.of(corpus.batch(groups[int(place)])) for place in chosen]

    def sorted_dev(self) -> list[Rows]:
        order, size = np.argsort(self.dev.lengths), self.loader.size
        return [Rows.of(self.dev.batch(order[i : i + size])) for i in range(0, len(order), size)]


class PyTorch:
    """transformers' model with fused AdamW. `setting` is like "fp32" or "bf16+compile"."""

    def __init__(self, name: str, setting: str, smoothed: bool = False) -> None:
        import torch
        import transformers

        keep_freed_memory()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(name).train()
        self.lm = smoothed and transformers.AutoModelForMaskedLM.from_pretrained(name).train()
        self.optimiser = torch.optim.AdamW(self.model.parameters(), lr=1e-6, fused=True)
        self.autocast = setting.startswith("bf16")
        if setting.endswith("compile"):
            self._logits = torch.compile(self._logits, dynamic=True)

    def _logits(self, ids: Any, mask: Any) -> Any:
        import torch

        if not self.lm:
            return self.model(ids, attention_mask=mask).logits
        with torch.no_grad():
            guesses = self.lm(ids, attention_mask=mask).logits.softmax(-1)
        table = self.model.get_input_embeddings()
        words = 0.1 * table(ids) + 0.9 * (guesses @ table.weight)
        return self.model(inputs_embeds=words, attention_mask=mask).logits

    def step(self, rows: Rows) -> None:
        import torch

        ids, mask, labels, weights = map(torch.tensor, rows)
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocast):
            logits = self._logits(ids.long(), mask.long())
        losses = torch.nn.functional.cross_entropy(logits.float(), labels, reduction="none")
        (weights.float() @ losses).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def evaluate(self, batches: list[Rows]) -> None:
        import torch

        self.model.eval()
        with torch.inference_mode():
            for rows in batches:
                self._logits(torch.tensor(rows.ids).long(), torch.tensor(rows.mask).long())
