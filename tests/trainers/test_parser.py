import random

import pytest

import textgraft
from textgraft import configs, data
from textgraft.data import Span
from textgraft.data.parsing.treebank import Sentence
from textgraft.trainers.parser import bracket_scores
from textgraft.trainers.workdir.checkpoints import Checkpoints


def test_f1_leaves_out_the_whole_sentence():
    gold = Sentence(
        list("abcde"), list("XXXXX"), [Span(0, 5, "S"), Span(0, 2, "NP"), Span(2, 5, "VP")]
    )
    found = [Span(0, 5, "S"), Span(0, 2, "NP"), Span(2, 5, "PP"), Span(3, 5, "NP")]
    assert bracket_scores([gold], [found]) == pytest.approx(
        {"f1": 4 / 5, "precision": 2 / 3, "recall": 1, "labelled_f1": 2 / 5, "sentences": 1}
    )


@pytest.mark.slow
def test_a_head_retrains_on_any_treebank_resumes_and_parses(toy_model, tmp_path, monkeypatch):
    rng = random.Random(0)

    def noun_phrase():
        adjectives = " (JJ good)" * rng.randrange(3)
        return f"(NP (DT the){adjectives} (NN {rng.choice(['film', 'plot', 'cast'])}))"

    for name, count in (("train", 600), ("test", 20)):
        trees = (f"(S {noun_phrase()}\n  (VP (VB was) {noun_phrase()}))\n" for _ in range(count))
        (tmp_path / f"{name}.mrg").write_text("".join(trees))
    settings = {"treebank.path": tmp_path, "treebank.test": "test", "treebank.silver": ""}
    sizes = {"encoder": toy_model, "depth": 1, "hidden": 32, "epochs": 6, "learning_rate": 0.01}
    config = configs.load("english_parser", settings | sizes)

    saved, save = [], Checkpoints.save

    def interrupting(self, epoch, state):
        save(self, epoch, state)
        saved.append(epoch)
        if epoch == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", interrupting)
    with pytest.raises(KeyboardInterrupt):
        textgraft.train(config, tmp_path / "run")
    results = textgraft.train(config, tmp_path / "run")
    assert saved == [1, 2, 3, 4, 5, 6]
    assert results["test"]["test"]["labelled_f1"] == 1

    (tmp_path / "run" / "parser.safetensors").write_bytes(b"")
    assert textgraft.train(config, tmp_path / "run") == results and len(saved) == 6

    retrained = data.ParserConfig(path=str(tmp_path / "run" / "parser.safetensors"))
    (parse,) = data.parse_texts(["the good film was the plot"], retrained)
    assert parse.spans == [(0, 6, "S"), (0, 3, "NP"), (3, 6, "VP"), (4, 6, "NP")]
