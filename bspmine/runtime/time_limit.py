"""Give up a run that takes too long. A thread cannot be killed, so the run ends at its next kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import process_time

from bspmine.backend.kernel import Cancellation, Cancelled
from bspmine.runtime.world import World


class OutOfTimeError(Exception):
    """A block has used up its `cpu_time_limit`."""


class _Deadline(Cancellation):
    """A flag that also counts as set once the process has taken so many more seconds of CPU time."""

    def __init__(self, outer: Cancellation, seconds: float) -> None:
        super().__init__(outer)
        self._ends_at = process_time() + seconds

    def check(self) -> None:
        if process_time() > self._ends_at:
            raise Cancelled
        super().check()


@contextmanager
def cpu_time_limit(world: World, seconds: float) -> Iterator[None]:
    """Raise `OutOfTimeError` at the first kernel after so much CPU time, also in a run that the block starts.

    Other programs do not shorten that time. The `world` has one rank, since others would not know that it has left.
    """
    meter = world.recorder.meter
    outer = meter.cancellation
    meter.cancellation = _Deadline(outer, seconds)
    try:
        yield
    except Cancelled:
        outer.check()
        raise OutOfTimeError from None
    finally:
        meter.cancellation = outer
