import csv
import json
from pathlib import Path

import pytest
from toys import write_reviews, write_tagged

from textgraft import TextClassifier, launch

NEW = [
    "good the good film good was good",
    "bad plot bad bad very cast bad",
    "-good good cast good a good",
]


@pytest.fixture(scope="module")
def trained(toy_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suggest")
    rows = write_reviews(folder / "old.tsv", 30)
    rows.write_text(rows.read_text().replace("text\tlabel", "review\tmood"))
    command = ["train", str(rows), f"--model={toy_model}", "--learner=frozen", "--folds=0"]
    assert launch.main([*command, f"--workdir={folder}/run"]) == 0
    return folder, command


def suggested(workdir, source, *flags):
    out = source.with_name("out.csv")
    assert launch.main(["suggest", str(workdir), str(source), f"--out={out}", *flags]) == 0
    return [*csv.DictReader(out.read_text().splitlines())]


def test_only_new_rows_in_scope_are_suggested_and_each_once(trained, tmp_path, capsys):
    seen = (trained[0] / "old.tsv").read_text().splitlines()[1].split("\t")[0]
    texts = [*NEW[:2], NEW[0].upper(), "", "7 $ 9", seen]
    lines = [f"{row},{text}," for row, text in enumerate(texts)]
    (source := tmp_path / "new.csv").write_text(
        "\n".join(["id,review,mood", *lines, "9,good,good"])
    )
    rows = suggested(trained[0] / "run", source)
    assert sorted(rows, key=lambda row: row["id"]) == [
        {"id": "0", "review": NEW[0], "prediction": "good", "mood": ""},
        {"id": "1", "review": NEW[1], "prediction": "bad", "mood": ""},
    ]
    said = capsys.readouterr().out
    assert said.count("1 rows were passed over") == 5 and "all that could be chosen" in said


def test_the_estimator_gives_the_places_of_the_rows(trained):
    model = TextClassifier.load(trained[0] / "run")
    assert sorted(model.suggest(["7 $ 9", NEW[0], "", NEW[1]], n=3)) == [1, 3]


def test_train_takes_the_file_back_beside_the_old_rows(trained, tmp_path):
    folder, command = trained
    source = write_reviews(tmp_path / "new.tsv", 40, seed=5)
    texts = [f"={line.split(chr(9))[0]}" for line in source.read_text().splitlines()[1:]]
    (source := tmp_path / "new.txt").write_text("\n".join(texts))
    rows = suggested(folder / "run", source, "-n4")
    assert len(rows) == 4 and all(row["text"].startswith("'=") for row in rows)
    lines = [
        f"{row['text']},{row['prediction']},{own}"
        for row, own in zip(rows, ["odd", "odd", "", ""], strict=True)
    ]
    (tmp_path / "out.csv").write_text("\n".join(["text,prediction,mood", *lines]))
    assert launch.main([*command, str(tmp_path / "out.csv"), f"--workdir={tmp_path}/run"]) == 0
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert (results["train"]["rows"], results["train"]["unlabelled_rows"]) == (32, 2)
    assert results["classes"] == ["bad", "good", "odd"]


def test_a_file_with_nothing_to_suggest_is_refused(trained, tmp_path, capsys):
    folder, out = trained[0], tmp_path / "out.csv"
    assert launch.main(["suggest", f"{folder}/run", f"{folder}/old.tsv", f"--out={out}"]) == 2
    assert "No row is left to suggest: 30 have a label already." in capsys.readouterr().err
    assert not out.exists()


def test_several_labels_are_suggested_and_a_tagger_is_refused(tmp_path, capsys):
    stored = Path(__file__).parents[2] / "stored/format2_tasks"
    rows = map(json.loads, write_tagged(tmp_path / "a.jsonl", 20, seed=3).read_text().splitlines())
    (source := tmp_path / "new.txt").write_text("\n".join(row["text"] for row in rows))
    rows = suggested(stored / "several", source, "-n3")
    assert [list(row) for row in rows] == [["text", "prediction", "labels"]] * 3
    assert {*json.loads(rows[0]["prediction"])} <= {"cast", "film", "plot"}
    assert launch.main(["suggest", f"{stored}/tagger", str(source), f"--out={tmp_path}/b.csv"]) == 2
    assert "this model marks entities" in capsys.readouterr().err
