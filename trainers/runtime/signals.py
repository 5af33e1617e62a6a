"""Ctrl-C and SIGTERM: they end a command cleanly, and wait until a run has saved its state."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

_AGAIN = 0.05  # Seconds until a signal that was lost is raised again.


class Terminated(KeyboardInterrupt):
    """SIGTERM, which ends a command as Ctrl-C does."""


@contextlib.contextmanager
def terminating_cleanly() -> Iterator[None]:
    """Python's own answer to SIGTERM skips every `finally`, and so would leave scratch files."""

    def terminate(*_: object) -> NoReturn:
        raise Terminated

    main = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        if main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, terminate)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        stack.enter_context(_never_lost())
        yield


@contextlib.contextmanager
def _never_lost() -> Iterator[None]:
    """Python drops what is raised in a callback of the garbage collector, and JAX has one."""
    outer = sys.unraisablehook
    timers: list[threading.Timer] = []

    def again(lost: Any) -> None:
        if not isinstance(lost.exc_value, KeyboardInterrupt):
            outer(lost)
            return
        number = signal.SIGTERM if isinstance(lost.exc_value, Terminated) else signal.SIGINT
        timers.append(threading.Timer(_AGAIN, signal.raise_signal, [number]))
        timers[-1].start()

    sys.unraisablehook = again
    try:
        yield
    finally:
        for timer in timers:
            timer.cancel()
        if sys.unraisablehook is again:
            sys.unraisablehook = outer


class HeldSignals:
    """Within its block, a signal waits for `deliver`, and then does what it would have done.

    A second Ctrl-C does not wait. Only the main thread gets signals, so in others none is held.
    """

    def __init__(self) -> None:
        self.pending: int | None = None
        self._handlers: dict[int, Callable[..., Any] | int | None] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                # None stands for a handler that was set outside Python, and could not be put back.
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._hold)
        return self

    def __exit__(self, *_: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        number, self.pending = self.pending, None
        if number is not None:
            signal.raise_signal(number)

    def deliver(self) -> None:
        """Returns only if no signal is pending, or its own handler lets the program go on."""
        if self.pending is not None:
            self.__exit__()
            self.__enter__()

    def _hold(self, number: int, _: object) -> None:
        if self.pending == number == signal.SIGINT:
            self.deliver()
        else:
            self.pending = number
