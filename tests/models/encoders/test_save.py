"""A saved classifier in transformers."""

import jax
import numpy as np
import pytest

from textgraft import data, models
from textgraft.models.encoders.load import Pretrained
from textgraft.models.encoders.save import save_classifier

TEXTS = ["The film's second half drags.", "A literal [MASK] or <mask> in Zürich"]


@pytest.mark.peers
@pytest.mark.parametrize(
    "name",
    [
        "google/bert_uncased_L-2_H-128_A-2",
        "sentence-transformers/all-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
        "sentence-transformers/all-mpnet-base-v2",
    ],
)
def test_transformers_loads_it_whole_with_our_logits_and_labels(hub_model, tmp_path, name):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    model = models.load_classifier(hub_model(name), 3)
    save_classifier(tmp_path, model, Pretrained(name), ["no", "maybe", "yes"], 64)
    batch = data.encode(TEXTS, [0, 2], data.load_tokenizer(name)).batch([0, 1])
    ours = jax.jit(type(model).__call__)(
        model, batch.ids, batch.segments, models.Layout.padded(batch.mask)
    )

    theirs, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path, output_loading_info=True
    )
    assert not any(report.values())
    assert theirs.config.id2label == {0: "no", 1: "maybe", 2: "yes"}
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    with torch.no_grad():
        logits = theirs(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits
    np.testing.assert_allclose(ours, logits, atol=1e-4)
