"""transformers' side of entities.py: MODEL TRAIN.conll TEST.conll SEED TAGS.json RATE UPDATES.

This is the usual recipe: `Trainer` tunes all weights on the tag of each word's first piece, in
batches of 8, and each word gets its likeliest tag.
"""

import json
import sys
import tempfile
from pathlib import Path

import transformers
from conll_rows import Row, read_rows

name, train_file, test_file, seed, out, rate, updates = sys.argv[1:]
rows, test = read_rows(train_file), read_rows(test_file)
names = sorted({tag for row in rows for tag in row.tags})
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
IGNORED = -100


def encoded(row: Row) -> dict[str, list[int]]:
    pieces = tokenizer(row.tokens, is_split_into_words=True)
    words = pieces.word_ids()
    labels = [
        IGNORED if word in (None, before) else names.index(row.tags[word])
        for before, word in zip([None, *words], words, strict=False)
    ]
    return {**pieces, "labels": labels}


def predicted(row: Row) -> list[str]:
    """A token of which the tokenizer reads nothing is outside."""
    pieces = tokenizer(row.tokens, is_split_into_words=True, return_tensors="pt")
    best = model(**pieces).logits[0].argmax(dim=1)
    spans = map(pieces.word_to_tokens, range(len(row.tokens)))
    return [names[best[span.start]] if span else "O" for span in spans]


transformers.set_seed(int(seed))
model = transformers.AutoModelForTokenClassification.from_pretrained(name, num_labels=len(names))
with tempfile.TemporaryDirectory() as folder:
    options = transformers.TrainingArguments(
        folder,
        learning_rate=float(rate),
        max_steps=int(updates),
        seed=int(seed),
        save_strategy="no",
    )
    collator = transformers.DataCollatorForTokenClassification(tokenizer)
    transformers.Trainer(model, options, collator, list(map(encoded, rows))).train()
model.eval().requires_grad_(False)
Path(out).write_text(json.dumps(list(map(predicted, test))))
