"""Whether C-BERT, fitted as in `cbert_sst2`, heeds the label. That run's model is reused.

Arguments such as `epochs=10` change the settings of the generator.

The judge is a DistilBERT that others fine-tuned on SST-2's training set. The rows are dev rows,
which neither it nor C-BERT was trained on.
"""

import sys

import jax
import numpy as np

import textgraft
from textgraft import augment, configs, data, models
from textgraft.augment.methods.contextual import strengthened
from textgraft.configs.schema import BERT_BASE
from textgraft.trainers.loop.evaluation import Evaluator
from textgraft.trainers.offline.edit import TextAugmenter
from textgraft.trainers.runtime.devices import Devices
from textgraft.trainers.runtime.memory import tune_process

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
COPIES = 4
STRENGTHS = (1, 8)


def likeliest(lm: models.ConditionalLM, text: str, strength: float) -> list[str]:
    """Under each label, the words that the model expects at the place of the word "mask"."""
    batch = data.encode([text] * 2, [0, 1], lm.tokenizer).batch([0, 1])
    hidden = batch.ids == lm.tokenizer.backend.token_to_id("mask")
    ids, layout = (
        np.where(hidden, lm.tokenizer.mask_id, batch.ids),
        models.Layout.padded(batch.mask),
    )
    labels = strengthened(batch.labels, strength)
    states = jax.jit(type(lm).states)(lm, ids, batch.segments, labels, layout)
    best = np.argsort(-lm.head(states[hidden]))[:, :8]
    return [", ".join(lm.tokenizer.written[index] for index in row) for row in best]


def main() -> None:
    tune_process()
    settings = dict(f"generator.{argument}".split("=", 1) for argument in sys.argv[1:])
    config = configs.load("cbert_sst2", settings)
    splits = data.load_splits(config.data, config.seed)
    train, dev = splits.train, splits.dev
    cbert = textgraft.fit(
        "cbert", train.texts, train.labels, classes=train.classes, config=config.generator
    )
    for strength in STRENGTHS:
        fills = likeliest(cbert, "the actors are mask .", strength)
        for name, words in zip(train.classes, fills, strict=True):
            print(f"the actors are [MASK] . ({name}, strength {strength}): {words}", flush=True)

    judge, evaluator = models.load_classifier(JUDGE), Evaluator(Devices())
    corpus = data.encode(dev.texts, dev.labels, cbert.tokenizer)

    def agreement(texts: list[tuple[str, ...]]) -> np.ndarray:
        """For each dev row, the share of its texts that get its label."""
        labels = np.repeat(dev.labels, len(texts) // len(dev))
        logits = evaluator.logits(judge, data.encode(texts, labels, data.load_tokenizer(JUDGE)))
        return (logits.argmax(axis=1) == labels).reshape(len(dev), -1).mean(axis=1)

    print(f"originals: {agreement(dev.texts).mean():.1%} of {len(dev)} agree", flush=True)
    methods = {
        "mlm": augment.cbert(models.load_masked_lm(config.generator.name or BERT_BASE)),
        **{f"cbert, strength {s}": augment.cbert(cbert, label_strength=s) for s in STRENGTHS},
    }
    agreed, jobs = {}, np.divmod(np.arange(len(dev) * COPIES), COPIES)
    for name, method in methods.items():
        copies = sorted(TextAugmenter(method, seed=0)(corpus, *jobs), key=lambda copy: copy.row)
        agreed[name] = agreement([copy.texts for copy in copies])
        changed = np.mean([copy.texts != dev.texts[copy.row] for copy in copies])
        gains = agreed[name] - agreed["mlm"]
        print(
            f"{name}: {agreed[name].mean():.1%} agree, {gains.mean():+.1%} ± "
            f"{1.96 * gains.std() / len(gains) ** 0.5:.1%} beside mlm; {changed:.1%} were changed",
            flush=True,
        )


if __name__ == "__main__":
    main()
