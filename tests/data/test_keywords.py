import numpy as np
import pytest

import textgraft
from textgraft import UserError, data
from textgraft.data.keywords import find_keywords

THINGS = ["today", "please", "soon", "again", "now", "quickly", "first", "here"]
TEXTS = [f"I want a {kind} card {thing}" for kind in ("virtual", "spare") for thing in THINGS]
LABELS = ["get_virtual"] * 8 + ["order_card"] * 8


def test_the_words_of_one_class_and_of_the_labels_names_are_keywords():
    rows = data.Examples.of([(t,) for t in TEXTS], np.eye(2).repeat(8, 0), sorted(set(LABELS)))
    assert set(find_keywords(rows)) == {"virtual", "spare", "card"}


def test_no_edit_touches_them():
    options = {"method": "eda_delete", "n": 4, "options": {"rate": 0.5}, "protect_keywords": True}
    rows = textgraft.augment_data(TEXTS, LABELS, originals=False, **options)
    kept = [" ".join(TEXTS[row["source_row"]].split()[3:5]) in row["text"] for row in rows]
    assert len(rows) > 32 and all(kept)
    with pytest.raises(UserError, match="two or more labels"):
        textgraft.augment_data(TEXTS, **options)


def test_among_several_labels_each_has_its_own_keywords():
    labels = np.column_stack([np.arange(16) < 8, np.ones(16)])
    rows = data.Examples.of([(t,) for t in TEXTS], labels, ["a", "b"], "multi_label")
    assert find_keywords(rows) == ["virtual"]
