"""spaCy's side of entities.py: PIPELINE TRAIN.conll TEST.conll SEED TAGS.json.

It trains the recogniser of `spacy init config --pipeline ner`, and gives it the word vectors of
PIPELINE, which are worth much with few rows. There are no dev rows, so the updates are counted.
"""

import json
import sys
import tempfile
from pathlib import Path

import spacy
from conll_rows import read_rows
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.tokens import Doc, DocBin

vectors, train_file, test_file, seed, out = sys.argv[1:]
vocabulary, rows = spacy.blank("en").vocab, read_rows(train_file)
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    docs = [Doc(vocabulary, row.tokens, ents=row.tags) for row in rows]
    DocBin(docs=docs).to_disk(folder / "train.spacy")
    DocBin(docs=docs[:5]).to_disk(folder / "dev.spacy")
    init_config(lang="en", pipeline=["ner"], optimize="efficiency").to_disk(folder / "config.cfg")
    settings = {
        "paths.train": str(folder / "train.spacy"),
        "paths.dev": str(folder / "dev.spacy"),
        "paths.vectors": vectors,
        "components.tok2vec.model.embed.include_static_vectors": True,
        "system.seed": int(seed),
        "training.max_steps": 600,
        "training.eval_frequency": 600,
    }
    train(folder / "config.cfg", folder, overrides=settings)
    model = spacy.load(folder / "model-last")
found = model.pipe(Doc(model.vocab, row.tokens) for row in read_rows(test_file))
tags = [[f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else "O" for t in doc] for doc in found]
Path(out).write_text(json.dumps(tags))
