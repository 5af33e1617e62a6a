import io
import json
import sys

import pytest
from toys import write_reviews

from textgraft import TextClassifier, launch

TEXTS = ["good the good film good was good", "7 $ 9 ü", "", "bad plot bad bad very cast bad"]
LINES = "\n".join(TEXTS)


@pytest.fixture(scope="module")
def workdir(toy_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("abstaining")
    rows, test = write_reviews(folder / "a.tsv", 60), write_reviews(folder / "b.tsv", 20, seed=1)
    flags = [f"--model={toy_model}", "--learner=frozen", "--config.data.duplicates=exact"]
    assert (
        launch.main(["train", str(rows), f"--test={test}", *flags, f"--workdir={folder}/run"]) == 0
    )
    return folder / "run"


@pytest.fixture
def piped(workdir, monkeypatch, capsys):
    def run(*flags, content=LINES, status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        capsys.readouterr()
        assert launch.main(["predict", str(workdir), *flags]) == status
        printed = capsys.readouterr()
        return [json.loads(line) for line in printed.out.splitlines()], printed.err

    return run


def test_each_line_of_standard_input_gives_a_line_with_its_scope(piped, workdir):
    rows, said = piped()
    assert [row["text"] for row in rows] == TEXTS
    assert [row["in_scope"] for row in rows] == [True, False, None, True]
    assert rows[1]["prediction"] and "1 of them are out of scope" in said
    scores = TextClassifier.load(workdir).scope_score(TEXTS)
    assert [row["scope_score"] or 0 for row in rows] == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("flag", ["--min-confidence=0", "--precision=0.95"])
def test_with_a_threshold_a_row_out_of_scope_gets_no_prediction(piped, flag):
    rows, said = piped("-", flag)
    assert [row["prediction"] for row in rows] == ["good", None, None, "bad"]
    assert "1 of them have no prediction: they are out of scope." in said


def test_a_piped_table_keeps_its_columns_and_a_file_can_be_printed(piped, tmp_path):
    printed, _ = piped(content='{"id": 7, "text": "good good"}\n')
    assert [(row["id"], row["prediction"]) for row in printed] == [(7, "good")]
    (source := tmp_path / "a.txt").write_text("good good\n")
    assert piped("--top-k=2", str(source))[0][0]["prediction_2"] == "bad"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--precision=0.999"], "The most that they show is 0.98."),
        (["--precision=95"], "between 0 and 1"),
        (["--precision=0.9", "--min-confidence=0.5"], "not allowed with"),
    ],
)
def test_a_precision_that_cannot_be_had_is_refused(piped, flags, message):
    assert message in piped(*flags, status=2)[1]


def test_the_report_shows_coverage_against_precision_on_the_test_rows(workdir):
    model = TextClassifier.load(workdir)
    first, kept = model.results_["coverage"][0], model.results_["scope"]["test_rows_kept"]
    assert (first["coverage"], first["precision"]) == (kept, 1)
    assert ["0", f"{kept:.1%}", "100.0%"] in [line.split() for line in model.report_.splitlines()]
    assert model.min_confidence(0.95) == 0
