"""GPT3Mix's language model at an OpenAI-compatible endpoint. No reply is paid for twice."""

import concurrent.futures
import itertools
import json
import logging
import math
import os
import threading
import urllib.parse
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import hosts
from ...augment.generative.base import MALFORMED, UNFINISHED
from ...augment.generative.gpt3mix import Answer, Question
from ...configs.schema import GeneratorConfig
from ...errors import UserError
from ...models.decoders.search import Search
from ...storage import SqliteCache, digest
from ..workdir.records import FORMAT

log = logging.getLogger(__name__)

_RETRIES = 6
_AT_ONCE = 4
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_ENDINGS = {"length": UNFINISHED, "content_filter": "refused"}
_INSTRUCTION = "Complete the last line of the list with a new item, in the same form. Add nothing."


class Endpoint:
    """Asks for one chat completion a question, with the log-probabilities of its tokens."""

    def __init__(self, config: GeneratorConfig, labels: Sequence[str]) -> None:
        try:
            import openai
        except ImportError:
            raise UserError(
                "generator.endpoint needs the OpenAI client. Install textgraft's openai extra, "
                "or: pip install openai"
            ) from None
        self.config, self.labels, self.requests = config, labels, 0
        self._allowed = len(hosts.own(range(config.max_requests)))
        self._key, self._error = os.environ.get("OPENAI_API_KEY", "").strip(), openai.OpenAIError
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError("OPENAI_API_KEY has a character that no key has. Set it again.")
        address = urllib.parse.urlsplit(config.endpoint)
        if self._key and address.scheme == "http" and address.hostname not in _LOOPBACK:
            raise UserError(
                "The key in OPENAI_API_KEY would cross the network unencrypted. Use an https "
                "endpoint or a tunnel, or unset the key."
            )
        # A local server needs no key, but the client insists on one.
        self._client = openai.OpenAI(
            base_url=config.endpoint, api_key=self._key or "none", max_retries=_RETRIES, timeout=120
        )
        self._cache = SqliteCache("answer", f"v{FORMAT}-{digest(config.endpoint)}")
        self._counting, self._proven = threading.Lock(), False

    def __call__(self, questions: Sequence[Question], search: Search) -> list[Answer]:
        def answer(question: Question) -> Answer:
            reply, self._proven = self._reply(question, search), True
            return _read(reply, question.cue, self.labels)

        # The first goes alone, so that an endpoint that is of no use costs one request.
        answers = list(map(answer, questions[:1]))
        with concurrent.futures.ThreadPoolExecutor(_AT_ONCE) as pool:
            return [*answers, *pool.map(answer, questions[1:])]

    def _reply(self, question: Question, search: Search) -> dict[str, Any]:
        request: dict[str, Any] = {
            "model": self.config.endpoint_model,
            "messages": [
                {"role": "system", "content": _INSTRUCTION},
                {"role": "user", "content": question.prompt},
            ],
            "temperature": search.temperature,
            "top_p": search.top_p,
            "seed": question.seed % 2**31,
            "max_tokens": 200,
            "logprobs": True,
            "top_logprobs": 20,
        }
        key = json.dumps(request)
        if stored := self._cache.read([key], dict):
            return stored[key]
        self._count()
        reply = self._ask(request)
        self._cache.write({key: reply})
        return reply

    def _count(self) -> None:
        with self._counting:
            if self.requests >= self._allowed:
                raise UserError(
                    f"Stopped at the cap of {self.config.max_requests} requests. Their replies "
                    "are kept: run the command again to go on, or raise generator.max_requests."
                )
            if not self.requests:
                log.info(
                    f"Sending rows to {self.config.endpoint}, in at most "
                    f"{self.config.max_requests} requests."
                )
            self.requests += 1

    def _ask(self, request: dict[str, Any]) -> dict[str, Any]:
        place = f"{self.config.endpoint_model} at {self.config.endpoint}"
        try:
            choice = self._client.chat.completions.create(**request).choices[0]
            text, tokens = choice.message.content, choice.logprobs and choice.logprobs.content
            told = [
                [_spelt(token), [[_spelt(top), top.logprob] for top in token.top_logprobs or []]]
                for token in tokens or []
            ]
        except self._error as error:
            if self._proven and getattr(error, "status_code", None) == 400:
                return {"text": "", "tokens": [], "finish": "content_filter"}  # This row alone.
            # A server may quote the key, so neither its words nor the exception pass unchecked.
            reason = str(error).replace(self._key, "[key]") if self._key else str(error)
            raise UserError(
                f"The request to {place} failed: {reason[:300]} Check the address, the model's "
                "name, that it gives log-probabilities, and the key in OPENAI_API_KEY."
            ) from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise UserError(f"The reply of {place} is no chat completion.") from None
        if not text and not self._proven:
            raise UserError(f"{place} gave no text. A model that reasons first will not do.")
        if text and not any(tops for _, tops in told):
            raise UserError(
                f"{place} gives no log-probabilities, which gpt3mix makes its labels of. Use a "
                "model or server that supports `logprobs` and `top_logprobs`, or the local GPT-2."
            )
        return {"text": text or "", "tokens": told, "finish": choice.finish_reason}


def _spelt(token: Any) -> str:
    """A token's bytes, a character each. It may be a part of one character of the text."""
    return bytes(token.bytes).decode("latin-1") if token.bytes else _bytewise(token.token)


def _bytewise(text: str) -> str:
    return text.encode(errors="replace").decode("latin-1")


def _read(reply: dict[str, Any], cue: str, labels: Sequence[str]) -> Answer:
    """A label's probability is that of its first token, where the reply begins to name one."""
    text, found, _ = reply["text"].partition(cue)
    spelt = "".join(token for token, _ in reply["tokens"])
    if not found or _bytewise(cue) not in spelt:
        return Answer(problem=_ENDINGS.get(reply["finish"], MALFORMED))
    named = spelt.partition(_bytewise(cue))[2].lstrip(" ")
    ends = itertools.accumulate(len(token) for token, _ in reply["tokens"])
    after = (
        t for t, end in zip(reply["tokens"], ends, strict=True) if end > len(spelt) - len(named)
    )
    names = [f"{name})".encode(errors="replace").lower() for name in labels]
    shares = np.zeros(len(labels))
    for token, logprob in next(after, ("", []))[1]:
        start = token.encode("latin-1").strip().lower()
        fits = [i for i, name in enumerate(names) if name.startswith(start)]
        # Labels that begin alike share their token, unless the reply went on to name one of them.
        fits = [i for i in fits if named.encode("latin-1").lower().startswith(names[i])] or fits
        if start and fits:
            shares[fits] += math.exp(logprob) / len(fits)
    if not shares.any():
        return Answer(problem=MALFORMED)
    return Answer(text.strip().rpartition("\n")[2], (shares / shares.sum()).tolist())
