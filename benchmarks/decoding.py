"""Our decoder beside transformers' `generate`, on the same batches. It needs the torch extra.

Both write the same number of tokens, since neither may stop. Loading and compiling are left out.
"""

import sys
import time
from collections.abc import Callable

import jax
import numpy as np
import torch
import transformers
from machine import distinct_rows

from textgraft.models.decoders.load import load_transformer
from textgraft.models.decoders.search import Prompts, Search, decode
from textgraft.models.decoders.tokenizer import load_generation_tokenizer
from textgraft.models.packing import padded
from textgraft.trainers.runtime.memory import tune_process

ROWS, STEPS = 16, 32
CASES = {
    "openai-community/gpt2": [Search(), Search(temperature=1.0, top_p=0.9)],
    "facebook/bart-base": [Search(beams=5)],
    "google/flan-t5-base": [Search()],
}


def seconds(function: Callable[[], object]) -> float:
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def ratio(name: str, search: Search, texts: list[str]) -> float:
    tokenizer, model = load_generation_tokenizer(name), load_transformer(name)
    sources = [[*tokenizer.opening, *tokenizer.encode(text)[:30], tokenizer.end] for text in texts]
    if model.encoder is None:
        peer = transformers.AutoModelForCausalLM.from_pretrained(name)
        given = prefix = padded([ids[:-1][:8][::-1] for ids in sources], 8)[:, ::-1]
    else:
        peer = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
        given, prefix = padded(sources, 32), np.full((ROWS, 1), tokenizer.start)
    keys, never = jax.random.split(jax.random.key(0), ROWS), np.zeros(peer.config.vocab_size, bool)
    prompts = Prompts(given, prefix, np.full(ROWS, STEPS), keys)
    sampling = {"do_sample": True, "top_k": 0, "top_p": search.top_p} if search.temperature else {}
    peer.generation_config = transformers.GenerationConfig(
        max_new_tokens=STEPS,
        num_beams=search.beams,
        decoder_start_token_id=tokenizer.start,
        pad_token_id=0,
        **sampling,
    )

    def ours() -> None:
        decode(model, prompts, never, never, search=search, steps=STEPS).block_until_ready()

    def theirs() -> None:
        ids, mask = torch.tensor(given.clip(0)).long(), torch.tensor(given >= 0).long()
        assert peer.generate(ids, attention_mask=mask).shape[1] == prefix.shape[1] + STEPS

    ours()
    own, other = np.min([[seconds(ours), seconds(theirs)] for _ in range(2)], axis=0)
    print(f"{name}, {search}: {own:.2f} s against {other:.2f} s; {other / own:.2f} times as fast")
    return other / own


def main() -> int:
    tune_process()
    texts = distinct_rows(ROWS)
    ratios = [ratio(name, search, texts) for name, searches in CASES.items() for search in searches]
    print(f"{ROWS} rows of {STEPS} new tokens. The target is 1 for each.")
    return int(min(ratios) < 1)


if __name__ == "__main__":
    sys.exit(main())
