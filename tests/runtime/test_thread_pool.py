"""`parallel_for` runs every task once, and its errors, cancellation and kernel counts reach the rank."""

import os
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from bspmine.backend.kernel import Cancelled, Kernel, current
from bspmine.runtime import run

count_values = Kernel(lambda n: (None, (n,)), ("values",), None, None, None)


def loop(world, n_threads, task, n):
    with world.using_threads(n_threads):
        world.parallel_for(task, n)


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("n", [0, 1, 100])
def test_every_task_runs_once_and_no_thread_is_left(n_threads, n):
    before = set(threading.enumerate())
    done = []
    outcome = run(loop, n_threads, done.append, n)
    assert sorted(done) == list(range(n))
    assert outcome.trace.supersteps == 0
    assert set(threading.enumerate()) <= before


def test_tasks_run_side_by_side_only_within_the_block():
    all_three = threading.Barrier(3, timeout=60)
    inside = set()
    outside = set()

    def meet(index):
        all_three.wait()
        inside.add(threading.get_ident())

    def program(world):
        loop(world, 3, meet, 6)
        world.parallel_for(lambda index: outside.add(threading.get_ident()), 6)

    run(program)
    assert len(inside) == 3
    assert outside == {threading.get_ident()}


def test_a_loop_inside_a_task_ends():
    done = []

    def program(world):
        loop(world, 2, lambda index: world.parallel_for(done.append, 3), 4)

    run(program)
    assert sorted(done) == sorted([0, 1, 2] * 4)


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("error", [ZeroDivisionError, Cancelled])
def test_an_error_or_a_cancellation_reaches_the_caller_and_stops_the_loop(n_threads, error):
    started = []

    def task(index):
        started.append(index)
        if index == 5 and error is Cancelled:
            current.meter.cancellation.set()
        elif index == 5:
            raise error
        time.sleep(0.001)

    with pytest.raises(error):
        run(loop, n_threads, task, 10_000)
    assert 5 < len(started) < 10_000


@pytest.mark.parametrize("n_threads", [1, 3])
def test_the_trace_counts_the_kernels_of_tasks(n_threads):
    trace = run(loop, n_threads, count_values, 10).trace
    assert trace.work(count_values.name, "values") == [45]


def test_libraries_get_the_threads_of_the_block_within_the_cap():
    np.ones((2, 2)) @ np.ones((2, 2))

    def blas_threads():
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    def program(world, n_threads):
        before = blas_threads()
        with world.library_threads(n_threads):
            within = blas_threads()
        assert blas_threads() == before
        return within

    assert run(program, 1, threads=2).result == 1
    assert run(program, 8, threads=1).result == 1


@pytest.mark.parametrize("n_spare_threads", [0, 1])
def test_workers_are_bound_only_if_they_are_as_many_as_the_cores(n_spare_threads):
    cores = os.sched_getaffinity(0)
    n_threads = len(cores) + n_spare_threads
    all_started = threading.Barrier(n_threads)
    cores_of_workers = []

    def task(index):
        all_started.wait(10)
        cores_of_workers.append(os.sched_getaffinity(0))

    run(loop, n_threads, task, n_threads)
    expected = [cores] * n_threads if n_spare_threads else [{core} for core in sorted(cores)]
    assert sorted(cores_of_workers, key=min) == expected
    assert os.sched_getaffinity(0) == cores
