import types

import numpy as np
import pytest

from textgraft import data
from textgraft.data.entities import Entity
from textgraft.data.examples import NO_CLASSES, Examples, Schema
from textgraft.data.windows import Words, in_windows, overlapping


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
)
@pytest.mark.slow
def test_words_part_at_marks_and_never_within_letters(hub_model, name):
    text = "An anti-Trumpian  café (Tübingen)"
    (encoding,) = data.load_tokenizer(hub_model(name)).encode([text])
    words = Words.of(text, encoding)
    expected = ["An", "anti", "-", "Trumpian", "café", "(", "Tübingen", ")"]
    assert [text[start:end] for start, end in words.offsets] == expected
    assert [text[a:b] for a, b in words.tokens(text)[[3, 6]]] == ["anti-Trumpian", "(Tübingen)"]


@pytest.mark.parametrize("pieces", [0, 5, 8, 9, 30, 101])
def test_every_piece_is_read_well_inside_a_window(pieces):
    starts, nearest = overlapping(pieces, 8)
    places = np.arange(pieces) - starts[nearest]
    assert np.all((places >= 0) & (places < 8)) and starts[-1] == max(pieces - 8, 0)
    assert np.all((places[2:-2] >= 2) & (places[2:-2] < 6))


def test_training_windows_fit_and_keep_every_mention_whole(toy_tokenizer):
    sentence = "the film was very good cast. "
    text, starts = 30 * sentence, np.arange(30) * len(sentence) + 13
    entities = tuple(Entity(start, start + 14, "x") for start in starts.tolist())
    schema = Schema(NO_CLASSES, entity_types=("x",))
    texts = [("the plot",), (text,)]
    rows = Examples(texts, np.zeros(2, int), schema, np.arange(2), 2, entities=[(), entities])
    for size in (5, 11, 40):
        cut = in_windows(rows, toy_tokenizer, size)
        pairs = zip(cut.texts, cut.entities, strict=True)
        assert [part[a:b] for (part,), own in pairs for a, b, _ in own] == 30 * ["very good cast"]
        assert "".join(part for (part,) in cut.texts[1:]) == text
        assert max(len(own.ids) for own in toy_tokenizer.encode([t for (t,) in cut.texts])) <= size
    assert all(part.endswith(". ") for (part,) in cut.texts[1:])


def test_a_korean_name_parts_from_its_particle_and_a_number_from_its_unit():
    pieces = types.SimpleNamespace(
        offsets=[(0, 2), (2, 3), (4, 5), (5, 6), (6, 8), (9, 11), (11, 13)]
    )
    text = "서울에 12pm play"
    assert [text[a:b] for a, b in Words.of(text, pieces).offsets] == [
        "서울",
        "에",
        "12",
        "pm",
        "play",
    ]
