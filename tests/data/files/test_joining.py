import pytest

from textgraft import UserError, data

NAMES = "label,description\nrefund,wants money back\nlogin,cannot log in\n"
INBOX = "hello, my money\nno way in\nhi, there\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def training_rows(files, names=None, **settings):
        for name, content in (files | (names or {})).items():
            (tmp_path / name).write_text(content)
        first, *more = files
        settings |= {"use_unlabelled": True, "dev_fraction": 0, "label_names": names and min(names)}
        return data.load_splits(data.DataConfig(name=first, more=tuple(more), **settings), 0).train

    return training_rows


def labels(rows):
    return {text: rows.label_names(row) for row, (text,) in enumerate(rows.texts)}


@pytest.mark.parametrize(
    "texts",
    [
        {"a.txt": INBOX},
        {"a.csv": 'text,day\n"hello, my money",mon\nno way in,tue\n"hi, there",mon\n'},
        {"a.csv": 'text,label\n"hello, my money",\nno way in,\n"hi, there",\n'},
    ],
)
def test_with_names_a_file_needs_no_labels(read, texts):
    rows = read(texts, {"n.csv": NAMES})
    assert (len(rows), rows.classes) == (0, ("refund", "login"))
    assert rows.schema.descriptions == ("This is wants money back.", "This is cannot log in.")
    assert [text for (text,) in rows.unlabelled] == INBOX.splitlines()


@pytest.mark.parametrize(
    "names",
    [
        {"n.txt": "refund\nlogin\n"},
        {"n.csv": "name\nrefund\nlogin\n"},
        {"n.csv": "refund,money back\nlogin,cannot log in\n"},
        {"n.tsv": "description\tlabel\npay\trefund\nkey\tlogin\n"},
        {"n.json": '{"refund": "money back", "login": "cannot log in"}'},
    ],
)
@pytest.mark.parametrize("texts", [{"a.txt": INBOX}, {"a.csv": "text,queue\nno way in,login\n"}])
def test_the_names_give_the_classes_that_the_rows_lack(read, texts, names):
    assert sorted(read(texts, names).classes) == ["login", "refund"]


@pytest.mark.parametrize(
    ("names", "message"),
    [("refund\n", "needs two classes"), ("refund\nLABEL_1\n", "does not say what it is")],
)
def test_names_that_cannot_make_a_classifier_are_refused(read, names, message):
    with pytest.raises(UserError, match=message):
        read({"a.txt": INBOX}, {"n.txt": names})


def test_a_later_file_labels_some_texts_and_may_bring_a_new_class(read, caplog):
    answers = 'text,prediction,label\nno way in,refund,Login\n"hi, there",login,other\nnew,login,\n'
    rows = read({"a.txt": INBOX, "b.csv": answers}, {"n.csv": NAMES})
    assert labels(rows) == {"no way in": ["Login"], "hi, there": ["other"]}
    assert rows.unlabelled == [("hello, my money",), ("new",)]
    assert rows.classes == ("Login", "other", "refund")
    assert "mistakes: 'other' (b.csv, line 3)." in caplog.text


def test_files_may_differ_in_their_columns_and_formats(read):
    old = "body,queue\nmy money back,refund\nno way in,login\n"
    rows = read(
        {"a.csv": old, "b.jsonl": '{"body": "pay me", "prediction": "x", "queue": "refund"}'}
    )
    assert labels(rows) == {
        "my money back": ["refund"],
        "no way in": ["login"],
        "pay me": ["refund"],
    }


def test_rows_with_several_labels_join_in_any_form(read):
    old = "text,a,b,c\none,1,1,0\ntwo,0,1,1\nthree,1,0,0\n"
    rows = read({"a.csv": old, "b.csv": "text,prediction,label\nfour,[],a|c\nfive,[],b\nsix,[],\n"})
    assert [*labels(rows).values()] == [["a", "b"], ["b", "c"], ["a"], ["a", "c"], ["b"]]
    assert rows.unlabelled == [("six",)]


def test_files_that_cannot_be_joined_are_refused(read):
    copies = "text,label,method,source_row\na,x,original,1\nb,y,original,2\n"
    with pytest.raises(UserError, match=r"b\.csv is augmented"):
        read({"a.txt": INBOX, "b.csv": copies})
    with pytest.raises(UserError, match="holds no labels"):
        read({"a.txt": INBOX, "b.csv": "text,prediction,label\nno way in,refund,\n"})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("column", ["source", "prediction"])
def test_a_column_of_an_unlabelled_file_makes_no_classes(read, order, column):
    inbox = f"text,{column}\n" + "".join(f"text {n},{['web', 'mail'][n % 2]}\n" for n in range(20))
    files = [("a.csv", "text,label\npay me,refund\nno way in,login\n"), ("u.csv", inbox)]
    rows = read(dict(files[::order]))
    assert (rows.classes, len(rows.unlabelled)) == (("login", "refund"), 20)


def test_any_of_the_files_may_have_a_text_a_line(read):
    rows = read({"a.csv": "text,label\npay me,refund\nlet me in,login\n", "b.txt": INBOX})
    assert [text for (text,) in rows.unlabelled] == INBOX.splitlines()


@pytest.mark.parametrize("head", ["Label ID,Label description", "team,what it handles"])
def test_an_unusual_header_of_the_names_makes_no_class(read, head):
    names = {"n.csv": NAMES.replace("label,description", head)}
    rows = read({"a.csv": "text,label\npay me,refund\nlet me in,login\n"}, names)
    assert rows.classes == ("login", "refund")


def test_a_first_label_that_could_be_a_header_is_kept_or_reported(read, caplog):
    names = "text,questions about SMS messages\nlogin,cannot log in\n"
    assert read({"a.txt": INBOX}, {"n.csv": names}).classes == ("text", "login")
    assert read({"a.txt": INBOX}, {"n.txt": "code\ndesign\nsales\n"}).classes == ("design", "sales")
    assert "'code' is taken for a header" in caplog.text
