import subprocess
import sys
import types

import jax
import numpy as np
import pytest
import toys

from textgraft import UserError, data, models
from textgraft.models import Layout
from textgraft.models.hf.hub import without_safetensors


def test_real_weights_fill_a_mask(hub_model):
    name = hub_model("google/bert_uncased_L-2_H-128_A-2")
    tokenizer = data.load_tokenizer(name)
    batch = data.encode(["he lives in the united states ."], [0], tokenizer).batch([0])
    ids = batch.ids.copy()
    ids[0, 6] = tokenizer.backend.token_to_id("[MASK]")
    model = models.load_masked_lm(name)
    logits = jax.jit(type(model).__call__)(model, ids, batch.segments, Layout.padded(batch.mask))
    assert tokenizer.backend.id_to_token(int(logits[0, 6].argmax())) == "states"


def test_only_the_new_layers_depend_on_the_seed(toy_model):
    first, second = (models.load_classifier(toy_model, 2, seed=seed) for seed in (0, 1))
    differing = {
        jax.tree_util.keystr(path[:2], simple=True, separator=".")
        for (path, a), b in zip(
            jax.tree.leaves_with_path(first), jax.tree.leaves(second), strict=True
        )
        if (a != b).any()
    }
    assert differing == {"pooler.kernel", "output.kernel"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            {"without": ["encoder.layer.1.output.dense.bias"]},
            "lacks the weight encoder.layer.1.out",
        ),
        ({"extra": {"adapter.weight": np.ones(1, np.float32)}}, "does not explain: adapter.weight"),
        ({"num_hidden_layers": 1}, "does not explain: encoder.layer.1"),
        ({"intermediate_size": 8}, "has the shape"),
        ({"model_type": "gpt2"}, "is a 'gpt2' model"),
        ({"hidden_act": "relu"}, 'hidden_act = "relu"'),
        ({"position_embedding_type": "relative_key"}, 'position_embedding_type = "relative_key"'),
        ({"position_embedding_type": "sans_pos"}, 'position_embedding_type = "sans_pos"'),
        ({"is_decoder": True}, "is_decoder = true"),
        ({"is_causal": True}, "is_causal = true"),
        ({"model_type": "distilbert", "activation": "relu", "hidden_act": "gelu"}, '= "relu"'),
        ({"model_type": "mpnet", "relative_attention_num_buckets": 16}, "num_buckets = 16"),
        ({"without": ["cls."]}, "no masked-LM head"),
        ({"tie_word_embeddings": False}, "does not tie"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, damage, message):
    with pytest.raises(UserError, match=message):
        models.load_masked_lm(str(toys.write_model(tmp_path, **damage)))


def test_missing_and_damaged_files_are_named(tmp_path):
    with pytest.raises(UserError, match="no model folder"):
        models.load_classifier(str(tmp_path / "absent"), 2)
    with pytest.raises(UserError, match=r"no config\.json"):
        models.load_classifier(str(tmp_path), 2)
    weights = toys.write_model(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UserError, match="damaged"):
        models.load_classifier(str(tmp_path), 2)
    weights.unlink()
    with pytest.raises(UserError, match=r"no model\.safetensors"):
        models.load_classifier(str(tmp_path), 2)


def test_a_revision_reaches_the_hub_client(toy_model, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda repo, revision, **_: asked.append((repo, revision)) or toy_model,
    )
    assert models.load_classifier("some/toy@refs/pr/4", 2).output.out_features == 2
    assert set(asked) == {("some/toy", "refs/pr/4")}


@pytest.mark.parametrize(
    ("found", "message"),
    [(["refs/pr/7"], r"name the model some/old@refs/pr/7\."), ([], "some/old@refs/pr/NUMBER")],
)
def test_a_model_with_only_pickles_is_told_where_its_safetensors_are(monkeypatch, found, message):
    requests = [types.SimpleNamespace(git_reference=own, status="open") for own in found]
    monkeypatch.setattr("huggingface_hub.HfApi.get_repo_discussions", lambda *_, **__: requests)
    with pytest.raises(UserError, match=message):
        raise without_safetensors("some/old")


@pytest.mark.slow
def test_a_vocab_file_loads_with_no_model_type_and_no_word_of_torch(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nfine\n")
    script = "import sys; from textgraft import data; print(len(data.load_tokenizer(sys.argv[1])))"
    ran = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("6\n", "")
