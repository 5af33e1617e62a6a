import numpy as np

from textgraft.data.examples import NO_CLASSES, Schema
from textgraft.models.encoders.load import Pretrained
from textgraft.trainers.learners.type_names import name_vectors


def test_both_tags_of_a_type_start_from_its_name_however_that_is_spelt(toy_model):
    base = Pretrained(toy_model)
    types = ("goodFilm", "GOOD_FILM", "plot", "?", "very " * 40)
    schema = Schema(NO_CLASSES, entity_types=types)
    outside, *tags = name_vectors(base.encoder(), base.tokenizer, schema).T
    assert not outside.any() and np.isfinite(tags).all()
    np.testing.assert_array_equal(tags[::2], tags[1::2])
    np.testing.assert_allclose(tags[0], tags[2], atol=1e-5)
    assert np.linalg.norm(tags[0] - tags[4]) > 0.1
