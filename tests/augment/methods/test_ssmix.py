import jax
import numpy as np
import optax
import pytest
import reference
import toys
from transforms import augmented

from textgraft import UserError, augment
from textgraft.models import Layout


def test_saliency_is_the_norm_of_each_rows_own_gradient(toy_model, toy_tokenizer):
    corpus, model = toys.random_corpus(toy_tokenizer, texts=2, rows=12), toys.classifier(toy_model)
    batch = corpus.batch(np.arange(12), donors=np.arange(12)[::-1])
    layout = Layout.padded(batch.mask)

    def loss(x):
        logits = model.head(model.layers(x, layout), layout)
        return optax.softmax_cross_entropy(logits, batch.labels).sum()

    gradient = jax.jit(lambda: jax.grad(loss)(model.embed(batch.ids, batch.segments, layout)))()
    expected = np.linalg.norm(gradient, axis=-1) * batch.mask
    result = jax.jit(augment.with_saliency)(model, batch)
    assert expected[batch.mask].min() > 0
    np.testing.assert_allclose(result.saliency, expected, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(result.donor.saliency, expected[::-1], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(("texts", "percent"), [(1, 10), (2, 40), (1, 0)])
def test_the_least_salient_window_gives_way_to_the_donors_most_salient(
    toy_tokenizer, texts, percent
):
    method = augment.ssmix(rate=percent / 100)
    batch = toys.batch_with_donors(toys.random_corpus(toy_tokenizer, texts=texts), method)
    results = reference.rows_of(augmented(method, batch))
    assert (
        sum(row.changed for row in results) > 20 if percent else not any(r.changed for r in results)
    )
    for row, result in zip(reference.rows_of(batch), results, strict=True):
        ids, replaced, total = row.ids.copy(), 0, 0
        for text in range(texts * (row.donor.row != row.row and percent > 0)):
            own, theirs = (
                np.flatnonzero((r.roles > 1) & (r.segments == text)) for r in (row, row.donor)
            )
            size = min(max(1, len(own) * percent // 100), len(theirs))
            windows = [np.lib.stride_tricks.sliding_window_view(x, size) for x in (own, theirs)]
            out = min(windows[0], key=lambda window: row.saliency[window].sum())
            into = max(windows[1], key=lambda window: row.donor.saliency[window].sum())
            ids[out], replaced, total = row.donor.ids[into], replaced + size, total + len(own)
        assert result.ids.tolist() == ids.tolist()
        share = replaced / max(total, 1)
        expected = (1 - share) * row.labels + share * row.donor.labels
        np.testing.assert_allclose(result.labels, expected, atol=1e-6)


def test_a_batch_without_saliency_is_refused(toy_tokenizer):
    batch = toys.random_corpus(toy_tokenizer).batch([0], donors=[1])
    with pytest.raises(UserError, match="with_saliency"):
        augment.ssmix()(jax.random.key(0), batch)
