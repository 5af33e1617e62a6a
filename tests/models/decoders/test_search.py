"""The cached decoder, against plain loops that read the whole text again at every step."""

import jax
import numpy as np
import pytest
import scipy.special

from textgraft import UserError
from textgraft.models import Layout
from textgraft.models.decoders.generate import Prompt, TextGenerator
from textgraft.models.decoders.load import load_transformer
from textgraft.models.decoders.search import Search
from textgraft.models.decoders.tokenizer import load_generation_tokenizer
from textgraft.models.packing import padded
from textgraft.models.sampling import nucleus, sample

PROMPTS = [
    Prompt([0, 50, 60, 70, 2], [2], 7),
    Prompt([0, 90, 2], [2, 0, 33, 44], 5),
    Prompt([0, 8, 9, 10, 11, 12, 2], [2, 100], 8),
    Prompt([0, 77, 2], [2, 5, 6], 8),
]


@pytest.fixture(scope="module", params=["gpt2", "bart", "t5"])
def generator(request, toy_decoders):
    model = load_transformer(toy_decoders[request.param])
    model = jax.tree.map(lambda weight: 3 * weight if weight.ndim > 1 else weight, model)
    return TextGenerator(
        load_generation_tokenizer(toy_decoders[request.param]), model, lambda: model
    )


@jax.jit
def whole(model, source, target):
    return model.head(model.states(source, target, Layout.padded(np.ones(target.shape, bool))))[0]


def following(generator, prompt, ids):
    """The log-probabilities of the token after the prefix and `ids`."""
    target = [*prompt.prefix, *ids]
    logits = whole(generator.model, padded([prompt.source], 16), padded([target], 16))
    return scipy.special.log_softmax(np.asarray(logits)[len(target) - 1])


def search_plainly(generator, prompt, count, stops):
    beams, ended = [(0.0, [])], []
    for step in range(1, prompt.limit + 1):
        options = [
            (score + more, [*ids, token])
            for score, ids in beams
            for token, more in enumerate(following(generator, prompt, ids))
            if token != generator.tokenizer.start or stops[token]
        ]
        options.sort(reverse=True)
        ended += [
            (s / step, ids) for s, ids in options[:count] if stops[ids[-1]] or step == prompt.limit
        ]
        beams = [(score, ids) for score, ids in options if not stops[ids[-1]]][:count]
        if len(ended) >= count:
            break
    best = max(ended)[1]
    return best if stops[best[-1]] else None


@pytest.mark.parametrize("beams", [1, 3])
def test_greedy_and_beam_search_after_forced_prefixes(generator, beams):
    stops = np.arange(generator.tokenizer.size) % 3 == 2
    expected = [search_plainly(generator, prompt, beams, stops) for prompt in PROMPTS]
    assert generator.write(PROMPTS, Search(beams=beams), stops) == expected
    assert max(len(ids or ()) for ids in expected) > 1


def test_options_are_rated_whole(generator):
    options = [[40], [40, 41, 42], [7, 41]]
    expected = [
        [sum(following(generator, p, ids[:n])[ids[n]] for n in range(len(ids))) for ids in options]
        for p in PROMPTS
    ]
    np.testing.assert_allclose(generator.rate(PROMPTS, options), expected, atol=1e-3)


def test_a_sample_depends_on_its_seed_alone_and_what_cannot_fit_is_not_written(toy_decoders):
    model = load_transformer(toy_decoders["gpt2"])
    generator = TextGenerator(load_generation_tokenizer(toy_decoders["gpt2"]), model, lambda: model)
    prompts = [Prompt([], [2, 9], 60, 2**40 + seed) for seed in range(11)]
    stops, search = np.arange(generator.tokenizer.size) % 4 == 0, Search(temperature=1.5, top_p=0.9)
    written = generator.write(prompts, search, stops)
    assert len(set(map(tuple, written))) > 6
    too_long = Prompt([], [9] * 500, 60)
    assert generator.write([too_long, *prompts[::-2]], search, stops) == [None, *written[::-2]]


@pytest.mark.parametrize("top_p", [1e-6, 0.3, 0.9, 0.999])
def test_the_nucleus_is_the_fewest_tokens_that_reach_top_p(top_p):
    logits = np.random.default_rng(0).normal(0, 3, 1000).astype(np.float32)
    order = np.argsort(-logits)
    size = np.searchsorted(np.cumsum(scipy.special.softmax(logits)[order]), top_p) + 1
    assert set(np.flatnonzero(np.isfinite(nucleus(logits, top_p)))) == set(order[:size])


@pytest.mark.parametrize(
    ("top_k", "top_p", "weights"),
    [(None, 0.6, [0, 4, 0, 3]), (3, 1, [0, 4, 2, 3]), (2, 0.5, [0, 1, 0, 0])],
)
def test_samples_follow_what_is_left(top_k, top_p, weights):
    logits, keys = np.log([0.1, 0.4, 0.2, 0.3]), jax.random.split(jax.random.key(0), 4000)
    drawn = jax.jit(jax.vmap(lambda key: sample(key, logits, top_k, top_p)))(keys)
    np.testing.assert_allclose(
        np.bincount(drawn, minlength=4) / 4000, np.divide(weights, sum(weights)), atol=0.025
    )


@pytest.mark.parametrize("options", [{"beams": 0}, {"top_p": 0}, {"temperature": 1, "beams": 2}])
def test_a_search_that_cannot_work_is_refused(options):
    with pytest.raises(UserError):
        Search(**options)
