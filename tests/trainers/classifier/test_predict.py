import csv

import pytest

import textgraft
from textgraft import configs, launch

NEW = "text,label\ngood good good good,good\nbad bad bad bad,good\ngood bad,\nbad bad bad,spam\n"


@pytest.fixture(scope="module")
def workdir(toy_model, toy_reviews, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    settings = {"model.name": toy_model, "data.name": toy_reviews, "data.dev_fraction": 0}
    textgraft.train(
        configs.load("frozen", settings | {"data.name": toy_reviews / "train.tsv"}), folder
    )
    return folder


@pytest.fixture
def predict(workdir, tmp_path):
    def run(content, *flags, status=0):
        (source := tmp_path / "new.csv").write_text(content)
        out = tmp_path / "out.csv"
        command = ["predict", str(workdir), str(source), f"--out={out}", "--overwrite", *flags]
        assert launch.main(command) == status
        return None if status else [*csv.DictReader(out.read_text("utf-8-sig").splitlines())]

    return run


def test_it_adds_the_confidence_and_the_runners_up(predict):
    first, *_ = predict(NEW, "--top-k=5")
    assert list(first)[2:] == [
        *("prediction", "prediction_probs", "confidence", "prediction_2", "confidence_2")
    ]
    assert (first["prediction"], first["prediction_2"]) == ("good", "bad")
    assert float(first["confidence"]) + float(first["confidence_2"]) == pytest.approx(1, abs=1e-5)


def test_an_unsure_row_is_kept_with_no_prediction(predict, capsys):
    sure = sorted(float(row["confidence"]) for row in predict(NEW))
    rows = predict(NEW, f"--min-confidence={sure[1]}")
    assert [row["prediction"] for row in rows] == ["good", "bad", "", "bad"]
    assert "1 of them have no prediction" in capsys.readouterr().out


def test_it_scores_the_rows_whose_labels_it_knows(predict, capsys):
    predict(NEW)
    printed = capsys.readouterr()
    assert "Accuracy: 50.0% (95% interval 9.5% to 90.5%) on 2 labelled rows." in printed.out
    assert "1 rows are not scored" in printed.err and "'spam'" in printed.err

    predict(NEW.replace("label", "verdict"), "--text-column=text")
    assert "Accuracy" not in capsys.readouterr().out
    predict(NEW.replace("label", "verdict"), "--label-column=verdict")
    assert "Accuracy: 50.0%" in capsys.readouterr().out


def test_a_files_own_confidence_column_is_kept(predict):
    (row,) = predict("text,confidence\ngood good good,high\n")
    assert row["confidence"] == "high" and float(row["prediction_confidence"]) > 0.5


@pytest.mark.parametrize("flag", ["--min-confidence=80", "--min-confidence=nan", "--top-k=0"])
def test_a_flag_out_of_range_is_refused(predict, capsys, flag):
    predict(NEW, flag, status=2)
    assert flag.partition("=")[0] in capsys.readouterr().err


def test_training_rows_and_synthetic_rows_are_labelled_but_not_scored(predict, toy_reviews, capsys):
    trained = (toy_reviews / "train.tsv").read_text().replace("\t", ",")
    assert len(predict(trained + "good good,good\n")) == 41
    printed = capsys.readouterr()
    assert "40 labelled rows are not scored" in printed.err and "on 1 labelled" in printed.out

    head = "text,label,method,source_row,donor_row,label_probs\n"
    predict(head + "good good,good,original,1,,\ngood good plot,good,eda,1,,\n")
    assert "on 1 labelled" in capsys.readouterr().out
