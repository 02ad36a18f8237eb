"""A limit on CPU time ends a block at its next kernel. The clock here advances by a second with each call."""

import pytest

from bspmine.backend.kernel import Cancelled, Kernel
from bspmine.runtime import run, time_limit
from bspmine.runtime.start import start
from bspmine.runtime.time_limit import OutOfTimeError, cpu_time_limit


@pytest.fixture
def calls(monkeypatch):
    made = []
    monkeypatch.setattr(time_limit, "process_time", made.__len__)
    return made


def call_kernels(calls, n_calls):
    def tick():
        return calls.append(None), ()

    for _ in range(n_calls):
        Kernel(tick, (), None, None, None)()


@pytest.mark.parametrize("transport", [None, "threads", "simulated"])
def test_the_block_ends_and_the_rank_goes_on(calls, transport):
    def program(world):
        with pytest.raises(OutOfTimeError), cpu_time_limit(world, 3.5):
            if transport:
                start(lambda inner: call_kernels(calls, 100), 1, 1, transport)
            else:
                call_kernels(calls, 100)
        assert len(calls) == 4
        call_kernels(calls, 10)
        return len(calls)

    assert run(program, n_ranks=1).result == 14


def test_a_cancelled_rank_is_not_taken_for_a_slow_one(calls):
    def program(world):
        rank_flag = world.recorder.meter.cancellation
        with pytest.raises(Cancelled), cpu_time_limit(world, 100):
            rank_flag.set()
            call_kernels(calls, 1)
        return len(calls)

    assert run(program, n_ranks=1).result == 0
