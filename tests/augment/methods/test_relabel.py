import jax
import numpy as np
import pytest
import toys
from transforms import augmented

from textgraft import UserError, augment
from textgraft.models import Layout


@pytest.fixture(scope="module")
def teacher(toy_model):
    return toys.classifier(toy_model)


@pytest.fixture(scope="module")
def batch(toy_tokenizer):
    return toys.batch_with_donors(toys.random_corpus(toy_tokenizer), augment.randmix())


@pytest.mark.parametrize("transform", ["jit", "pmap", "mesh"])
@pytest.mark.slow
def test_changed_rows_get_the_teachers_labels_and_no_others_do(teacher, batch, transform):
    mixing = augment.randmix()
    taught = augment.chain(mixing, augment.relabel(teacher, temperature=2, weight=0.75))
    before = augmented(augment.with_originals(augment.chain(mixing, augment.chain())), batch)
    after = augmented(augment.with_originals(taught), batch, transform)
    assert 0 < after.changed.sum() < after.synthetic.sum()
    np.testing.assert_array_equal(after.ids, before.ids)

    logits = teacher(after.ids, after.segments, Layout.padded(after.mask))
    expected = 0.25 * before.labels + 0.75 * jax.nn.softmax(logits / 2)
    expected = np.where(after.changed[:, None], expected, before.labels)
    np.testing.assert_allclose(after.labels, expected, atol=1e-4)
    assert np.abs(after.labels - before.labels).max() > 0.1


def test_the_teacher_gets_no_gradient(teacher, batch):
    def first_class(teacher):
        changed = batch.replace(changed=np.ones(len(batch.ids), bool))
        return augment.relabel(teacher)(jax.random.key(0), changed).labels[:, 0].sum()

    assert not any(
        np.any(leaf) for leaf in jax.tree.leaves(jax.jit(jax.grad(first_class))(teacher))
    )


def test_mistakes_are_named(teacher, batch):
    with pytest.raises(UserError, match="not str"):
        augment.relabel("runs/teacher")
    for options in ({"temperature": 0}, {"weight": 1.5}):
        with pytest.raises(UserError, match="temperature above 0 and a weight from 0 to 1"):
            augment.relabel(teacher, **options)
    with pytest.raises(UserError, match="teacher has 3 classes, and the batch 2"):
        augmented(augment.relabel(teacher), batch.replace(labels=batch.labels[:, :2], donor=None))
