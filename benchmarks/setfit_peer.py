"""SetFit's side of few_rows.py: MODEL TRAIN.jsonl TEST.jsonl MOST_STEPS SEED RESULTS.json."""

import json
import sys
import tempfile
from pathlib import Path

import datasets
import setfit

name, train_file, test_file, most_steps, seed, out = sys.argv[1:]
rows, test = (
    [*map(json.loads, Path(file).read_text().splitlines())] for file in (train_file, test_file)
)
classes = sorted({row["label"] for row in rows})
train = datasets.Dataset.from_list([row | {"label": classes.index(row["label"])} for row in rows])
model = setfit.SetFitModel.from_pretrained(name)
with tempfile.TemporaryDirectory() as folder:
    options = setfit.TrainingArguments(
        folder, seed=int(seed), max_steps=int(most_steps), report_to="none"
    )
    setfit.Trainer(model, options, train_dataset=train).train()
guesses = model.predict([row["text"] for row in test])
right = [classes[int(guess)] == row["label"] for guess, row in zip(guesses, test, strict=True)]
Path(out).write_text(json.dumps({"test": {"accuracy": sum(right) / len(right)}}))
