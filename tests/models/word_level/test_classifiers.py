import jax
import numpy as np
import pytest
from flax import nnx

from textgraft.models import Layout
from textgraft.models.word_level.classifiers import WORD_CLASSIFIERS

IDS = np.random.default_rng(0).integers(0, 20, (4, 10))
LENGTHS = np.array([10, 2, 6, 4])


def plain_cnn(model, x):
    maxima = []
    for layer, width in zip(model.filters, (3, 4, 5), strict=True):
        padded = np.pad(x, [(0, width), (0, 0)])
        maxima.append(
            layer(np.stack([padded[i : i + width].ravel() for i in range(len(x))])).max(0)
        )
    return nnx.relu(model.hidden(nnx.relu(np.concatenate(maxima))))


def plain_lstm(model, x):
    cell = hidden = np.zeros(300)
    for word in x:
        write, keep, read, new = np.split(
            model.lstm.input(word) + hidden @ model.lstm.recurrent[...], 4
        )
        cell = nnx.sigmoid(keep) * cell + nnx.sigmoid(write) * np.tanh(new)
        hidden = nnx.sigmoid(read) * np.tanh(cell)
    return hidden


@pytest.mark.parametrize(("name", "plain"), [("cnn", plain_cnn), ("lstm", plain_lstm)])
def test_packed_rows_equal_each_row_alone_without_padding(name, plain):
    model = WORD_CLASSIFIERS[name](20, 3, 0.4, nnx.Rngs(0))
    run = jax.jit(lambda model, key: model(IDS, 0 * IDS, Layout.packed(LENGTHS, 16), key))
    table = np.asarray(model.word_table)
    expected = [
        model.output(plain(model, table[ids[:n]])) for ids, n in zip(IDS, LENGTHS, strict=True)
    ]
    np.testing.assert_allclose(run(model, None), expected, atol=1e-5)
    assert np.abs(run(model, jax.random.key(0)) - run(model, None)).max() > 1e-3
