"""Offline copies of rows with entities."""

import dataclasses
import random

import marked
import numpy as np
import pytest

import textgraft
from textgraft import UserError, data
from textgraft.augment import registry
from textgraft.configs.schema import AugmentConfig, Config, GeneratorConfig, ModelConfig
from textgraft.trainers.generators.digests import describe_data, rows_digest
from textgraft.trainers.generators.providers import Providers
from textgraft.trainers.offline.pipeline import Pipeline
from textgraft.words import split_words

ROWS = marked.examples()


def pipeline(method, rows=ROWS, model=None, judge=None, **options):
    config = Config(augment=AugmentConfig(method=method, options=options))
    config = dataclasses.replace(config, model=ModelConfig(name=model)) if model else config
    return Pipeline(Providers(config, rows, 0), registry.calls(method, options), judge=judge)


def mentions(text, entities):
    return [(text[start:end], name) for start, end, name in entities]


def test_typos_fall_outside_mentions_and_cached_rounds_keep_them():
    first, again = (pipeline("typo", rate=1).copies_of_each_row(["marked"]) for _ in range(2))
    assert [copy.entities for copy in first] == [copy.entities for copy in again]
    assert sum(copy.entities != ROWS.entities[copy.row] for copy in first) > 3
    for copy in first:
        source = mentions(*ROWS.texts[copy.row], ROWS.entities[copy.row])
        assert mentions(*copy.texts, copy.entities) == source


@pytest.mark.slow
def test_a_later_stage_draws_from_the_rows_and_a_file(tmp_path):
    (path := tmp_path / "values.csv").write_text("song,Why  Y\n")
    made = pipeline("typo+mention_replace", values=str(path), **{"typo.rate": 0})
    copies = made.copies_of_each_row(["values 0", "values 1"])
    for copy in copies:
        known = marked.MENTIONS | {"song": [*marked.MENTIONS["song"], "Why  Y"]}
        marked.assert_true_to(*copy.texts, copy.entities, known)
    assert any("Why  Y" in copy.texts[0] for copy in copies)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mention_replace+mention_fill", "mention_blend"])
def test_mention_methods_chain_on_the_classifiers_own_table(toy_model, method):
    made = pipeline(method, model=toy_model)
    copies = list(made(np.arange(32), np.zeros(32, int)))
    assert sum(not copy.problem for copy in copies) > 10
    for copy in copies:
        assert [own.type for own in copy.entities] == [own.type for own in ROWS.entities[copy.row]]


@pytest.mark.slow
def test_awkward_texts_keep_their_mentions(awkward):
    rng, texts = random.Random(0), [text for text in awkward if 0 < len(text.strip()) < 80]
    entities = []
    for text in texts:
        words = split_words(text)
        first = rng.randrange(len(words))
        last = min(first + rng.randrange(3), len(words) - 1)
        entities.append((data.Entity(words[first][0], words[last][1], rng.choice(marked.TYPES)),))
    plain = data.Examples.of([(text,) for text in texts], np.ones((len(texts), 1)), ["a"])
    schema = dataclasses.replace(plain.schema, entity_types=marked.TYPES)
    rows = dataclasses.replace(plain, schema=schema, entities=entities)
    known = {found for own in map(mentions, texts, entities) for found in own}
    for copy in pipeline("concat+mention_replace+eda_swap+typo", rows).copies_of_each_row(["odd"]):
        found = mentions(*copy.texts, copy.entities)
        assert len(found) == 2 and set(found) <= known


@pytest.mark.slow
def test_cbert_is_fitted_on_the_types(toy_model):
    config = GeneratorConfig(name=toy_model, steps=3, batch_size=8)
    lm = textgraft.fit("mention_cbert", ROWS.texts, None, entities=ROWS.entities, config=config)
    assert lm.entity_types == marked.TYPES
    assert np.abs(lm.label_vectors[...]).max(axis=1).min() > 0


def test_what_cannot_keep_tags_is_refused():
    with pytest.raises(UserError, match="The judge cannot work on rows with entities"):
        pipeline("typo", judge=object())
    with pytest.raises(UserError, match="these rows mark none"):
        pipeline("mention_replace", dataclasses.replace(ROWS, entities=None))


def test_digests_cover_entities():
    other = dataclasses.replace(ROWS, entities=[()] * len(ROWS))
    assert rows_digest(other) != rows_digest(ROWS)
    assert describe_data({"train": other}) != describe_data({"train": ROWS})


@pytest.mark.slow
def test_aedas_marks_are_tokens_of_their_own_in_rows_that_came_as_tokens():
    text, entities = "is the bar ( open ) in New York ?", (data.Entity(23, 31, "city"),)
    plain = data.Examples.of([(text,)], np.ones((1, 1)), ["a"])
    schema = dataclasses.replace(plain.schema, entity_types=("city",), tokenised=True)
    rows = dataclasses.replace(plain, schema=schema, entities=[entities])
    for copy in pipeline("aeda", rows, rate=1)(np.zeros(16, int), np.arange(16)):
        *tokens, last = copy.texts[0].split(" ")
        words = [token for token in tokens if token not in [*".,!?;:"]]
        assert [*words, last] == text.split() and len(tokens) > len(words)
        assert mentions(*copy.texts, copy.entities) == [("New York", "city")]
