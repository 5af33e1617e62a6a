"""`encode` gives every piece of a word that word's tag."""

import numpy as np
import pytest

from textgraft import UserError, augment, data
from textgraft.augment import Role
from textgraft.data.entities import tag_names


def tagged(text, entities, tokenizer=None, **options):
    tokenizer = tokenizer or data.word_tokenizer([text])
    corpus = data.encode([text], None, tokenizer, entities=[entities], **options)
    batch, names = corpus.batch([0]), tag_names(corpus.entity_types)
    tags = batch.entities[batch.roles == Role.FIRST_PIECE]
    words = (text[start:end] for start, end in corpus.rows[0].offsets)
    return " ".join(f"{word}/{names[tag]}" for word, tag in zip(words, tags, strict=True))


def test_all_pieces_of_a_word_have_its_tag(toy_tokenizer):
    entities = [[(8, 9, "b"), (3, 8, "a")], []]
    corpus = data.encode(["ab cd e fg", "a"], None, toy_tokenizer, entities=entities, width=10)
    assert corpus.entity_types == ("a", "b") and corpus.labels.tolist() == [[1], [1]]
    assert corpus.batch([0, 1]).entities.tolist() == [[0, 0, 0, 1, 1, 2, 3, 0, 0, 0], [0] * 10]
    assert data.encode(["a"], [1], toy_tokenizer).batch([0]).entities is None


@pytest.mark.parametrize(
    ("text", "entity", "expected"),
    [
        ("anti-Trump talk", (5, 10), "anti-/O Trump/B-x talk/O"),
        ("on Friday's", (3, 9), "on/O Friday/B-x 's/O"),
        ("up 5 % now", (3, 4), "up/O 5/B-x %/O now/O"),
        ("😀 Fridays", (2, 8), "😀/O Friday/B-x s/O"),
        ("北京", (1, 2), "北/O 京/B-x"),
    ],
)
def test_a_word_is_split_where_an_entity_ends(toy_tokenizer, text, entity, expected):
    for tokenizer in (toy_tokenizer, None):
        assert tagged(text, [(*entity, "x")], tokenizer) == expected


def test_an_entity_takes_the_whole_of_a_token(toy_tokenizer, caplog):
    assert tagged("a film", [(2, 5, "x")], toy_tokenizer) == "a/O film/B-x"
    assert not caplog.text
    assert tagged("film a", [(0, 2, "x"), (2, 6, "y")], toy_tokenizer) == "film/B-x a/I-x"
    assert "first in row 0, an entity has no tags of its own" in caplog.text


def test_a_cut_never_leaves_half_a_mention():
    assert tagged("a b c d", [(2, 5, "x")], max_length=4) == "a/O"
    assert tagged("a b c d", [(2, 5, "x")], max_length=5) == "a/O b/B-x c/I-x"


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        ([(0, 9, "x")], "Row 1 has an entity from 0 to 9, which is no span of its 5"),
        ([(2, 2, "x")], "Row 1 .* no span"),
        ([(2, 3, "x")], "Row 1 .* blank"),
        ([(0, 4, "x"), (3, 5, "x")], "Row 1 has entities that overlap: 'ab c' and 'cd'"),
        ([(0.5, 2, "x")], r"Row 1 .* not \(start, end, type\)"),
        ([(0, 2, "y")], "Row 1 has an entity of the type 'y'"),
        (None, "Row 1 has None as its entities"),
    ],
)
def test_bad_entities_name_their_row(toy_tokenizer, entities, message):
    with pytest.raises(UserError, match=message):
        data.encode(
            ["a", "ab cd"], None, toy_tokenizer, entities=[[], entities], entity_types=["x"]
        )


def test_one_row_of_a_stream(toy_tokenizer):
    given = {"entities": [(2, 4, "y")], "width": 6}
    row = data.encode_row("a bc", None, toy_tokenizer, entity_types=["x", "y"], **given)
    assert row.entities.tolist() == [0, 0, 3, 3, 0, 0]
    with pytest.raises(UserError, match="needs the `entity_types`"):
        data.encode_row("a bc", None, toy_tokenizer, **given)


def test_from_ids_reads_tags_at_first_pieces():
    given = {"pad_id": 0, "special_ids": [9], "word_starts": np.array([[0, 1, 0, 1, 0]])}
    ids = [[9, 1, 2, 3, 0]]
    batch = augment.Batch.from_ids(ids, None, entities=[[-100, 3, -100, 4, -100]], **given)
    assert batch.entities.tolist() == [[0, 3, 3, 4, 0]]
    with pytest.raises(UserError, match="I tag that continues no mention"):
        augment.Batch.from_ids(ids, None, entities=[[0, 1, 1, 4, 0]], **given)
