"""What labelling tools and trackers export, read as it is and after `augment`."""

import json

import pandas as pd
import pytest

import textgraft
from textgraft import data, launch
from textgraft.data.files.annotations import read_annotations
from textgraft.data.files.labelled import label_table
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.tables import Table, read_table
from textgraft.errors import UserError

TEXTS = ["The soup was warm", "A kind and quick waiter", "The bread was stale", "We waited long"]
LABELS = ["good", "good", "bad", "bad"]
ROWS = [(n, text, label) for n, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True), 1)]


def result(label, name="sentiment"):
    return {"from_name": name, "to_name": "text", "type": "choices", "value": {"choices": [label]}}


def annotation(label, **more):
    suggested = {"result": [result("suggested")]}
    return {"result": [result(label)], "was_cancelled": False, "prediction": suggested, **more}


def task(number, text, *annotations, key="text"):
    return {
        "id": number,
        "annotations": list(annotations),
        "predictions": [{"result": [result("suggested")]}],
        "data": {key: text, "source": "ab"[number % 2]},
        "meta": {},
        "created_at": f"2026-01-01T10:00:0{number}Z",
        "total_annotations": 1 + number % 2,
    }


def minimal(number, text, label, annotator=1):
    stamps = {"created_at": f"2026-01-0{annotator + number % 2}", "lead_time": 2.5 + number % 2}
    own = {"annotator": annotator, "annotation_id": 10 * number + annotator, **stamps}
    return {"text": text, "id": number, "verdict": label, **own}


def cats(label):
    return {name: float(name == label) for name in ("good", "bad")}


def listed_cats(label):
    return [{"label": name, "value": value} for name, value in cats(label).items()]


OPTIONS = [{"id": "good", "text": "It is a good one"}, {"id": "bad", "text": "It is a bad one"}]
EXPORTS = {
    "label_studio.json": [task(n, text, annotation(label)) for n, text, label in ROWS],
    "label_studio_own_name.json": [task(n, t, annotation(c), key="utt") for n, t, c in ROWS],
    "label_studio_import.json": [{"data": {"text": t, "y": c}} for _, t, c in ROWS],
    "label_studio_min.json": [minimal(*row) for row in ROWS],
    "label_studio.csv": [minimal(n, t, json.dumps({"choices": [c]})) for n, t, c in ROWS],
    "prodigy.jsonl": [{"text": t, "label": c, "answer": "accept"} for _, t, c in ROWS],
    "prodigy_choice.jsonl": [
        {"text": t, "options": OPTIONS, "accept": [c], "answer": "accept", "meta": {"n": n}}
        for n, t, c in ROWS
    ],
    "spacy.jsonl": [{"text": t, "cats": cats(c), "meta": {"id": n}} for n, t, c in ROWS],
    "spacy_pairs.json": [[text, {"cats": cats(label)}] for _, text, label in ROWS],
    "spacy_2.json": [
        {"id": n, "paragraphs": [{"raw": t, "cats": listed_cats(c)}]} for n, t, c in ROWS
    ],
    "spacy_by_pandas.csv": [{"text": text, "cats": cats(label)} for _, text, label in ROWS],
    "rasa.json": {
        "rasa_nlu_data": {
            "regex_features": [{"name": "zip", "pattern": "[0-9]{5}"}] * 9,
            "common_examples": [{"text": t, "intent": c, "entities": []} for _, t, c in ROWS],
        }
    },
    "rasa_parsed.jsonl": [{"text": t, "intent": {"name": c, "confidence": 1}} for _, t, c in ROWS],
    "doccano.jsonl": [{"id": n, "text": t, "label": [c], "Comments": []} for n, t, c in ROWS],
    "doccano_data.jsonl": [{"id": n, "data": t, "label": [c]} for n, t, c in ROWS],
    "doccano_old.jsonl": [
        {"id": n, "text": t, "annotations": [{"label": c, "user": 1}]} for n, t, c in ROWS
    ],
    "nested.jsonl": [{"doc": {"body": t}, "meta": {"category": c}} for _, t, c in ROWS],
}


@pytest.fixture
def saved(tmp_path):
    def saved(rows, name="rows.json"):
        path = tmp_path / name
        if path.suffix == ".csv":
            pd.DataFrame(rows).to_csv(path, index=False)
        elif path.suffix == ".jsonl":
            path.write_text("\n".join(map(json.dumps, rows)))
        else:
            path.write_text(json.dumps(rows, indent=1))
        return path

    return saved


def training_rows(path, **options):
    return data.load_splits(data.DataConfig(name=str(path), dev_fraction=0, **options), 0).train


def pairs(rows):
    return [
        (text, rows.classes[label]) for (text,), label in zip(rows.texts, rows.labels, strict=True)
    ]


def augmented(source, suffix, *flags):
    out = source.with_name(f"out{suffix}")
    assert launch.main(["augment", str(source), f"--out={out}", "--method=aeda", *flags]) == 0
    return out


@pytest.mark.parametrize("name", EXPORTS)
def test_text_and_label_are_found_unprompted(saved, name):
    assert pairs(training_rows(saved(EXPORTS[name], name))) == [row[1:] for row in ROWS]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_augmented_export_reads_back(saved, name, suffix):
    rows = pairs(training_rows(augmented(saved(EXPORTS[name], name), suffix)))
    assert rows[:4] == [row[1:] for row in ROWS]
    for (copy, label), (_, text, expected) in zip(rows[4:], ROWS, strict=True):
        assert copy != text and label == expected
        assert list(filter(str.isalpha, copy)) == list(filter(str.isalpha, text))


@pytest.mark.parametrize("name", ["label_studio.json", "label_studio_import.json", "spacy_2.json"])
def test_a_copy_that_changes_class_gets_the_new_label(name):
    frame = pd.DataFrame(EXPORTS[name])
    request = {"method": "randmix", "n": 8, "options": {"max_ratio": 0.9}}
    flat = textgraft.augment_data(TEXTS, LABELS, **request)
    assert any(row["label"] != LABELS[row["source_row"]] for row in flat)
    made = textgraft.augment_data(frame, **request)[frame.columns]
    rows = label_table(Table("made", made.to_dict("list")), ReadOptions()).examples
    assert pairs(rows) == [(row["text"], row["label"]) for row in flat]
    assert frame.to_dict("records") == EXPORTS[name]


@pytest.mark.parametrize(
    "path",
    [
        "annotations.result.value.choices",
        "annotations.result.sentiment.value.choices",
        "annotations.0.result.0.value.choices.0",
        "annotations[0].result[0].value",
    ],
)
def test_nested_fields_can_be_named(saved, path):
    source = saved(EXPORTS["label_studio.json"])
    rows = training_rows(source, text_column="Data.Text", label_column=path)
    assert pairs(rows) == [row[1:] for row in ROWS] and rows.schema.columns.texts == ("data.text",)


def test_one_of_two_questions_must_be_chosen(saved):
    source = saved(
        [task(n, t, {"result": [result(c), result("xy"[n % 2], "topic")]}) for n, t, c in ROWS]
    )
    with pytest.raises(UserError, match=r"holds the label.*annotations.result.topic.value.choices"):
        training_rows(source)
    assert training_rows(source, label_column="annotations.result.topic.value").classes == (
        "x",
        "y",
    )


def test_a_question_that_was_renamed_is_still_one(saved):
    tasks = [task(n, t, {"result": [result(c, "old" if n == 1 else "new")]}) for n, t, c in ROWS]
    assert pairs(training_rows(saved(tasks))) == [row[1:] for row in ROWS]


def test_cancelled_and_disagreeing_annotations(saved, caplog):
    good, bad, cancelled = (
        annotation("good"),
        annotation("bad"),
        annotation("x", was_cancelled=True),
    )
    source = saved(
        [
            task(1, "after a skip", cancelled, good),
            task(2, "only skipped", cancelled),
            task(3, "a majority", good, bad, bad),
            task(4, "a tie", good, bad),
            task(5, "the truth", bad, bad, annotation("good", ground_truth=True)),
            task(6, "not seen yet"),
        ]
    )
    rows = training_rows(source, use_unlabelled=True)
    assert pairs(rows) == [("after a skip", "good"), ("a majority", "bad"), ("the truth", "good")]
    assert rows.unlabelled == [("not seen yet",)]
    assert "2 of 6 rows: 1 cancelled, 1 on which the annotators are split" in caplog.text


@pytest.mark.parametrize("name", ["rows.json", "rows.csv"])
def test_annotations_that_are_rows_vote_too(saved, name):
    votes = {"agreed": ["good"] * 2, "a majority": ["good", "bad", "bad"], "a tie": ["good", "bad"]}
    source = saved(
        [
            minimal(number, text, label, annotator)
            for number, (text, labels) in enumerate(votes.items())
            for annotator, label in enumerate(labels)
        ],
        name,
    )
    assert pairs(training_rows(source)) == [("agreed", "good"), ("a majority", "bad")]


def prodigy(*judgements):
    return [
        {"text": f"text number {n}", "label": label, "answer": answer, "_task_hash": n}
        for n, (label, answer) in enumerate(map(str.split, judgements))
    ]


def test_rejected_and_ignored_rows_are_left_out(saved, caplog):
    source = saved(prodigy("A reject", "A accept", "C ignore", "B accept", "C reject"), "a.jsonl")
    rows = training_rows(source, use_unlabelled=True)
    assert pairs(rows) == [("text number 1", "A"), ("text number 3", "B")]
    assert (rows.classes, rows.positions.tolist(), rows.unlabelled) == (("A", "B"), [1, 3], [])
    assert "Left out 3 of 5 rows: 2 rejected, 1 ignored" in caplog.text
    cells, _ = read_annotations(read_table(source, ReadOptions()), "label", ["text"])
    assert cells == [None, "A", None, "B", None]
    out = augmented(source, ".jsonl")
    assert pd.read_json(out, lines=True)["source_row"].tolist() == [1, 3, 1, 3]
    assert [label for _, label in pairs(training_rows(out))] == ["A", "B", "A", "B"]


def test_with_one_label_accept_and_reject_are_the_classes(saved):
    source = saved(prodigy("A reject", "A accept", "A ignore"), "a.jsonl")
    assert pairs(training_rows(source)) == [
        ("text number 0", "reject"),
        ("text number 1", "accept"),
    ]
    assert training_rows(augmented(source, ".csv")).labels.tolist() == [1, 0, 1, 0]


def test_a_score_for_a_single_class_is_the_label(saved):
    source = saved([{"text": t, "cats": {"GOOD": float(c == "good")}} for _, t, c in ROWS])
    assert [label for _, label in pairs(training_rows(source))] == ["1", "1", "0", "0"]


def test_jira_repeats_names_in_its_header(tmp_path):
    lines = "".join(f"{text},AB-{n},{label},ui,{n % 2},Seen it\n" for n, text, label in ROWS)
    (source := tmp_path / "a.csv").write_text(
        f"Summary,Issue key,Issue Type,Labels,Labels,Comment\n{lines}"
    )
    assert pairs(training_rows(source, label_column="Issue Type")) == [row[1:] for row in ROWS]
    assert training_rows(source, label_column="5").classes == ("0", "1")
    with pytest.raises(UserError, match="two columns named 'Labels'"):
        training_rows(source, label_column="labels")
    assert training_rows(source, label_column="labels", multi_label=True).label_names(0) == [
        "1",
        "ui",
    ]
    out = augmented(source, ".csv", "--label-column=Issue Type")
    assert pd.read_csv(out).iloc[0, 3:5].tolist() == ["ui", 1]
    for path in (source, out):
        with pytest.raises(UserError, match=r"holds the label.*'Issue Type'"):
            training_rows(path)


def test_a_repeated_name_is_not_chosen_unprompted(tmp_path):
    (source := tmp_path / "a.csv").write_text("text,text,label\na,b,c\n")
    with pytest.raises(UserError, match="two columns named 'text'"):
        training_rows(source)


def test_jiras_json(saved):
    issues = [
        {
            "key": f"AB-{n}",
            "fields": {"summary": t, "labels": [], "issuetype": {"id": n, "name": c}},
        }
        for n, t, c in ROWS
    ]
    rows = training_rows(saved({"total": 4, "issues": issues}), label_column="fields.issuetype")
    assert pairs(rows) == [row[1:] for row in ROWS]


def test_a_test_file_of_tasks_needs_no_annotations(saved):
    test = saved([task(n, text) for n, text, _ in ROWS], "test.json")
    config = data.DataConfig(name=str(saved(EXPORTS["label_studio.json"])), test=str(test))
    assert data.load_splits(config, 0).test is None
