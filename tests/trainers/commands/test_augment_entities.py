"""`augment` on rows with entities: each form is written as it came, and reads back."""

import json

import pandas as pd
import pytest
import yaml
from entity_files import ENTITIES, FILES, INTENTS, MARKED, RASA, TAG_NAMES, TAGS, TEXTS, mentions

import textgraft
from textgraft import launch
from textgraft.data.files.marked import read_entities
from textgraft.data.files.options import ReadOptions
from textgraft.data.files.tables import Table
from textgraft.data.splits import DataConfig, read_dataset

MENTIONS = list(map(mentions, TEXTS, ENTITIES))
SAME_SUFFIX = {".txt": ".conll", ".tsv": ".conll"}


@pytest.fixture
def augment(tmp_path):
    def augment(name, suffix, *flags, content=None, method=("typo", "--rate=0.5")):
        (source := tmp_path / name).write_text(content or FILES[name], "utf-8")
        out = tmp_path / f"out{suffix}"
        assert (
            launch.main(["augment", str(source), f"--out={out}", "--method", *method, *flags]) == 0
        )
        return out

    return augment


def read_back(out):
    """Asserts that the copies have their sources' mentions and intents."""
    rows = read_dataset(DataConfig(name=str(out))).everything
    sources = rows.origins.parents[:, 0].tolist()
    assert sources == [0, 1, 2, 3] * 2 and rows.origins.synthetic.sum() == 4
    assert [
        mentions(*row, own) for row, own in zip(rows.texts, rows.entities, strict=True)
    ] == MENTIONS * 2
    assert [rows.classes[label] for label in rows.labels] == INTENTS * 2
    assert rows.entities[:4] == ENTITIES != rows.entities[4:]
    return rows


def records_of(out):
    return [json.loads(line) for line in out.read_text("utf-8").splitlines()]


@pytest.mark.parametrize("name", FILES)
def test_each_form_reads_back(augment, name):
    suffix = name[name.index(".") :]
    read_back(augment(name, SAME_SUFFIX.get(suffix, suffix)))


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        *(("studio.json", suffix) for suffix in (".conll", ".yml", ".csv", ".parquet")),
        *(("tabs.conll", suffix) for suffix in (".yml", ".jsonl", ".csv", ".parquet", ".xlsx")),
        *(("nlu.yml", suffix) for suffix in (".conll", ".jsonl", ".parquet")),
        ("offsets.jsonl", ".parquet"),
    ],
)
def test_another_suffix_reads_back(augment, name, suffix):
    read_back(augment(name, suffix))


def test_conll_keeps_its_layout_and_a_copy_has_no_stale_columns(augment):
    first, original, *_, copy, _ = augment("four.txt", ".conll").read_text().split("\n\n")
    assert first == "-DOCSTART- -X- -X- O"
    assert original.startswith(
        "# intent = book\n# method = original\n# source_row = 0\nbook NN B-NP O"
    )
    assert "\nCasa _ _ B-place\nVerde _ _ I-place\n" in copy


def test_the_scheme_is_kept(augment):
    assert augment("bilou.tsv", ".conll").read_text().count("Casa\tB-place\nVerde\tL-place") == 4


def test_what_describes_the_old_text_is_renewed_or_emptied(augment):
    copy = records_of(augment("prodigy.jsonl", ".jsonl"))[-1]
    assert all(copy["text"][t["start"] : t["end"]] == t["text"] for t in copy["tokens"])
    place = copy["spans"][0]
    assert [copy["tokens"][place[key]]["text"] for key in ("token_start", "token_end")] == [
        "Casa",
        "Verde",
    ]
    assert records_of(augment("relations.jsonl", ".jsonl", "--overwrite"))[-1]["relations"] == []
    copy = records_of(augment("studio.json", ".jsonl", "--overwrite"))[-1]
    assert copy["predictions"] == [{"result": []}]
    copy = records_of(augment("tokens.jsonl", ".jsonl", "--overwrite"))[-1]
    assert copy["pos"] == [None] * len(copy["tokens"])


def test_rasas_other_blocks_survive(augment):
    written, given = yaml.safe_load(augment("nlu.yml", ".yml").read_text()), yaml.safe_load(RASA)
    assert written["version"] == "3.1" and written["nlu"][-2:] == given["nlu"][1::2]
    assert written["nlu"][0]["examples"][0]["text"] == next(iter(MARKED))


def test_a_role_stays_in_its_place_and_a_value_with_its_mention():
    text = 'from [NYC]{"entity": "city", "role": "from", "value": "New York"} to [LA](city:L.A.)'
    marked = read_entities(Table("rows", {"text": [text]}), ReadOptions())
    written = marked.write({}, 0, "from Oslo to LA", ((5, 9, "city"), (13, 15, "city")))
    assert written["text"] == (
        'from [Oslo]{"entity": "city", "role": "from"} to [LA]{"entity": "city", "value": "L.A."}'
    )


def test_offsets_in_utf_16_are_written_as_characters(augment):
    span = {"start": 13, "end": 17, "text": "Oslo", "label": "city"}
    content = json.dumps({"text": "😀 flying to Oslo", "spans": [span]})
    for record in records_of(augment("a.jsonl", ".jsonl", content=content)):
        assert record["text"][record["spans"][0]["start"] :] == "Oslo"


@pytest.mark.parametrize("name", ["offsets.jsonl", "tokens.jsonl", "inline.csv", "tabs.conll"])
def test_without_entities_none_is_written(augment, name):
    records = records_of(augment(name, ".jsonl", "--no-entities"))
    assert [record["text"] for record in records[:4]] == TEXTS
    assert list(records[-1])[:3] == ["text", "intent", "method"]


def test_new_mentions_are_marked_and_balance_counts_types(augment):
    content = "".join(line for line in FILES["tabs.conll"].splitlines(True) if line[0] != "#")
    out = augment("a.conll", ".conll", "--balance", content=content, method=["mention_replace"])
    rows = read_dataset(DataConfig(name=str(out))).everything
    assert rows.strata.sum(axis=0).min() >= 4
    for (text,), entities in zip(rows.texts, rows.entities, strict=True):
        assert set(mentions(text, entities)) <= {one for own in MENTIONS for one in own}


def test_rows_may_have_several_labels_too(augment):
    content = FILES["offsets.jsonl"].replace('"book"', '["book", "food"]')
    copy = records_of(augment("a.jsonl", ".jsonl", content=content))[4]
    assert copy["intent"] == ["book", "food"]
    assert mentions(copy["text"], copy["entities"]) == MENTIONS[0]


def test_the_preview_shows_the_mentions(tmp_path, capsys):
    (source := tmp_path / "a.yml").write_text(RASA)
    assert launch.main(["augment", str(source), "--method=typo", "--preview"]) == 0
    assert "(ask 1.00)  [place: the old mill, day: Sunday]" in capsys.readouterr().out


def test_from_python():
    options = {"method": "typo", "options": {"rate": 0.5}, "originals": False}
    rows = textgraft.augment_data(TEXTS, INTENTS, entities=ENTITIES, **options)
    assert [mentions(row["text"], row["entities"]) for row in rows] == MENTIONS
    frame = pd.DataFrame({"tokens": map(str.split, TEXTS), "ner_tags": map(str.split, TAGS)})
    made = textgraft.augment_data(frame, **options)
    for tokens, tags, own in zip(made.tokens, made.ner_tags, MENTIONS, strict=True):
        tagged = [token for token, tag in zip(tokens, tags, strict=True) if tag != "O"]
        assert tagged == " ".join(mention for mention, _ in own).split()
    assert "ner_tags" not in textgraft.augment_data(frame, entities=False, **options)


@pytest.mark.peers
def test_spacy_loads_the_output(augment):
    spacy = pytest.importorskip("spacy")
    from spacy.training.converters import conll_ner_to_docs

    method, nlp = ("eda_delete", "--rate=0.3"), spacy.blank("en")
    for record in records_of(augment("offsets.jsonl", ".jsonl", method=method)):
        spans = [nlp(record["text"]).char_span(*entity) for entity in record["entities"]]
        assert [(span.text, span.label_) for span in spans] == MENTIONS[record["source_row"]]
    lines = augment("tabs.conll", ".conll", method=method).read_text().splitlines(True)
    content = "".join(line for line in lines if not line.startswith("# "))  # It reads no comments.
    docs = conll_ner_to_docs(content, n_sents=1, no_print=True)
    assert [[(span.text, span.label_) for span in doc.ents] for doc in docs] == MENTIONS * 2


@pytest.mark.peers
def test_datasets_loads_the_output_and_keeps_its_features(augment, tmp_path):
    datasets = pytest.importorskip("datasets")
    for name in ("tokens.jsonl", "prodigy.jsonl", "offsets.jsonl"):
        out = augment(name, ".jsonl", "--overwrite")
        loaded = datasets.Dataset.from_json(str(out), cache_dir=str(tmp_path / f"{name}.cache"))
        made = textgraft.augment_data(
            loaded.select_columns([n for n in loaded.column_names if n in FILES[name]]),
            method="typo",
        )
        assert len(loaded) == 8 < len(made)
    tags = datasets.Sequence(datasets.ClassLabel(names=TAG_NAMES))
    columns = {
        "tokens": [text.split() for text in TEXTS],
        "ner_tags": [own.split() for own in TAGS],
    }
    dataset = datasets.Dataset.from_dict(columns).cast_column("ner_tags", tags)
    made = textgraft.augment_data(dataset, method="eda_delete", options={"rate": 0.5})
    assert made.features["ner_tags"] == tags
    last = made[-1]
    tagged = [(w, TAG_NAMES[t]) for w, t in zip(last["tokens"], last["ner_tags"], strict=True) if t]
    assert tagged == [("Casa", "B-place"), ("Verde", "I-place"), ("Monday", "B-day")]


def test_nested_entities_leave_their_neighbours_alone(augment):
    first = {"text": TEXTS[0], "gold": {"entities": ENTITIES[0], "by": "ann"}}
    content = "\n".join(map(json.dumps, [first, {"text": "hello there", "gold": {"by": "bo"}}]))
    *_, copy, other = records_of(augment("a.jsonl", ".jsonl", content=content))
    assert mentions(copy["text"], copy["gold"]["entities"]) == MENTIONS[0]
    assert other["gold"] == {"by": "bo", "entities": []}


def test_what_has_no_place_in_the_output_is_refused(tmp_path, capsys):
    tokens = [{"orth": "flying", "ner": "O"}, {"orth": "Oslo", "ner": "U-city"}]
    for record, suffix, message in [
        ({"text": "flying Oslo", "tokens": tokens}, ".jsonl", "spread over the items of a list"),
        ({"text": "flying Oslo", "spans": [[7, 11, "city"]]}, ".yml", "one intent a row"),
        ({"text": "flying Oslo"}, ".conll", "CoNLL is for rows with entities"),
    ]:
        (source := tmp_path / "a.jsonl").write_text(json.dumps(record))
        flags = [f"--out={tmp_path}/b{suffix}", "--method=typo", "--rate=0.9"]
        assert launch.main(["augment", str(source), *flags]) == 2
        assert message in capsys.readouterr().err
