"""Toy checkpoints of the models that write, made without the network."""

import json

import numpy as np
import safetensors.numpy
import tokenizers
from flax import nnx
from toys import WORDS

from textgraft.models.decoders import load
from textgraft.models.decoders.transformer import Transformer

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
CONFIGS = {
    "gpt2": {"n_embd": 32, "n_head": 2, "n_layer": 1, "n_positions": 512, "resid_pdrop": 0},
    "bart": {
        **{"d_model": 32, "decoder_ffn_dim": 32, "decoder_attention_heads": 2, "dropout": 0},
        **{"encoder_layers": 1, "decoder_layers": 1, "max_position_embeddings": 512},
        "decoder_start_token_id": 2,
    },
    "t5": {"d_model": 32, "d_ff": 32, "d_kv": 8, "num_heads": 2, "num_layers": 2},
}


def write_transformer(folder, kind):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    texts = [" " + " ".join(WORDS), *WORDS] * 2
    tokenizer.train_from_iterator(texts, special_tokens=SPECIALS, show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"model_type": kind, "vocab_size": tokenizer.get_vocab_size(), **CONFIGS[kind]}
    config |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    (folder / "config.json").write_text(json.dumps(config))

    read, family = load._TYPES[kind]
    abstract, rng = (
        nnx.eval_shape(lambda: Transformer(read(config), nnx.Rngs(0))),
        np.random.default_rng(0),
    )
    tensors = {}
    for path, parameter in nnx.to_flat_state(nnx.state(abstract)):
        shape = parameter.shape[:: -1 if path[-1] == "kernel" and family.transposed else 1]
        if set(path) & set(family.fused):
            shape = (*shape[:-1], 3 * shape[-1])
        tensors[family.translate(path)] = rng.normal(path[-1] == "scale", 0.2, shape).astype("f")
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
