"""Which offline copies a run gets, and when they come from the cache."""

import json
import shutil

import pytest
from prepared import training_data

import textgraft
from textgraft import configs


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTGRAFT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def copies(toy_model, toy_reviews):
    def texts(name="frozen", **settings):
        common = {"model.name": toy_model, "data.name": toy_reviews, "generator.copies": 1}
        config = configs.load(name, common | settings)
        return [copy.texts for copy in training_data(config).copies]

    return texts


def test_the_same_copies_are_not_made_twice(copies, cache):
    first = copies(**{"augment.method": "typo"})
    (path,) = cache.glob("copies/*.json")
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {"texts": [["from the cache"], *stored["texts"][1:]]}))
    again = copies(**{"augment.method": "typo", "generator.max_requests": 5})
    assert again == [("from the cache",), *first[1:]]


def test_an_edited_wordnet_gives_other_copies(copies, real_wordnet, tmp_path, cache):
    if not real_wordnet.is_dir():
        pytest.skip("needs WordNet as a folder")
    folder = shutil.copytree(real_wordnet, tmp_path / "wordnet")
    settings = {"augment.method": "eda_replace", "generator.wordnet": str(folder)}
    copies(**settings)
    with (folder / "noun.exc").open("a") as file:
        file.write("filmz film\n")
    copies(**settings)
    assert len(list(cache.glob("copies/*.json"))) == 2


@pytest.mark.slow
def test_a_generator_is_fitted_again_in_another_precision_or_with_another_tokenizer(
    toy_model, tmp_path, cache, monkeypatch
):
    folder = shutil.copytree(toy_model, tmp_path / "model")
    settings = configs.GeneratorConfig(name=str(folder), steps=1, batch_size=4)

    def generators(bfloat16):
        monkeypatch.setattr("textgraft.models.layers.hardware.has_bfloat16", lambda: bfloat16)
        textgraft.fit("cbert", ["good film", "bad film"] * 2, [1, 0] * 2, config=settings)
        return len(list(cache.glob("generators/*/generator.json")))

    assert [generators(False), generators(False), generators(True)] == [1, 1, 2]
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"normalizer": None}))
    assert generators(False) == 3


def test_copies_that_replace_their_rows_are_new_in_each_epoch(copies, real_wordnet):
    settings = {"augment.offline": True, "train.epochs": 3, "train.batch_size": 8}
    replacing = copies("plain", **settings, **{"augment.method": "synonym"})
    assert len(replacing) == 3 * 40 and replacing[:40] != replacing[40:80]
    assert len(copies("plain", **settings, **{"augment.method": "eda_swap"})) == 40
