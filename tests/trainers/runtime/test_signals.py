import gc
import signal
import sys
import time

import pytest

from textgraft.trainers.runtime.signals import Terminated, terminating_cleanly


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGTERM, Terminated), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_that_lands_in_the_garbage_collector_is_not_lost(number, raised):
    def collecting(phase, _):
        gc.callbacks.remove(collecting)
        signal.raise_signal(number)

    hook, handler = sys.unraisablehook, signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught, terminating_cleanly():
            gc.callbacks.append(collecting)
            gc.collect()
            for _ in range(1000):
                time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert caught.type is raised and sys.unraisablehook is hook
