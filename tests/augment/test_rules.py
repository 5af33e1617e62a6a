"""With several labels a row, every method follows the rule that it states, or is refused."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from transforms import augmented

from textgraft import UserError, augment
from textgraft.augment import registry
from textgraft.augment.rules import Labels

KEY = jax.random.key(0)
LOGITS = jnp.array([2.0, 0.0, 1.0])
REFUSED = {
    *("treemix", "randmix", "ssmix", "cbert", "bert_prepend", "bert_expand", "contextual_label"),
    *("gpt2_context", "bart_word", "bart_span", "gpt3mix"),
}
QUICK = {"label_smoothing", "randmix", "embedmix"}


@pytest.fixture(scope="module")
def corpus(toy_tokenizer):
    labels = np.random.default_rng(0).integers(2, size=(16, 3)).astype(np.float32)
    rows = toys.random_corpus(toy_tokenizer, rows=16)
    return dataclasses.replace(rows, labels=labels, multi_label=True)


@pytest.fixture(scope="module")
def batch(corpus):
    batch = corpus.batch(np.arange(16), donors=np.roll(np.arange(16), 1))
    saliency = np.ones(batch.ids.shape, np.float32)
    return batch.replace(saliency=saliency, donor=batch.donor.replace(saliency=saliency))


def teacher(ids, mask):
    return jnp.tile(LOGITS, (len(ids), 1))


def check(name, options=None):
    registry.check_task(registry.calls(name, options or {}), "multi_label")


def test_the_registry_refuses_exactly_these():
    for name, method in registry.METHODS.items():
        if name.startswith("mention_"):
            registry.check_task(registry.calls(name, {}), "multi_label", has_entities=True)
            continue
        registry.check_task(registry.calls(name, {}), "single_label")
        if name in REFUSED:
            with pytest.raises(UserError, match=f"{name} cannot work .* {method.labels.value}"):
                check(name)
        else:
            check(name)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow])
        for name, method in registry.METHODS.items()
        if not (method.on_text or method.relabels or name.startswith("mention_"))
    ],
)
def test_every_method_follows_its_rule_or_is_refused(toy_model, batch, name):
    (call,) = registry.calls(name, {})
    method = call.make(lambda need: toys.provided(toy_model, need)).augmentation
    if name in REFUSED:
        with pytest.raises(UserError, match=call.method.labels.value):
            augmented(method, batch)
        return
    made, own, lent = augmented(method, batch), batch.labels, batch.donor.labels
    share = made.mixed.share[:, None] if made.mixed else 0
    expected = {
        Labels.KEPT: own,
        Labels.UNION: np.maximum(own, lent),
        Labels.SMOOTHED: np.where(own, 0.95, 0.05),
        Labels.INTERPOLATED: (1 - share) * own + share * lent,
    }[call.method.labels]
    assert made.multi_label and made.changed.any() == (name != "none")
    np.testing.assert_allclose(
        made.labels, np.where(made.changed[:, None], expected, own), atol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("randmix+relabel", {"weight": 0.5}, "weight at 1"),
        ("concat+relabel+randmix", {}, "randmix cannot work"),
        ("cbert+relabel", {}, "cbert cannot work"),
        ("treemix+relabel", {"same_class": True}, "treemix's same_class cannot work"),
        ("mlm", {"guidance": 2.0}, "mlm's guidance cannot work"),
    ],
)
def test_a_teacher_must_follow_and_does_not_mend_everything(name, options, message):
    check("ssmix+aeda+relabel")
    with pytest.raises(UserError, match=message):
        check(name, options)


@pytest.mark.parametrize(
    "mixing",
    [
        augment.randmix,
        pytest.param(augment.treemix, marks=pytest.mark.slow),
        pytest.param(augment.ssmix, marks=pytest.mark.slow),
    ],
)
def test_a_teacher_gives_a_graft_a_sigmoid_for_each_label(batch, mixing):
    method = augment.chain(augment.with_originals(mixing()), augment.relabel(teacher))
    made = augmented(method, batch)
    assert made.changed.sum() > 5 and not made.awaits_teacher
    expected = np.where(made.changed[:, None], [0.8808, 0.5, 0.7311], np.tile(batch.labels, (2, 1)))
    np.testing.assert_allclose(made.labels, expected, atol=1e-4)


def test_no_chain_lets_a_share_by_length_through(batch):
    randmix, relabel = augment.randmix(), augment.relabel(teacher)
    for method in (
        augment.chain(randmix, augment.relabel(teacher, weight=0.9)),
        augment.chain(randmix, augment.maybe(relabel, 0.5)),
        augment.chain(randmix, augment.with_originals(relabel)),
        augment.chain(augment.duplicate(), relabel, randmix),
        augment.one_of(randmix, relabel),
    ):
        with pytest.raises(UserError, match="randmix cannot work with several labels"):
            augmented(method, batch)


def test_options_that_assume_one_class_are_refused_in_a_loop_too(batch):
    filler = augment.MaskFiller(lambda ids, mask, labels: jax.nn.one_hot(ids, 9), mask_id=4)
    for method in (augment.treemix(same_class=True), augment.cbert(filler, guidance=1)):
        with pytest.raises(UserError, match="assumes that each row has one class"):
            augmented(augment.chain(method, augment.relabel(teacher)), batch)


def test_saliency_is_that_of_the_binary_loss():
    batch = augment.Batch.from_ids([[1], [1]], [[1, 1], [0, 0]], pad_id=0, multi_label=True)
    model = augment.Layered(lambda ids: jax.nn.one_hot(ids, 2), [], lambda x, mask: x[:, 0])
    gradients = np.array([0.5, 0.731059]) - batch.labels  # The sigmoids, less the labels.
    found = jax.jit(augment.with_saliency)(model, batch).saliency[:, 0]
    np.testing.assert_allclose(found, np.linalg.norm(gradients, axis=1), atol=1e-5)
