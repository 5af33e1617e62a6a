import json

import numpy as np
import pytest

from textgraft import TextClassifier, UserError
from textgraft.configs.schema import MINILM
from textgraft.trainers.learners.outliers import synthetic_outliers
from textgraft.trainers.learners.scope import Scope, scope_layer
from textgraft.trainers.learners.scope_threshold import threshold_of

RNG = np.random.default_rng(0)
CENTRES = RNG.normal(size=(5, 64))


def near(centres):
    return CENTRES[centres] + 0.6 * RNG.normal(size=(len(centres), 64))


def reviews(*words):
    rests = ["the film", "the plot", "a cast", "very", "was not", "and a film"]
    texts = [f"{word} {word} {rest} {word}" for word in words for rest in rests]
    return texts, [word for word in words for _ in rests]


@pytest.mark.parametrize("shared", [0, 3])
def test_an_unknown_topic_gets_low_margins_however_narrow_the_encoders_range(shared):
    labels = np.repeat([0, 1, 2], [40, 10, 3])
    layer = scope_layer(near(labels) + shared, labels, RNG.normal(size=(30, 64)) + shared, None)
    margins = [Scope(layer, None).margins(near([own] * 50) + shared) for own in range(5)]
    assert np.min(margins[:3]) > np.max(margins[3:])


@pytest.mark.parametrize("rows", [4, 12, 19, 200])
def test_the_threshold_keeps_95_percent_of_new_rows_on_average(rows):
    thresholds = [threshold_of(RNG.normal(size=rows)) for _ in range(400)]
    kept = np.mean(RNG.normal(size=(2000, 1)) >= thresholds)
    assert 0.935 < kept < 0.975


def test_an_outlier_keeps_only_its_rows_stop_words(toy_tokenizer):
    ((text,),) = synthetic_outliers([("Where is my parcel, then?",)], toy_tokenizer)
    assert text.startswith("Where is my ") and text.endswith(", then?") and "parcel" not in text


@pytest.mark.parametrize(
    ("learner", "folds"), [("frozen", 5), ("frozen", 0), ("contrastive", 0), ("finetune", 0)]
)
def test_a_saved_model_keeps_its_classes_texts_and_no_blank_one(
    toy_model, tmp_path, learner, folds
):
    texts, labels = reviews("good", "bad")
    settings = {"validation.folds": folds} | ({} if learner == "frozen" else {"train.steps": 4})
    model = TextClassifier(toy_model, learner, settings=settings).fit(texts, labels)
    assert model.in_scope([*texts, " "]).tolist() == [True] * len(texts) + [False]
    model.save(tmp_path)
    scores = TextClassifier.load(tmp_path).scope_score([*texts, "7 $ 9"])
    assert scores[:-1] == pytest.approx(model.scope_score(texts), abs=1e-4)
    assert scores[-1] < scores[:-1].min()


@pytest.mark.parametrize(
    ("name", "settings"), [("Other", {}), ("spam", {"validation.other": "spam"})]
)
def test_the_rows_of_the_other_class_are_out_of_scope(toy_model, name, settings):
    texts, labels = reviews("good", "bad", "didn")
    labels = [name if label == "didn" else label for label in labels]
    model = TextClassifier(toy_model, "frozen", settings=settings).fit(texts, labels)
    assert model.predict(texts).tolist() == labels
    assert model.in_scope(texts).tolist() == [label != name for label in labels]
    assert model.scope_score(texts[12:]).max() < 0.5
    assert f"or like those of {name!r}" in model.report_


def test_an_other_class_that_cannot_be_used_is_refused(toy_model):
    texts, labels = reviews("good", "bad")
    model = TextClassifier(toy_model, "frozen", settings={"validation.other": "baad"})
    with pytest.raises(UserError, match="Did you mean 'bad'"):
        model.fit(texts, labels)
    with pytest.raises(UserError, match="cannot stand for texts out of scope"):
        model.fit([(text, text) for text in texts], labels)


def test_a_model_of_one_row_a_class_says_that_it_has_no_scope(toy_model, tmp_path):
    model = TextClassifier(toy_model, "frozen").fit(["good", "bad"], ["good", "bad"])
    with pytest.raises(UserError, match="cannot tell which texts are out of scope"):
        model.in_scope(["film"])
    model.save(tmp_path)
    assert json.loads((tmp_path / "textgraft.json").read_text())["scope"] is None


@pytest.mark.slow
def test_it_finds_the_questions_that_are_not_for_a_bank(hub_model, real_data):
    def read(path):
        return [line.split("\t") for line in (real_data / path).read_text().splitlines()[1:]]

    rows = read("banking77_10shot/train.tsv")[:60]
    model = TextClassifier(hub_model(MINILM), "frozen").fit(*zip(*rows, strict=True))
    own = [text for text, label in read("banking77_10shot/test.tsv") if label in model.classes_]
    assert 0.88 < model.in_scope(own).mean() < 1
    assert model.in_scope([text for (text,) in read("clinc150_oos/oos_dev.tsv")]).mean() < 0.05
