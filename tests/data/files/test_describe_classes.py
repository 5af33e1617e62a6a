import pytest

from textgraft import UserError, data
from textgraft.data.files.label_names import as_sentence

ROWS = "text,label\nit broke,0\nthanks a lot,1\nno label here,\nit is late,0\nlovely,1\n"


@pytest.fixture
def read(tmp_path):
    def training_rows(rows=ROWS, **files):
        (tmp_path / "rows.csv").write_text(rows)
        settings = {"use_label_names": True, "use_unlabelled": True, "dev_fraction": 0}
        for key, (name, content) in files.items():
            (tmp_path / name).write_text(content)
            settings[key] = str(tmp_path / name)
        config = data.DataConfig(name=str(tmp_path / "rows.csv"), **settings)
        return data.load_splits(config, 0).train

    return training_rows


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("card_arrival", "This is card arrival."),
        ("BookRestaurant", "This is book restaurant."),
        ("ATMFee", "This is atm fee."),
        *((name, f"This is {name}.") for name in ("cat", "cats", "type", "topics")),
        ("Sci/Tech", "This is sci tech."),
        ("好评", "This is 好评."),
        ("The customer wants their money back.", "The customer wants their money back."),
        *((code, "") for code in ("0", "-1", "2.5", "LABEL_3", "class 7", "Group B", "A", "c12")),
    ],
)
def test_a_name_becomes_a_sentence_unless_it_is_a_code(name, sentence):
    assert as_sentence(name) == sentence


def test_a_hub_datasets_label_text_names_its_numbers(read):
    rows = read("text,label,label_text\nit broke,0,complaint\nthanks,1,kind_words\n")
    assert rows.schema.descriptions == ("This is complaint.", "This is kind words.")


def test_a_synthetic_row_does_not_rename_a_class(read):
    rows = read(
        "text,label,label_text,method,source_row,donor_row,label_probs\n"
        "it broke,0,complaint,original,1,,\nthanks,1,praise,original,2,,\n"
        "it thanks,1,complaint,treemix,1,2,\n"
    )
    assert rows.schema.descriptions == ("This is complaint.", "This is praise.")


@pytest.mark.parametrize(
    "file",
    [
        ("names.csv", "label,description\n1,praise\n0,a complaint\n"),
        ("names.csv", "1,praise\n0,a complaint\n"),
        ("names.tsv", "name\tid\npraise\t1\na complaint\t0\n"),
        ("names.json", '{"1": "praise", "0": "a complaint"}'),
        ("names.jsonl", '{"label": 1, "text": "praise"}\n{"label": 0, "text": "a complaint"}\n'),
    ],
)
def test_descriptions_come_from_a_file(read, file):
    assert read(label_names=file).schema.descriptions == ("This is a complaint.", "This is praise.")


def test_a_label_that_only_has_a_description_is_a_class(read, caplog):
    rows = read(label_names=("names.csv", "7,spam\n1,praise\n"))
    assert rows.schema.descriptions == ("", "This is praise.", "This is spam.")
    assert rows.sizes.tolist() == [2, 2, 0] and "have no training row: '7'" in caplog.text
    with pytest.raises(UserError, match="must have a column of labels, such as '0'"):
        read(label_names=("names.csv", "x,praise\ny,spam\n"))


@pytest.mark.parametrize(
    "file",
    [
        ("more.txt", "well, it works\nsecond text\n"),
        ("more.csv", 'id,Text\n1,"well, it works"\n2,second text\n'),
        ("more.jsonl", '{"text": "well, it works"}\n{"text": "second text", "label": 5}\n'),
    ],
)
def test_unlabelled_rows_come_from_empty_labels_and_from_a_file(read, file):
    rows = read(unlabelled=file)
    assert len(rows) == 4
    assert rows.unlabelled == [("no label here",), ("well, it works",), ("second text",)]
