"""What users are told: the errors that they can put right, and a filter for needless logs."""

import contextlib
import difflib
import logging
from collections.abc import Callable, Iterable, Iterator


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line exits 2 with it."""


class Damaged(UserError):
    """Stored data is not as it was written."""


class NoRoom(UserError):
    """A local disk is full."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a mistyped name: it offers the nearest match, or else lists the choices."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return UserError(f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    return UserError(f"Unknown {kind} {name!r}. The choices are: {', '.join(choices) or 'none'}.")


@contextlib.contextmanager
def filtered(log: logging.Filterer, keep: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Within its block, a logger or handler passes only the records that `keep` accepts."""
    log.addFilter(keep)
    try:
        yield
    finally:
        log.removeFilter(keep)
