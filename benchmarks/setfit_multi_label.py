"""SetFit's side of multi_label.py: MODEL TRAIN.jsonl TEST.jsonl SEED PROBABILITIES.json.

The encoder is tuned once, on 20 pairs of each kind a row as in SetFit's paper, and each of SetFit's
strategies for several labels then gets a head on it. "multi-output" fits the same regressions as
"one-vs-rest". "frozen" is one-vs-rest before the tuning.
"""

import json
import sys
import tempfile
from pathlib import Path

import datasets
import setfit
from sklearn.preprocessing import MultiLabelBinarizer

name, train_file, test_file, seed, out = sys.argv[1:]
rows, test = (
    [*map(json.loads, Path(file).read_text().splitlines())] for file in (train_file, test_file)
)
texts, test_texts = ([row["text"] for row in split] for split in (rows, test))
labels = (binarizer := MultiLabelBinarizer()).fit_transform([row["labels"] for row in rows])
model = setfit.SetFitModel.from_pretrained(name, multi_target_strategy="one-vs-rest")
chain = setfit.SetFitModel.from_pretrained(name, multi_target_strategy="classifier-chain")

model.model_head.fit(model.encode(texts), labels)
found = {"frozen": model.predict_proba(test_texts).tolist()}
with tempfile.TemporaryDirectory() as folder:
    options = setfit.TrainingArguments(folder, seed=int(seed), num_iterations=20, report_to="none")
    train = datasets.Dataset.from_dict({"text": texts, "label": labels.tolist()})
    setfit.Trainer(model, options, train_dataset=train).train()
chain.model_head.fit(model.encode(texts), labels)
vectors = model.encode(test_texts)
found["one-vs-rest"] = model.model_head.predict_proba(vectors).tolist()
found["classifier-chain"] = chain.model_head.predict_proba(vectors).tolist()
Path(out).write_text(json.dumps({"classes": binarizer.classes_.tolist(), "probabilities": found}))
