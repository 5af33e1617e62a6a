import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import toys
import workers

from textgraft import Collator, UserError, augment, data

TEXTS = [
    "the film was very good and the cast was good",
    "a bad plot and a very bad film",
    "good cast good plot very good film",
    "the plot was not a good plot",
]
LABELS = ["good", "bad", "good", "bad"]
ROWS = [0, 1, 2, 3]


@pytest.fixture
def make(toy_tokenizer):
    def collator(method="randmix", texts=TEXTS, labels=LABELS, **options):
        options = {"return_tensors": "np", "max_length": 32} | options
        return Collator(method, texts, labels, toy_tokenizer, **options)

    return collator


def words(batch, tokenizer):
    return tokenizer.backend.decode_batch(batch["input_ids"].tolist())


def listed(batch):
    return {name: values.tolist() for name, values in batch.items()}


def test_a_batch_has_the_rows_and_then_copies_with_mixed_labels(make, toy_tokenizer):
    collator = make(soft_labels=True)
    batch = collator(ROWS)
    assert collator.classes == ("bad", "good") and list(collator.train_rows) == ROWS
    assert set(batch) == {"input_ids", "attention_mask", "labels"}
    texts = words(batch, toy_tokenizer)
    assert texts[:4] == TEXTS and len(texts) == 8 and texts[4:] != TEXTS
    assert (batch["attention_mask"] == (batch["input_ids"] != toy_tokenizer.pad_id)).all()
    assert batch["attention_mask"][:, -1].any()
    assert batch["labels"].dtype == np.float32 and np.allclose(batch["labels"].sum(1), 1)
    assert batch["labels"][:4].argmax(1).tolist() == [1, 0, 1, 0]
    assert batch["labels"][4:].max(1).min() < 1
    assert len(collator([0, 1, 2])["labels"]) == 6  # The row that fills it up to four is left out.


@pytest.mark.parametrize(
    "labels", [[[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]], [["card", "lost"], ["fee"]]]
)
def test_several_labels_a_row_are_floats(make, labels):
    collator = make("concat", TEXTS[:2], labels)
    batch = collator([0, 1])
    assert batch["labels"].dtype == np.float32
    assert batch["labels"].tolist() == [[1, 0, 1], [0, 1, 0], [1, 1, 1], [1, 1, 1]]
    assert collator(collator.eval_rows(TEXTS[:1], labels[1:]))["labels"].tolist() == [[0, 1, 0]]
    with pytest.raises(UserError, match="randmix cannot work with several labels"):
        make("randmix", TEXTS[:2], labels)


def test_default_labels_are_classes_drawn_from_the_soft_ones(make):
    collator = make(augment.label_smoothing(epsilon=0.5))
    drawn = collator([0] * 1024)["labels"]
    assert drawn.dtype == np.int64 and drawn.mean() == pytest.approx(0.75, abs=0.05)


def test_draws_follow_the_seed_and_are_new_in_each_epoch(make):
    def epochs(collator):
        return [listed(collator(ROWS)) for _ in range(3)]

    first = epochs(make())
    assert first[0] != first[1] != first[2] != first[0]
    assert epochs(make()) == first != epochs(make(seed=1))


def test_it_pickles_after_use(make):
    collator = make()
    collator(ROWS)
    assert listed(pickle.loads(pickle.dumps(collator))(ROWS)) == listed(collator(ROWS))


def test_pairs_are_parsed_and_get_segments(make, toy_tokenizer):
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    parses = [tuple(toys.parse(text, (0, 2)) for text in pair) for pair in pairs]
    batch = make("treemix", pairs, parses=parses)(ROWS)
    assert len(batch["input_ids"]) == 8
    closing = batch["input_ids"] == toy_tokenizer.pair[1][0]
    second = (closing.cumsum(1) - closing == 1).astype(int)
    assert batch["token_type_ids"].tolist() == second.tolist()


def test_unchanged_copies_are_left_out_unless_nothing_else_is_there(make, toy_tokenizer):
    assert words(make(options={"max_ratio": 0})(ROWS), toy_tokenizer) == TEXTS
    copies = augment.without_originals(augment.chain())
    assert words(make(copies)(ROWS), toy_tokenizer) == TEXTS


def test_evaluation_rows_are_not_augmented(make, toy_tokenizer):
    collator = make(soft_labels=True)
    batch = collator(collator.eval_rows(TEXTS[::2], ["good", "good"]))
    assert words(batch, toy_tokenizer) == TEXTS[::2] and batch["labels"].tolist() == [1, 1]
    assert "labels" not in collator(collator.eval_rows(TEXTS))
    with pytest.raises(UserError, match="Unknown class 'fine'"):
        collator.eval_rows(["a film"], ["fine"])
    with pytest.raises(UserError, match="all be single texts, or all pairs"):
        collator.eval_rows([("a film", "a plot")])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "embedmix"}, "yields no tokens"),
        ({"method": augment.tmix()}, "yields no tokens"),
        ({"method": "ssmix"}, "classifier's gradients"),
        ({"method": "typo"}, "writes strings"),
        ({"method": "randmix+relabel"}, "needs a teacher"),
        ({"method": "randmax"}, "Did you mean 'randmix'"),
        ({"method": augment.aeda(data.word_tokenizer(TEXTS))}, "another vocabulary"),
        ({"method": augment.randmix(), "options": {"max_ratio": 1}}, "for a method's name"),
        ({"texts": "one text"}, "list of texts"),
        ({"labels": ["good"]}, "There are 4 texts"),
        ({"seed": -1}, "The seed must be"),
        ({"return_tensors": "tf"}, "return_tensors is"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(make, arguments, message):
    with pytest.raises(UserError, match=message):
        make(**arguments)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([{"text": "a film"}], "collator.train_rows"), ([4], "no row 4"), ([], "at least one row")],
)
def test_rows_of_another_dataset_are_refused(make, rows, message):
    with pytest.raises(UserError, match=message):
        make()(rows)


def test_torch_is_needed_only_for_its_tensors(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert len(make("none")(ROWS)["labels"]) == 4
    with pytest.raises(UserError, match="torch is not installed"):
        make("none", return_tensors="pt")(ROWS)


@pytest.mark.peers
@pytest.mark.parametrize("accumulated", [1, 2])
def test_trainer_minimises_the_mean_cross_entropy(toy_model, tmp_path, accumulated):
    import torch
    import transformers

    without_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        toy_model, num_labels=3, **without_dropout
    )
    model.classifier.bias.data = torch.tensor([2.0, 0.0, -1.0])
    tokenizer = transformers.AutoTokenizer.from_pretrained(toy_model)
    collator = Collator(augment.label_smoothing(epsilon=0.3), TEXTS, [0, 1, 2, 2], tokenizer)
    settings = transformers.TrainingArguments(
        tmp_path,
        max_steps=1,
        learning_rate=0,
        per_device_train_batch_size=4 // accumulated,
        gradient_accumulation_steps=accumulated,
        dataloader_pin_memory=False,
    )
    trainer = transformers.Trainer(model, settings, **collator.for_trainer())

    logits = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.detach()
    labels, loss = torch.tensor([0, 1, 2, 2]), torch.nn.functional.cross_entropy
    expected = loss(logits, labels, label_smoothing=0.3).item()
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-4)
    scores = trainer.evaluate(collator.eval_rows(TEXTS, [0, 1, 2, 2]))
    assert scores["eval_loss"] == pytest.approx(loss(logits, labels).item(), rel=1e-4)
    assert np.allclose(trainer.predict(collator.eval_rows(TEXTS)).predictions, logits, atol=1e-5)

    plain = {"train_dataset": collator.train_rows, "data_collator": collator}
    transformers.Trainer(model, settings, **plain).train()
    assert model.config.problem_type == "single_label_classification"


@pytest.mark.peers
@pytest.mark.parametrize("accumulated", [1, 2])
def test_trainer_minimises_the_models_own_loss_for_several_labels(toy_model, tmp_path, accumulated):
    import transformers

    without_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        toy_model, num_labels=3, **without_dropout
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(toy_model)
    collator = Collator("none", TEXTS, [["a", "b"], [], ["c"], ["a"]], tokenizer)
    settings = transformers.TrainingArguments(
        tmp_path,
        max_steps=1,
        learning_rate=0,
        per_device_train_batch_size=4 // accumulated,
        gradient_accumulation_steps=accumulated,
        dataloader_pin_memory=False,
    )
    loss = transformers.Trainer(model, settings, **collator.for_trainer()).train().training_loss
    assert loss == pytest.approx(model(**collator(ROWS)).loss.item(), rel=1e-4)
    assert model.config.problem_type == "multi_label_classification"


@pytest.mark.peers
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
    ],
)
def test_a_batch_is_what_the_tokenizer_of_transformers_gives(hub_model, name):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(hub_model(name), add_prefix_space=True)
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    batch = Collator("none", pairs, LABELS, tokenizer)(ROWS)
    expected = dict(tokenizer(TEXTS, TEXTS[::-1], padding=True))
    assert listed(batch) == expected | {"labels": [1, 0, 1, 0]}


@pytest.mark.peers
def test_workers_work_or_say_why_not(toy_model):
    """In a process of its own, because it matters whether JAX has been used."""
    script = [sys.executable, workers.__file__, toy_model]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    done = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        ([["to", "New", "York"], ["to", "Rome"]], [[0, 1, 2], [0, 1]]),
        ([["to", "Rome"], ["Oslo", "now"]], [["O", "B-city"], ["B-city", "O"]]),
        (["to New York", "Rome"], [["O", "B-city", "I-city"], ["B-city"]]),
        ([{"tokens": ["to", "Rome"], "ner_tags": [0, 1]}], [0]),
    ],
)
def test_tokens_and_tags_are_refused(make, texts, labels):
    with pytest.raises(UserError, match=r"cannot tag tokens.*augment_data"):
        make("eda_swap", texts, labels)


def test_labels_that_only_look_like_tags_are_several_labels(make):
    collator = make("eda_swap", TEXTS[:2], [["B-movie"], ["B-movie", "E-book"]])
    assert collator.classes == ("B-movie", "E-book")
