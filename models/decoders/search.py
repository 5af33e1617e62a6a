"""One batched decoder for every model that generates text: greedy, beam, top-k and nucleus.

A row's beams share one cache. Each writes to slots of its own and keeps a mask of its ancestors'
slots, so a step reorders masks, never keys and values, and the source is held once.

The same masks score all of GPT3Mix's labels in one step.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ...errors import UserError
from ..packing import NO_TOKEN
from ..sampling import sample


class Decoder(Protocol):
    """See `Transformer`."""

    def begin(self, source: Array, slots: int) -> Any: ...

    def step(
        self, cache: Any, ids: Array, positions: Array, visible: Array, slot: Array | int
    ) -> tuple[Array, Any]: ...

    def head(self, x: Array) -> Array: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class Search:
    """How tokens are chosen. The default is greedy.

    Attributes:
        beams: With several, a row is done when so many have ended, and the one with the highest
            mean log-probability wins.
        temperature: If given, tokens are sampled.
    """

    beams: int = 1
    temperature: float | None = None
    top_k: int | None = None
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if self.beams < 1 or (self.top_k is not None and self.top_k < 1):
            raise UserError(f"beams and top_k must be at least 1: {self.beams}, {self.top_k}.")
        if not 0 < self.top_p <= 1:
            raise UserError(f"top_p must be above 0 and at most 1, not {self.top_p}.")
        if self.temperature is not None and not (self.temperature > 0 and self.beams == 1):
            raise UserError(f"Sampling needs one beam and a temperature above 0: {self}.")


class Prompts(NamedTuple):
    """What each row is to go on from. The host checks that it fits the model's positions.

    Attributes:
        source: For the encoder, padded on the right.
        prefix: The decoder's forced first tokens, at least one, padded on the left.
        limit: The most tokens to add.
    """

    source: Int[Array, "row token"]
    prefix: Int[Array, "row forced"]
    limit: Int[Array, " row"]
    key: PRNGKeyArray


class _Beams(NamedTuple):
    ids: Int[Array, "row beam step"]
    last: Int[Array, "row beam"]
    score: Float[Array, "row beam"]
    visible: Bool[Array, "row beam slot"]


class _State(NamedTuple):
    step: Int[Array, ""]
    cache: Any
    beams: _Beams
    best: Int[Array, "row step"]
    best_score: Float[Array, " row"]
    ended: Int[Array, " row"]


@functools.partial(jax.jit, static_argnames=("search", "steps"))
def decode(
    model: Decoder,
    prompts: Prompts,
    stops: Bool[Array, " vocabulary"],
    banned: Bool[Array, " vocabulary"],
    *,
    search: Search,
    steps: int,
) -> Int[Array, "row step"]:
    """Each row's new tokens, up to one of `stops` or its limit, and then `NO_TOKEN`."""
    rows, count = len(prompts.prefix), search.beams
    cache, seen, start = _prefill(model, prompts.source, prompts.prefix, steps * count)
    first_slot, limit = prompts.prefix.shape[1] - 1, jnp.minimum(prompts.limit, steps)

    def advance(state: _State) -> _State:
        step, beams, slot = state.step, state.beams, first_slot + state.step * count
        visible = beams.visible | (jnp.arange(seen.shape[1]) == slot + jnp.arange(count)[:, None])
        positions = jnp.broadcast_to(start[:, None] + step, (rows, count))
        states, cache = model.step(state.cache, beams.last, positions, visible, slot)
        keys = jax.vmap(jax.random.fold_in, (0, None))(prompts.key, step)
        logits = model.head(states).astype(jnp.float32)
        top, going = _choose(search, keys, logits, beams.score, stops, banned)

        def grown(parent: Array, token: Array, score: Array) -> _Beams:
            row = jnp.arange(rows)[:, None]
            ids = beams.ids[row, parent].at[..., step].set(token)
            return _Beams(ids, token, score, visible[row, parent])

        ending = grown(*top)
        ends = (stops[ending.last] | (step + 1 == limit)[:, None]) & (state.ended < count)[:, None]
        scores = jnp.where(ends, ending.score / (step + 1), -jnp.inf)
        better = scores.max(axis=1) > state.best_score
        winner = ending.ids[jnp.arange(rows), scores.argmax(axis=1)]
        return _State(
            step + 1,
            cache,
            grown(*going),
            jnp.where(better[:, None], winner, state.best),
            jnp.where(better, scores.max(axis=1), state.best_score),
            state.ended + ends.sum(axis=1),
        )

    beams = _Beams(
        jnp.full((rows, count, steps), NO_TOKEN),
        jnp.repeat(prompts.prefix[:, -1:], count, axis=1),
        jnp.full((rows, count), -jnp.inf).at[:, 0].set(0),  # They start as one.
        jnp.repeat(seen[:, None], count, axis=1),
    )
    unscored, ended = jnp.full(rows, -jnp.inf), jnp.where(limit > 0, 0, count)
    state = _State(jnp.array(0), cache, beams, beams.ids[:, 0], unscored, ended)
    return jax.lax.while_loop(lambda state: jnp.any(state.ended < count), advance, state).best


@jax.jit
def likelihoods(
    model: Decoder, prompts: Prompts, options: Int[Array, "option token"]
) -> Float[Array, "row option"]:
    """The log-probability of each whole option after each prefix. All options go in one step."""
    rows, forced = prompts.prefix.shape
    cache, seen, start = _prefill(model, prompts.source, prompts.prefix, options.size)
    option, place = jnp.indices(options.shape).reshape(2, -1)
    ids = jnp.where(place == 0, prompts.prefix[:, -1:], jnp.roll(options.ravel(), 1))
    earlier = (option[:, None] == option) & (place[:, None] >= place)
    visible = seen[:, None] | jnp.pad(earlier, [(0, 0), (forced - 1, 0)])
    states, _ = model.step(cache, ids, start[:, None] + place, visible, forced - 1)

    def scores(states: Float[Array, "query hidden"]) -> Float[Array, " query"]:
        return jax.nn.log_softmax(model.head(states))[jnp.arange(options.size), options.ravel()]

    each = jax.lax.map(scores, states, batch_size=max(1, 256 // options.size))
    return jnp.sum(each.reshape(rows, *options.shape), axis=2, where=options != NO_TOKEN)


def _prefill(model: Decoder, source: Array, prefix: Array, room: int) -> tuple[Any, Array, Array]:
    """Caches all of the prefix but its last token. Also gives its slots, and that one's place."""
    ids = prefix[:, :-1]
    real, forced = ids != NO_TOKEN, ids.shape[1]
    cache, seen = model.begin(source, forced + room), jnp.pad(real, [(0, 0), (0, room)])
    if forced:
        visible = seen[:, None] & jnp.tri(forced, forced + room, dtype=bool)
        _, cache = model.step(cache, ids, jnp.cumsum(real, axis=1) - 1, visible, 0)
    return cache, seen, real.sum(axis=1)


Choice = tuple[Int[Array, "row beam"], Int[Array, "row beam"], Float[Array, "row beam"]]
"""Beams' parents, their next tokens, and their scores with those."""


def _choose(
    search: Search,
    keys: PRNGKeyArray,
    logits: Float[Array, "row beam vocabulary"],
    scores: Float[Array, "row beam"],
    stops: Bool[Array, " vocabulary"],
    banned: Bool[Array, " vocabulary"],
) -> tuple[Choice, Choice]:
    """The best continuations, which may end here; and the best of those that go on."""
    if search.beams == 1:
        allowed = jnp.where(banned, -jnp.inf, logits[:, 0])
        if search.temperature is None:
            tokens = jax.lax.top_k(allowed, 1)[1][:, 0]  # On a CPU, argmax is far slower.
        else:
            draw = functools.partial(sample, top_k=search.top_k, top_p=search.top_p)
            tokens = jax.vmap(draw)(keys, allowed / search.temperature)
        only = jnp.zeros_like(scores, int), tokens[:, None], scores
        return only, only

    # Each beam offers twice as many tokens as there are beams, which leaves enough that go on.
    count = 2 * search.beams
    best, tokens = jax.lax.top_k(jnp.where(banned, -jnp.inf, logits).reshape(-1, len(stops)), count)
    offsets = scores - jax.nn.logsumexp(logits, axis=-1)
    totals = (best + offsets.reshape(-1, 1)).reshape(len(scores), -1)
    tokens = tokens.reshape(totals.shape)

    def top(totals: Float[Array, "row candidate"]) -> Choice:
        values, places = jax.lax.top_k(totals, search.beams)
        return places // count, jnp.take_along_axis(tokens, places, axis=1), values

    return top(totals), top(jnp.where(stops[tokens], -jnp.inf, totals))
