"""Progress bars. A terminal or a notebook gets a bar, and a log gets one plain line a minute."""

import io
import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from . import hosts

log = logging.getLogger(__name__)

_LOG_SECONDS = 60


def progress_bar(items: Iterable[Any] | None, title: str, **options: Any) -> tqdm:
    """`tqdm`, with any of its `options`. Of several hosts, only the first shows it."""
    options = {"delay": 2, "leave": False, "disable": hosts.silent()} | options
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        pace = dict.fromkeys(("delay", "mininterval", "maxinterval"), _LOG_SECONDS)
        options |= {**pace, "file": _Log(), "miniters": 1, "ncols": 0, "position": 0}
    return tqdm(items, title, **options)


class _Log(io.StringIO):
    """Logs what tqdm writes, without the carriage returns and blanks with which it redraws."""

    def write(self, text: str) -> int:
        if line := text.strip():
            log.info(line)
        return len(text)
