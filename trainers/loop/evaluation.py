"""Runs a model on rows, each exactly once, whatever the number of devices."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from ... import hosts
from ...data import Corpus, Tokenizer, encode
from ...data.windows import Windows
from ...errors import filtered
from ...models import Layout, packing
from ...models.layers.hardware import chunk_size
from ...progress import waiting
from ..runtime.devices import Devices

log = logging.getLogger(__name__)

_TOKENS = 2048  # For one device in one call.
_ROWS = 64  # A share has a multiple of so many places, so that similar corpora share a program.
_FEW_CALLS = 2  # For so few, coarse sizes cost less than programs of their own.


class Evaluator:
    def __init__(self, devices: Devices) -> None:
        self.devices = devices
        self._forward = Devices(devices.local).parallel(_forward)

    @waiting("Running the model")
    def logits(self, model: Any, corpus: Corpus | Windows) -> Float[np.ndarray, "row class"]:
        """Or whatever other vector `model` gives for a row."""
        lengths = corpus.lengths
        calls = math.ceil(lengths.sum() / (chunk_size(_TOKENS) * len(self.devices)))
        few = calls <= _FEW_CALLS
        longest = int(lengths.max())
        width = packing.shared_width(longest) if few else packing.lane_width(longest)
        corpus = dataclasses.replace(corpus, width=min(corpus.width, width))

        # Dealt out in order of length, the shares are nearly equal and one size serves them all.
        # The places left over hold -1, and take no slots.
        order = np.pad(
            np.argsort(-lengths),
            (0, -len(corpus) % (calls * len(self.devices) * _ROWS)),
            constant_values=-1,
        )
        places = order.reshape(-1, calls, len(self.devices)).transpose(1, 2, 0)
        tokens = np.where(places < 0, 0, lengths[places])
        first = packing.first_fit(tokens, width)
        used = int(packing.lanes_used(first, width).max())
        lanes = packing.power_of_two(used) if few else packing.round_up(used)
        layouts = Layout.filled(first, tokens, lanes, width)

        outputs = []
        for call, rows in enumerate(places):
            layout = Layout(layouts.row[call], layouts.position[call], layouts.first[call])
            rows, layout = self.devices.own((rows, layout))
            batch = self.devices.shard(corpus.batch(rows.ravel().clip(min=0)))
            outputs.append(self._forward(model, (batch.ids, batch.segments, layout)))
        shares = np.concatenate(hosts.gather(lambda: np.stack(outputs)), axis=1)
        logits = np.empty((len(corpus), shares.shape[-1]), np.float32)
        logits[places[places >= 0]] = shares[places >= 0]
        return logits


def encode_for_inference(
    rows: Sequence[str] | Sequence[tuple[str, ...]], tokenizer: Tokenizer, max_length: int
) -> Corpus:
    """Rows that no method edits. The width is fixed, so that short ones share a program."""
    corpus = encode(rows, [0] * len(rows), tokenizer, max_length=max_length, raw=True)
    return dataclasses.replace(corpus, width=max_length)


def _forward(model: Any, share: tuple[Array, Array, Layout]) -> Float[Array, "row class"]:
    return model(*share)


def warn_of_cuts(split: str, cut: Collection[bool], max_length: int) -> None:
    if any(cut):
        log.warning(f"{sum(cut)} of {len(cut)} {split} rows are cut to {max_length} tokens.")


def without_warnings_of_cuts() -> contextlib.AbstractContextManager[None]:
    return filtered(log, lambda record: record.funcName != warn_of_cuts.__name__)
