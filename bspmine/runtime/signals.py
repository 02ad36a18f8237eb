"""The signals by which a scheduler asks a job to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_stop(handle: Callable[[], object]) -> Iterator[None]:
    """Call it on SIGTERM or SIGUSR1. Only the main thread gets signals, so in another this does nothing."""
    numbers = (signal.SIGTERM, signal.SIGUSR1) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: handle()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
