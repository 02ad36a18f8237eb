"""Print the progress of a fit, for an estimator's `verbose`."""

import logging
import numbers
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bspmine.errors import InputError
from bspmine.runtime import launcher

_INTERVAL_SECONDS = 1.0
"""With a `verbose` of 1, lines of progress are at least so far apart."""


class _ProgressPrinter(logging.Handler):
    """Print records with the time since the start. Warnings are all printed, and progress at most every `interval`."""

    def __init__(self, interval: float) -> None:
        super().__init__(logging.INFO)
        self._interval = interval
        self._began = time.monotonic()
        self._next_at = self._began

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO or time.monotonic() >= self._next_at:
            self.show(record.getMessage())

    def show(self, message: str) -> None:
        """Print one line now."""
        now = time.monotonic()
        self._next_at = now + self._interval
        print(f"[bspmine {now - self._began:.1f} s] {message}", file=sys.stderr, flush=True)


@contextmanager
def showing_progress(verbose: Any) -> Iterator[None]:
    """Print the block's progress from the first rank: with 1 a line each second at most, and with 2 every step."""
    if verbose and not (isinstance(verbose, numbers.Integral) and int(verbose) > 0):
        raise InputError(f"`verbose` is 0, 1 or 2, not {verbose!r}")
    if not verbose or not launcher.is_first():
        yield
        return

    log = logging.getLogger("bspmine")
    printer = _ProgressPrinter(_INTERVAL_SECONDS if verbose == 1 else 0.0)
    old_level = log.level
    log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
    log.addHandler(printer)
    try:
        yield
        printer.show("done")
    finally:
        log.removeHandler(printer)
        log.setLevel(old_level)
