import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from textgraft import TextClassifier, UserError, launch

STORED = Path(__file__).parents[2] / "stored/format1"
NEW = ["good good good film", "bad bad bad film"]


@pytest.fixture(scope="module")
def frame(toy_reviews):
    return pd.read_csv(toy_reviews / "train.tsv", sep="\t").sample(frac=1, random_state=0)


@pytest.fixture
def frozen(toy_model):
    return TextClassifier(toy_model, "frozen")


@pytest.mark.parametrize("learner", ["contrastive", "frozen", "finetune"])
def test_it_predicts_the_same_when_pickled_or_saved(toy_model, frame, tmp_path, learner):
    settings = {"train.steps": 12, "train.batch_size": 16, "train.learning_rate": 0.01}
    settings = None if learner == "frozen" else settings
    fitted = TextClassifier(toy_model, learner, settings=settings).fit(frame.text, frame.label)
    assert fitted.classes_.tolist() == ["bad", "good"]
    assert fitted.predict(NEW).tolist() == ["good", "bad"]
    fitted.save(tmp_path / "model")
    shares, pickled, loaded = (
        fitted.predict_proba(NEW),
        pickle.dumps(fitted),
        TextClassifier.load(tmp_path / "model"),
    )
    del fitted
    shutil.rmtree(tmp_path / "model")
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    for again in (pickle.loads(pickled), loaded, pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_array_equal(again.predict_proba(NEW), shares)
        assert (again.get_params()["model"], again.get_params()["learner"]) == (toy_model, learner)


def test_it_works_in_scikit_learn(frozen, frame):
    pipeline = make_pipeline(FunctionTransformer(lambda texts: texts.str.lower()), frozen)
    assert cross_val_score(pipeline, frame.text.str.upper(), frame.label, cv=2).tolist() == [1, 1]
    areas = cross_val_score(frozen, frame[["text"]], frame.label, cv=2, scoring="roc_auc")
    assert areas.tolist() == [1, 1]
    other = clone(frozen.fit(frame.text, frame.label))
    assert other.get_params() == frozen.get_params()
    with pytest.raises(NotFittedError):
        other.predict(NEW)


@pytest.mark.parametrize(("good", "bad"), [(10, 2), (True, False), ("01", "1")])
def test_labels_come_back_as_they_were_given(frozen, frame, tmp_path, good, bad):
    frozen.fit(list(frame.text), [good if label == "good" else bad for label in frame.label])
    frozen.save(tmp_path)
    for model in (frozen, TextClassifier.load(tmp_path)):
        guesses = model.predict(NEW).tolist()
        assert guesses == [good, bad] and type(guesses[0]) is type(good)
        assert model.score([*NEW, "good"], [good, good, None]) == 0.5
    assert frozen.predict([]).shape == (0,)


def test_rows_with_no_label_are_unlabelled_rows(frozen, frame):
    texts, labels = list(frame.text), list(frame.label)
    alone = frozen.fit(texts[:20], labels[:20]).predict_proba(NEW)
    given = frozen.fit(texts[:20], labels[:20], unlabelled=texts[20:]).predict_proba(NEW)
    blank = frozen.fit(texts, [*labels[:20], *[None, "", np.nan, pd.NA] * 5]).predict_proba(NEW)
    np.testing.assert_array_equal(blank, given)
    assert not np.allclose(alone, given, rtol=1e-6, atol=0)


def test_it_takes_pairs(frozen):
    pairs = [(f"{a} {a}", f"{b} {b}") for a in ("good", "bad") for b in ("good", "bad")] * 3
    same = [a == b for a, b in pairs]
    assert frozen.fit(pd.DataFrame(pairs), same).score(pairs, same) == 1
    with pytest.raises(UserError, match="reads 2 text"):
        frozen.predict(NEW)


@pytest.mark.parametrize("run", ["finished", "frozen", "frozen/model"])
def test_it_opens_a_released_run(run):
    test = pd.read_csv(STORED / "reviews/test.tsv", sep="\t")
    scores = json.loads((STORED / run.split("/")[0] / "results.json").read_text())["test"]
    assert TextClassifier.load(STORED / run).score(test.text, test.label) == scores["accuracy"]


def test_what_it_saves_is_for_predict_and_replaces_nothing_else(frozen, frame, tmp_path):
    frozen.fit(frame.text, frame.label).save(tmp_path / "model")
    frame.to_csv(rows := tmp_path / "rows.csv", index=False)
    assert launch.main(["predict", f"{tmp_path}/model", str(rows), f"--out={tmp_path}/o.csv"]) == 0
    assert all(path.stat().st_mode & 0o044 for path in (tmp_path / "model").rglob("*"))
    with pytest.raises(UserError, match="holds other files"):
        frozen.save(tmp_path)
    with pytest.raises(UserError, match="local folder"):
        frozen.save("gs://bucket/model")


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", ["a"], "not str"),
        (NEW, ["a"], "2 texts, but 1 labels"),
        (NEW, ["a", "a"], "two classes or more"),
        (NEW, ["a", 1], "all strings, or all numbers"),
        (NEW, [["a"], [1]], "all strings, or all numbers"),
        (["good", None], ["a", "b"], "None"),
    ],
)
def test_bad_input_is_refused(frozen, texts, labels, message):
    with pytest.raises(UserError, match=message):
        frozen.fit(texts, labels)


def test_labels_are_cleaned_as_a_files_are(frozen):
    texts = ["good", "good film", "very good", "good plot", "the cast"]
    texts += ["bad", "bad film", "very bad", "bad plot"]
    frozen.fit(texts, ["X", "x", "X ", "X", float("nan"), "y", "y\u200b", "y", "y"])
    assert frozen.classes_.tolist() == ["X", "y"]
    assert frozen.score(["good good", "bad bad", "bad"], ["x ", "Y", "another"]) == 2 / 3


def test_scores_are_not_taken_for_classes_unless_that_is_asked_for(toy_model):
    texts, labels = [f"film {n}" for n in range(52)], [n % 26 / 5 for n in range(52)]
    with pytest.raises(UserError, match="regression"):
        TextClassifier(toy_model, "frozen").fit(texts, labels)


def test_a_saved_model_remembers_the_name_of_its_series(frozen, frame, tmp_path, capsys):
    frame = frame.rename(columns={"text": "body"}).assign(text="the subject")
    frozen.fit(frame.body, frame.label).save(tmp_path / "model")
    frame.to_csv(file := tmp_path / "new.csv", index=False)
    assert launch.main(["predict", f"{tmp_path}/model", str(file), f"--out={tmp_path}/o.csv"]) == 0
    assert "text in 'body'" in capsys.readouterr().err


def test_a_frames_columns_are_read_by_name_and_a_blank_text_is_no_evidence(frozen, frame):
    pairs = frame.assign(other="the plot")
    frozen.fit(pairs[["text", "other"]], pairs.label)
    expected = frozen.predict_proba(pairs[["text", "other"]])
    np.testing.assert_array_equal(frozen.predict_proba(pairs[["label", "other", "text"]]), expected)
    assert frozen.predict_proba([("", " ")]).tolist() == [[0.5, 0.5]]
