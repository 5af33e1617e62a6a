"""mention_replace and mention_fill."""

import collections

import jax
import marked
import numpy as np
import pytest
import reference
import toys
from transforms import augmented

from textgraft import UserError, augment, data
from textgraft.augment.methods.mentions import Blend, mention_blend
from textgraft.augment.options import Schedule, at_step
from textgraft.data.mentions import read_values
from textgraft.models.encoders.conditional import TypeConditionalLM

KEY, ROWS = jax.random.key(0), np.arange(32)
VALUES = {"city": [" Wà  w!w "]}


@pytest.fixture(scope="module")
def corpus(toy_tokenizer):
    return marked.corpus(toy_tokenizer, width=64)


@pytest.fixture(scope="module")
def table(toy_tokenizer):
    return np.random.default_rng(0).normal(size=(len(toy_tokenizer), 8))


def frame(text, entities):
    for start, end, name in reversed(entities):
        text = f"{text[:start]}<{name}>{text[end:]}"
    return text


def test_a_pool_swaps_mentions_for_others_as_they_were_written(corpus):
    pool, drawn = data.mention_pool(corpus, VALUES), collections.Counter()
    known = marked.MENTIONS | {"city": [*marked.MENTIONS["city"], "Wà  w!w"]}
    for seed in range(4):
        method = augment.mention_replace(pool, rate=[1, 0] if seed else [1, 1])
        result = augmented(method, corpus.batch(ROWS), seed=seed)
        for row, (text, entities) in enumerate(data.render_entities(corpus, result, pool)):
            (source,), own = corpus.texts[row], corpus.rows[row].entities
            marked.assert_true_to(text, entities, known)
            assert frame(text, entities) == frame(source, own)
            for (a, b, name), (c, d, _) in zip(entities, own, strict=True):
                assert (text[a:b] != source[c:d]) == (name == "city" or not seed)
                drawn[text[a:b]] += 1
    assert min(drawn[mention] for mention in known["city"]) > 5
    with pytest.raises(UserError, match="give that pool too"):
        data.render(corpus, result)


@pytest.mark.slow
def test_a_donor_lends_its_mentions_and_a_cut_falls_between_them(toy_tokenizer):
    corpus, method = marked.corpus(toy_tokenizer, width=18), augment.mention_replace(rate=1)
    batch = toys.batch_with_donors(corpus, method)
    result = augmented(method, batch)
    assert result.shortened.any() and result.changed.sum() > 8
    for row, made in zip(*map(reference.rows_of, (batch, result)), strict=True):
        own, lent, units = map(reference.units_of, (row, row.donor, made))
        assert made.shortened == (len(units) < len(own))
        for old, new in zip(own, units, strict=False):
            assert new == old or (new in lent and new[0] == old[0] > 0)
    for text, entities in data.render_entities(corpus, result):
        marked.assert_true_to(text, entities)


def test_protected_mentions_stay(toy_tokenizer, table):
    given = {"entities": [[(0, 3, "x"), (4, 5, "x")]], "protect": ["b"], "width": 8}
    corpus = data.encode(["a b c"], None, toy_tokenizer, **given)
    pool = data.mention_pool(corpus, {"x": ["d"]})
    both = augment.chain(
        augment.mention_replace(pool, rate=1),
        augment.mention_fill(data.word_neighbours(corpus, table, pool), rate=1),
    )
    ((text, entities),) = data.render_entities(corpus, augmented(both, corpus.batch([0])), pool)
    first = text[: entities[0].end].split()
    assert len(entities) == 2 and first[0] != "a" and first[1] == "b"


def test_neighbours_are_the_nearest_whole_words(corpus, table):
    tokenizer, found = corpus.tokenizer, data.word_neighbours(corpus, table)
    words = [i for i, piece in enumerate(tokenizer.written) if piece.isalnum()]
    unit = table / np.linalg.norm(table, axis=1, keepdims=True)
    assert [tokenizer.written[i] for i in np.unique(found.ids)[1:]] == ["w", "y"]
    for own, nearest in zip(found.ids[1:3], found.nearest[1:3], strict=True):
        assert nearest.tolist() == sorted(set(words) - {own}, key=lambda i: -unit[i] @ unit[own])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["neighbours", "mlm", "cbert"])
def test_new_words_keep_the_tags(toy_model, corpus, table, source):
    given = (
        data.word_neighbours(corpus, table) if source == "neighbours" else toys.masked_lm(toy_model)
    )
    given = TypeConditionalLM(given, marked.TYPES) if source == "cbert" else given
    batch, method = corpus.batch(ROWS), augment.mention_fill(given, rate=np.array([0.0, 1.0]), k=3)
    result = augmented(method, batch, "mesh" if source == "neighbours" else "jit")
    assert result.changed.tolist() == (batch.entities > 2).any(axis=1).tolist()
    for row, made in zip(*map(reference.rows_of, (batch, result)), strict=True):
        for (tag, old), (new_tag, new) in zip(*map(reference.units_of, (row, made)), strict=True):
            assert (tag, len(old)) == (new_tag, len(new)) and (old == new) == (tag != 3)
            for before, after in zip(old, new, strict=True):
                assert before == after or corpus.tokenizer.written[after.ids[0]].isalnum()
                if source == "neighbours" and before != after:
                    assert after.ids[0] in given.nearest[given.ids == before.ids[0]][0, :3]
    for row, made in enumerate(data.render_entities(corpus, result)):
        assert frame(*made) == frame(corpus.texts[row][0], corpus.rows[row].entities)


def test_a_blend_brings_new_words_only_to_the_types_that_have_a_rate(corpus, table):
    pool = data.mention_pool(corpus)
    blend = Blend(pool, data.word_neighbours(corpus, table, pool), np.array([0.0, 1.0]))
    method = at_step(mention_blend(blend, fill=Schedule(np.array([0.0, 1.0]), 2)), 1)
    batch = jax.jit(method)(jax.random.key(0), corpus.batch(range(32)))
    found = collections.defaultdict(set)
    for text, entities in data.render_entities(corpus, batch, pool):
        for start, end, name in entities:
            found[name].add(text[start:end])
    assert found["city"] == set(marked.MENTIONS["city"])
    assert found["song"] - set(marked.MENTIONS["song"])


def test_mistakes_are_named(corpus, table):
    tokenizer, batch, pool = corpus.tokenizer, corpus.batch([0]), data.mention_pool(corpus)
    plain = data.encode(["a"], [1], tokenizer)
    other = data.encode(["a"], None, tokenizer, entities=[[(0, 1, "song")]])
    neighbours = data.word_neighbours(corpus, table)
    for method, rows, message in [
        (augment.mention_replace(pool), plain.batch([0]), "these rows mark none"),
        (augment.mention_fill(neighbours), plain.batch([0]), "these rows mark none"),
        (augment.mention_replace(pool), other.batch([0]), "made for the entity types"),
        (augment.mention_fill(neighbours, rate=[1, 1, 1]), batch, "one for each of the batch's"),
    ]:
        with pytest.raises(UserError, match=message):
            jax.eval_shape(method, KEY, rows)
    for make, message in [
        (lambda: augment.mention_replace(rate=[0.5, 2]), "rate from 0 to 1"),
        (lambda: augment.mention_fill(neighbours, k=500), "128 neighbours"),
        (lambda: augment.mention_fill(table), "not ndarray"),
        (lambda: data.word_neighbours(corpus, table[:9]), "a vector for each"),
        (lambda: data.mention_pool(plain), "needs a corpus with entities"),
        (lambda: data.mention_pool(corpus, {"city": "Rome"}), "needs a list of texts"),
    ]:
        with pytest.raises(UserError, match=message):
            make()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('type,value\ncity,"Rome, NY"\n\nsong, Help \n', None),
        ("\ufeffcity\tRome, NY\r\nsong\tHelp\r\n", None),
        ('{"city": ["Rome, NY"], "song": ["Help", "Help"]}', None),
        ("city,Rome, NY\n", "Line 1 of .* needs two cells"),
        ("town,Rome\n", "type 'town', which the rows do not mark"),
        ("city,\n", "none of them blank"),
        ('{"city": ', "Cannot read the values"),
        ("", "has no values"),
    ],
)
def test_a_file_of_values(tmp_path, content, message):
    (path := tmp_path / "values").write_bytes(content.encode())
    if message is None:
        assert read_values(str(path), marked.TYPES) == {("city", "Rome, NY"), ("song", "Help")}
    else:
        with pytest.raises(UserError, match=message):
            read_values(str(path), marked.TYPES)
