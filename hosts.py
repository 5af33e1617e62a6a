"""Lets the hosts of a job divide work, and leave the files to the first of them.

Every host must make the same calls in the same order. Outside `together`, or with one host, each
function here just does the work. Hosts exchange JSON and arrays, and need share no disk.

The training state is replicated, so the first host can save alone, and `on_first` sends its results
and errors to the others. A bucket is therefore only a mirror of one local folder.
"""

import contextlib
import contextvars
import dataclasses
import functools
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

from .errors import Damaged, UserError

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")

_place = contextvars.ContextVar("place", default=(0, 1))
_silent = contextvars.ContextVar("silent", default=False)


def index() -> int:
    return _place.get()[0]


def count() -> int:
    return _place.get()[1]


def silent() -> bool:
    """Whether this host leaves logs and progress bars to the first."""
    return _silent.get()


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Within its block, the processes of `jax.distributed` work as one."""
    import jax

    log = logging.getLogger(__package__)
    level, me = log.level, jax.process_index()
    with _setting(_place, (me, jax.process_count())), _setting(_silent, me > 0):
        log.setLevel(logging.ERROR if me else level)
        try:
            yield
        finally:
            log.setLevel(level)


def alone() -> contextlib.AbstractContextManager[None]:
    """Within its block, this host works as if it were the only one."""
    return _setting(_place, (0, 1))


def own(rows: Any) -> Any:
    """This host's equal share of the first axis."""
    return rows[len(rows) * index() // count() : len(rows) * (index() + 1) // count()]


def gather(work: Callable[[], Any]) -> list[Any]:
    """What `work()` gives on each host, working alone. If it fails on one, it fails on all."""
    if count() == 1:
        return [work()]
    try:
        with alone():
            message = json.dumps({"result": work()}, default=_plain)
    except Exception as error:
        _exchange(json.dumps({"error": str(error), "damaged": isinstance(error, Damaged)}))
        raise
    messages = list(map(json.loads, _exchange(message)))
    for host, outcome in enumerate(messages):
        if "error" in outcome:
            raise (Damaged if outcome["damaged"] else UserError)(f"Host {host}: {outcome['error']}")
    return [outcome["result"] for outcome in messages]


def divide(
    work: Callable[[Sequence[Item]], Sequence[Result]],
    items: Sequence[Item],
    decode: Callable[[Any], Result],
) -> Sequence[Result]:
    """`work(items)`, with each item done by one host. `decode` reads a result back from JSON."""
    if count() == 1:
        return work(items)
    mine = items[index() :: count()]
    parts = gather(lambda: work(mine) if len(mine) else [])
    return [decode(parts[i % count()][i // count()]) for i in range(len(items))]


def on_first(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes a function run on the first host alone. All get its result, which must suit JSON."""

    @functools.wraps(function)
    def shared(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        first = index() == 0
        return gather(lambda: function(*args, **kwargs) if first else None)[0]

    return shared


@contextlib.contextmanager
def entered_on_first(manager: contextlib.AbstractContextManager[None]) -> Iterator[None]:
    """Has the first host hold a lock, or the like, for all."""
    with contextlib.ExitStack() as stack:
        on_first(lambda: stack.enter_context(manager))()
        yield


def arrays_of_first(read: Callable[[], list[Any]], like: Sequence[Any]) -> list[Any]:
    """The arrays that `read()` gives on the first host. They must be shaped as `like`."""
    import numpy as np
    from jax.experimental.multihost_utils import broadcast_one_to_all

    arrays: list[Any] = []
    on_first(lambda: arrays.extend(read()))()
    if count() == 1:
        return arrays
    return list(broadcast_one_to_all(arrays or [np.zeros(x.shape, x.dtype) for x in like]))


def _exchange(text: str) -> list[bytes]:
    import numpy as np
    from jax.experimental.multihost_utils import process_allgather

    content = np.frombuffer(text.encode(), np.uint8)
    sizes = process_allgather(np.int32(len(content)))
    room = max(1024, 1 << int(sizes.max()).bit_length())  # Each size is a program to compile.
    rows = process_allgather(np.pad(content, (0, room - len(content))))
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return value.tolist()


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar[Item], value: Item) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
