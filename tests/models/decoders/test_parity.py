"""GPT-2, BART, T5 and Marian against transformers' PyTorch models."""

import io
import json

import jax
import numpy as np
import pytest
import sentencepiece

from textgraft.models import Layout
from textgraft.models.decoders.load import load_transformer
from textgraft.models.decoders.search import Prompts, Search, decode
from textgraft.models.decoders.tokenizer import load_generation_tokenizer
from textgraft.models.packing import padded

pytestmark = pytest.mark.peers

TEXTS = [
    "translate English to German: The film's second half drags, but the cast is superb.",
    "translate English to French: A café in Zürich",
    "It was short.",
]
STEPS = 12


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def transformers(torch):
    return pytest.importorskip("transformers")


@pytest.fixture
def marian(tmp_path, torch, transformers):
    """A random model, with the settings and the tokenizer's files of opus-mt."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=model,
        vocab_size=50,
        bos_id=-1,
        eos_id=0,
        unk_id=1,
        hard_vocab_limit=False,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    vocabulary = [*map(pieces.id_to_piece, range(len(pieces))), "<pad>"]
    files = [tmp_path / name for name in ("source.spm", "target.spm", "vocab.json")]
    for file in files[:2]:
        file.write_bytes(model.getvalue())
    files[2].write_text(json.dumps({piece: index for index, piece in enumerate(vocabulary)}))
    transformers.MarianTokenizer(*map(str, files)).save_pretrained(tmp_path)

    torch.manual_seed(0)
    sizes = {"layers": 2, "ffn_dim": 48, "attention_heads": 4}
    config = transformers.MarianConfig(
        **{f"{s}_{name}": size for s in ("encoder", "decoder") for name, size in sizes.items()},
        vocab_size=len(vocabulary),
        d_model=32,
        activation_function="swish",
        scale_embedding=True,
        init_std=0.3,
        pad_token_id=len(pieces),
        decoder_start_token_id=len(pieces),
        eos_token_id=0,
    )
    peer = transformers.MarianMTModel(config)
    peer.final_logits_bias.normal_()
    peer.save_pretrained(tmp_path)
    return str(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilgpt2",
        "facebook/bart-base",
        "google-t5/t5-small",
        "google/flan-t5-small",
        "marian",
    ],
)
def test_logits_and_greedy_and_beam_output(request, hub_model, torch, transformers, name):
    name = request.getfixturevalue(name) if name == "marian" else hub_model(name)
    model, tokenizer = load_transformer(name), load_generation_tokenizer(name)
    peer_tokenizer, causal = transformers.AutoTokenizer.from_pretrained(name), model.encoder is None
    kind = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForSeq2SeqLM
    peer = kind.from_pretrained(name).eval()
    rows = [
        [*tokenizer.opening, *tokenizer.encode(text), *[tokenizer.end] * (not causal)]
        for text in TEXTS
    ]
    assert rows == peer_tokenizer(TEXTS)["input_ids"]
    assert tokenizer.decode(tokenizer.encode(TEXTS[0])) == TEXTS[0]

    def inputs(ids, prefix=""):
        values = {"input_ids": ids.clip(0), "attention_mask": ids >= 0}
        return {prefix + key: torch.tensor(value.copy()).long() for key, value in values.items()}

    width = max(map(len, rows)) + 1
    source = padded(rows, width)
    prefix = (
        padded([row[::-1] for row in rows], width)[:, ::-1]
        if causal
        else np.full((3, 1), tokenizer.start)
    )
    prompts = Prompts(source, prefix, np.full(3, STEPS), jax.random.split(jax.random.key(0), 3))
    stops = np.arange(peer.config.vocab_size) == tokenizer.end
    for beams in (1, 3):
        peer.generation_config = transformers.GenerationConfig(
            max_new_tokens=STEPS,
            num_beams=beams,
            early_stopping=beams > 1,
            eos_token_id=tokenizer.end,
            pad_token_id=tokenizer.end,
            decoder_start_token_id=tokenizer.start,
        )
        theirs = peer.generate(**inputs(prefix if causal else source))[
            :, prefix.shape[1] :
        ].tolist()
        ours = np.array(
            decode(model, prompts, stops, stops & False, search=Search(beams=beams), steps=STEPS)
        )
        expected = [row[: [*row, tokenizer.end].index(tokenizer.end) + 1] for row in theirs]
        assert [row[row >= 0].tolist() for row in ours] == expected

    target = padded([[tokenizer.start, *row] for row in rows[::-1]], width)
    layout = Layout.packed(np.maximum(source >= 0, target >= 0).sum(axis=1), 128)
    given = inputs(target) if causal else inputs(source) | inputs(target, "decoder_")
    with torch.no_grad():  # In double precision, so that the difference is our rounding alone.
        expected = peer.double()(**given).logits.numpy()
    states = jax.jit(lambda model: model.states(source, target, layout))(model)
    logits = model.head(states)
    if causal:
        # GPT-2's logits lie near -75, where its last product is up to 1.5e-4 off in float32.
        np.testing.assert_allclose(
            logits,
            exact := np.float64(states) @ np.float64(model.words.embedding[...]).T,
            rtol=1e-5,
        )
        logits = exact
    real = (layout.row >= 0) & (np.asarray(layout.place(target)) >= 0)
    np.testing.assert_allclose(
        np.asarray(logits)[real],
        expected[layout.row[real], layout.position[real]],
        atol=1e-4,
        rtol=0,
    )
