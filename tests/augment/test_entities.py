"""Every method keeps the entities right, or is refused."""

import random

import jax
import marked
import numpy as np
import pytest
import reference
import toys
from transforms import augmented

from textgraft import UserError, augment, data
from textgraft.augment import registry
from textgraft.augment.rules import WITHOUT_TAGS, Marks
from textgraft.words import split_words

QUICK = {"eda", "randmix"}
NAMES = [
    name
    for name, method in registry.METHODS.items()
    if method.entities in (Marks.KEPT, Marks.GRAFTED) and not method.on_text
]
VARIANTS = {"none", "label_smoothing", "bert_prepend", "bert_expand", "contextual_label", "cbert"}
"""These edit no word, or choose their words by the same code as mlm and contextual."""


@pytest.fixture(scope="module")
def corpus(toy_tokenizer):
    """It is so narrow that some rows are cut, and some copies are."""
    rng, parses = random.Random(0), []
    for (text,) in marked.examples().texts:
        words = split_words(text)
        spans = [data.Span(*span) for span in toys.random_tree(rng, 0, len(words))]
        parses.append(data.Parse(words, spans))
    return marked.corpus(toy_tokenizer, parses=parses, width=26)


def test_rows_come_back_as_they_were(corpus):
    rows = marked.examples()
    assert any(row.cut for row in corpus.rows)
    expected = [(text, own) for (text,), own in zip(rows.texts, rows.entities, strict=True)]
    assert data.render_entities(corpus, corpus.batch(np.arange(32))) == expected


def test_an_entity_that_took_a_whole_token_keeps_its_offsets(toy_tokenizer):
    entities = [(data.Entity(2, 4, "x"), data.Entity(4, 5, "y"))]
    corpus = data.encode(["a film"], None, toy_tokenizer, entities=entities)
    assert data.render_entities(corpus, corpus.batch([0])) == [("a film", entities[0])]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow])
        for name in NAMES
        if name not in VARIANTS and not name.startswith("eda_")
    ],
)
def test_every_method_keeps_mentions_and_their_marks(toy_model, corpus, name):
    options = {"treemix": {"max_ratio": 0.8}, "eda": {"rate": 0.5}}.get(name)
    method = toys.build(toy_model, name, options)
    for seed in range(4):
        result = augmented(method, toys.batch_with_donors(corpus, method, seed), seed=seed)
        assert (result.changed & result.entities.any(axis=1)).sum() > 3
        assert result.smoothed is None or not result.smoothed.share[result.entities > 0].any()
        if name != "ssmix":  # Its words are not whole.
            list(map(reference.units_of, reference.rows_of(result)))
        rendered = data.render_entities(corpus, result)
        for (text, entities), row in zip(rendered, reference.rows_of(result), strict=True):
            if registry.METHODS[name].need in (
                None,
                *map(registry.Need, ("tokenizer", "synonyms")),
            ):
                marked.assert_true_to(text, entities)
            if registry.METHODS[name].entities is Marks.KEPT and not row.shortened:
                (source,), own = corpus.texts[row.row], corpus.rows[row.row].entities
                assert [(text[a:b], t) for a, b, t in entities] == [
                    (source[a:b], t) for a, b, t in own
                ]


def test_the_registry_refuses_exactly_these():
    refused = {"embedmix", "tmix", "relabel", "gpt2_context", "bart_word", "bart_span"}
    refused |= {"back_translation", "gpt3mix", "paraphrase"}
    for name, method in registry.METHODS.items():
        calls = registry.calls(name, {})
        assert (name in refused) == (method.entities in WITHOUT_TAGS)
        if name in refused:
            with pytest.raises(UserError, match=f"{name} cannot work .* {method.entities.value}"):
                registry.check_task(calls, "single_label", has_entities=True)
        else:
            registry.check_task(calls, "single_label", has_entities=True)
        if name.startswith("mention_"):
            with pytest.raises(UserError, match="these rows mark none"):
                registry.check_task(calls, "single_label")


def test_mixup_refuses_entities_when_traced(corpus):
    with pytest.raises(UserError, match="no one tag"):
        jax.eval_shape(augment.embedmix(), jax.random.key(0), corpus.batch([0], donors=[1]))


def test_splice_widens_spans_and_cuts_between_mentions(corpus):
    rng, rows = np.random.default_rng(0), np.arange(128) % 32
    batch = corpus.batch(rows, donors=rng.permutation(rows))
    counts = np.stack([batch.word_counts, batch.donor.word_counts])
    spans = np.sort(rng.integers(counts + 1, size=(2, 128, 2)))[:, :, None]
    spliced = jax.vmap(lambda row, a, b: augment.splice(row, row.donor, a, b)[0])
    result = jax.device_get(jax.jit(spliced)(batch, *spans))
    assert result.shortened.any()
    for row, made, *both in zip(
        *map(reference.rows_of, (batch, result)), *spans[:, :, 0], strict=True
    ):
        units = map(reference.units_of, (row, row.donor))
        assert reference.units_of(made) == reference.splice_units(*units, *both, corpus.width)
    for text, entities in data.render_entities(corpus, result):
        marked.assert_true_to(text, entities)


def test_the_word_kernels_leave_mentions_alone():
    batch = augment.Batch.from_ids([[1, 2, 3, 4]], None, pad_id=0, entities=[[0, 1, 2, 0]], width=5)
    row, nines, every = jax.tree.map(lambda x: x[0], batch), np.full((5, 1), 9), np.ones(5, bool)

    @jax.jit
    def edits(row):
        return [
            augment.replace_words(row, every, 9)[0],
            augment.edit_words(row, dropped=every),
            augment.edit_words(row, instead=nines),
            augment.edit_words(row, source=np.array([1, 0, -1, -1, -1])),
            augment.edit_words(row, before=nines * np.array([[0], [0], [1], [1], [0]]) - 1),
            augment.edit_words(row, before=np.array([[7, 7, 7], *[[-1] * 3] * 4])),
        ]

    assert [(made.ids.tolist(), made.entities.tolist()) for made in edits(row)] == [
        ([9, 2, 3, 9, 0], [0, 1, 2, 0, 0]),
        ([2, 3, 0, 0, 0], [1, 2, 0, 0, 0]),
        ([9, 2, 3, 9, 0], [0, 1, 2, 0, 0]),
        ([1, 2, 3, 4, 0], [0, 1, 2, 0, 0]),
        ([1, 2, 3, 8, 4], [0, 1, 2, 0, 0]),
        ([7, 7, 7, 1, 0], [0, 0, 0, 0, 0]),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", marked.METHODS)
def test_pmap_gives_the_same_words_and_tags_as_jit(toy_tokenizer, name):
    corpus = marked.corpus(toy_tokenizer, width=32)
    method = marked.build(name, corpus)
    batch = toys.batch_with_donors(corpus, method)
    result = augmented(method, batch, "pmap")
    assert (result.changed & result.entities.any(axis=1)).sum() > 3
    reference.assert_same(augmented(method, batch), result)
