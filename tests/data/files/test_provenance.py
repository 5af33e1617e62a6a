import json
import random
import string

import numpy as np
import pytest

from textgraft import UserError, data


def write(path, method="treemix", originals=True, **changes):
    def row(text, label, method, source, donor, shares):
        names = ("text", "label", "method", "source_row", "donor_row", "label_probs")
        return dict(zip(names, (text, label, method, source, donor, shares), strict=True))

    rows = [
        row(f"{i}", "ab"[i % 2], "original", i, None, {"ab"[i % 2]: 1}) for i in range(20)
    ] * originals
    rows += [
        row(
            f"{i} {(i + 1) % 20}",
            "ab"[i % 2],
            method,
            i,
            (i + 1) % 20,
            {"ab"[i % 2]: 0.75, "ba"[i % 2]: 0.25},
        )
        for i in range(20)
    ]
    rows[-1] |= changes
    path.write_text("".join(json.dumps(row) + "\n" for row in rows[::-1]))
    return str(path)


@pytest.mark.parametrize("sampling", [{}, {"shots": 6}])
def test_only_originals_are_held_out_and_their_copies_are_dropped(tmp_path, caplog, sampling):
    with caplog.at_level("INFO"):
        splits = data.load_splits(data.DataConfig(name=write(tmp_path / "a.jsonl"), **sampling), 0)
    assert [len(text.split()) for (text,) in splits.dev.texts] == [1, 1]
    texts = [text for (text,) in splits.train.texts]
    kept = {text for text in texts if " " not in text}
    assert len(kept) == (12 if sampling else 18)
    copies = {f"{i} {(i + 1) % 20}" for i in range(20) if {str(i), str((i + 1) % 20)} <= kept}
    assert set(texts) - kept == copies
    assert f"{20 - len(copies)} synthetic rows are dropped" in caplog.text
    assert "has seen" not in caplog.text
    np.testing.assert_allclose(
        splits.train.probabilities.max(1), [0.75 if " " in t else 1 for t in texts]
    )


@pytest.mark.parametrize(
    "method",
    [
        "treemix+cbert",
        "eda+relabel",
        "mlm+judge",
        "mlm+keywords",
        "mention_replace+mention_fill",
        "mention_blend",
        "mention_cbert",
    ],
)
def test_copies_by_what_has_seen_the_whole_file_wait_while_rows_are_held_out(
    tmp_path, caplog, method
):
    name = write(tmp_path / "a.jsonl", method)
    splits = data.load_splits(data.DataConfig(name=name, dev=name), 0)
    assert (len(splits.train), len(splits.dev)) == (40, 20) and "has seen" not in caplog.text
    splits = data.load_splits(data.DataConfig(name=name), 0)
    assert (len(splits.train), len(splits.dev)) == (18, 2)
    assert f"the copies by {method} are not trained on" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"originals": False}, "only synthetic rows"),
        ({"label": "a"}, "line 1: the label is not the likeliest"),
        ({"label_probs": {"b": 0.5}}, "must be like"),
        ({"label_probs": "b"}, "must be like"),
        ({"label_probs": {"b": 0.9, "c": 0.1}}, "names 'c'"),
        ({"source_row": None}, "needs its source_row"),
        ({"donor_row": "x"}, "must be a row's number"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        data.load_splits(data.DataConfig(name=write(tmp_path / "a.jsonl", **changes)), 0)


def test_a_file_that_its_user_split_or_trimmed_does_not_leak(tmp_path):
    write(path := tmp_path / "a.jsonl")
    rows = [row for row in map(json.loads, path.read_text().splitlines()) if row["text"] != "5"]
    names = ("text", "label", "method", "source_row")
    path.write_text("".join(json.dumps({name: row[name] for name in names}) + "\n" for row in rows))
    splits = data.load_splits(data.DataConfig(name=str(path), dev=str(path)), 0)
    assert (len(splits.dev), len(splits.train)) == (19, 38)
    assert ("5 6",) not in splits.train.texts


def joined(path, shuffled, second_has_originals=True):
    """Two outputs of `augment`. A copy is its source's text and one more word."""
    rng, rows = random.Random(0), []
    for output in range(2):
        texts = ["".join(rng.choices(string.ascii_lowercase, k=30)) for _ in range(20)]
        own = [
            {"text": text, "label": "ab"[i % 2], "source_row": i} for i, text in enumerate(texts)
        ]
        if output and not second_has_originals:  # Its rows are there, but carry no numbers.
            rows += [row | {"source_row": None} for row in own]
        else:
            rows += [row | {"method": "original"} for row in own]
        rows += [row | {"text": row["text"] + " x", "method": "eda"} for row in own]
    if shuffled:
        rng.shuffle(rows)
    path.write_text("\n".join(map(json.dumps, rows)))
    return data.load_splits(data.DataConfig(name=str(path), dev_fraction=0.3), 0)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("shuffled", [False, True])
def test_in_joined_outputs_no_copy_of_a_held_out_row_is_trained_on(tmp_path, shuffled, numbered):
    splits = joined(tmp_path / "a.jsonl", shuffled, numbered)
    copies = {text.removesuffix(" x") for (text,) in splits.train.texts if text.endswith(" x")}
    assert len(splits.dev) == 12 and copies.isdisjoint(text for (text,) in splits.dev.texts)
    assert len(copies) == 28 if numbered and not shuffled else len(copies) > 10
