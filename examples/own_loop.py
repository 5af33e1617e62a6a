"""TreeMix and then Text Smoothing in your own optax loop, without textgraft's trainer."""

import jax
import numpy as np
import optax

from textgraft import augment, data, models

NAME = "google/bert_uncased_L-2_H-128_A-2"
train = data.load_splits(data.DataConfig(name="demo"), seed=0).train
texts, lm = [text for (text,) in train.texts[:16]], models.load_masked_lm(NAME)
parses = data.parse_texts(texts)
corpus = data.encode(texts, train.labels[:16], lm.tokenizer, parses=parses, max_length=32)

treemix = augment.with_originals(augment.treemix(max_ratio=0.3))
both = augment.chain(treemix, augment.smoothing(lm, one_hot=0.5))
donors = data.Donors(corpus, both)
model = models.load_classifier(NAME, classes=2)
optimiser = optax.adamw(1e-3)


@jax.jit
def step(model, moments, augmentation, key, batch):
    augment_key, dropout_key = jax.random.split(key)
    batch = augmentation(augment_key, batch)
    layout = models.Layout.padded(batch.mask)

    def loss(model):
        words = augmentation.word_vectors(batch, model.word_table, layout)
        logits = model(batch.ids, batch.segments, layout, dropout_key, words)
        losses = optax.softmax_cross_entropy(logits, batch.labels)
        return augment.loss_weights(batch, gamma=0.5) @ losses

    value, gradients = jax.value_and_grad(loss)(model)
    updates, moments = optimiser.update(gradients, moments, model)
    return optax.apply_updates(model, updates), moments, value, batch


moments, rng = optimiser.init(model), np.random.default_rng(0)
for number in range(24):
    rows = rng.choice(len(corpus), 8, replace=False)
    batch = corpus.batch(rows, donors=donors.draw(rows, copy=number), copy=number)
    model, moments, value, batch = step(model, moments, both, jax.random.key(number), batch)
    if number % 2 == 0:
        print(f"loss {value:.3f}  {data.render(corpus, batch)[-1]}  {batch.labels[-1]}")
