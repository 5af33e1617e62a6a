import numpy as np
import pytest
from sklearn.preprocessing import normalize

from textgraft import TextClassifier, UserError
from textgraft.trainers.learners.zero_shot import names_head

RESTS = ["the film", "the plot", "a cast", "very", "was not", "and a film"]


def texts_of(*words):
    return [f"{word} {word} {rest} {word} {word}" for word in words for rest in RESTS]


@pytest.mark.parametrize("sizes", [(200, 200, 200), (500, 80, 20)])
def test_unlabelled_texts_improve_on_the_cosine_to_the_names(sizes):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], sizes)
    centres = rng.normal(size=(3, 64))
    names = normalize(centres + 1.5 * rng.normal(size=(3, 64)))
    texts = normalize(centres[labels] + 3 * rng.normal(size=(len(labels), 64)))
    plain, ours = (
        np.mean(x.argmax(1) == labels) for x in (texts @ names.T, names_head(names, texts)(texts))
    )
    assert ours > plain + 0.05


def test_names_and_texts_alone_give_a_model_that_says_it_is_unscored(toy_model):
    names = {7: "good good good good good good", 3: "bad bad bad bad bad bad"}
    model = TextClassifier(toy_model, label_names=names).fit(texts_of("good", "bad"))
    assert model.predict(texts_of("good", "bad")).tolist() == [7] * 6 + [3] * 6
    assert "This model is unscored" in model.report_ and "cannot read" not in model.report_
    assert model.in_scope(texts_of("good")).all()


def test_a_list_of_labels_will_do_even_for_a_single_text(toy_model):
    model = TextClassifier(toy_model, label_names=["good", "bad"]).fit(["good"], [None])
    assert model.classes_.tolist() == ["bad", "good"]
    assert np.isfinite(model.predict_proba(["film"])).all()


@pytest.mark.parametrize("unlabelled", [None, texts_of("didn")])
def test_a_class_with_a_name_and_no_rows_is_predicted(toy_model, unlabelled):
    names = {word: f"{word} " * 6 for word in ("good", "bad", "didn")}
    model = TextClassifier(toy_model, "frozen", label_names=names, settings={"validation.folds": 1})
    model.fit(texts_of("good", "bad"), ["good"] * 6 + ["bad"] * 6, unlabelled)
    assert model.predict([f"{word} " * 5 for word in names]).tolist() == list(names)
    assert "1 classes have only a name" in model.report_


@pytest.mark.parametrize(
    "asked", [{"learner": "contrastive"}, {"student": "cnn"}, {"method": "aeda"}]
)
def test_what_needs_labelled_rows_is_refused(toy_model, asked):
    with pytest.raises(UserError, match="only the frozen learner can start"):
        TextClassifier(toy_model, label_names=["good", "bad"], **asked).fit(texts_of("good"))
