import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bspmine.runtime import random_stream, run
from costmodel import Trace


def test_a_long_run_has_exact_totals_and_an_even_sample_of_its_timeline(tmp_path):
    def program(world):
        for _ in range(5000):
            world.allgather(np.zeros(2), label="step")

    trace = run(program, n_ranks=2).trace
    assert (trace.supersteps, trace.h_bytes) == (5000, 5000 * 16)
    assert [(rank.stride, len(rank.timeline)) for rank in trace.ranks] == [(4, 1251)] * 2
    trace.save(tmp_path / "trace.json")
    assert Trace.load(tmp_path / "trace.json") == trace


def test_one_rank_s_work_is_the_other_s_wait():
    def program(world):
        world.barrier(label="start")
        time.sleep(0.3 * world.rank)
        world.barrier(label="step")

    idle, busy = run(program, n_ranks=2).trace.by_label()["step"]
    assert busy.computing >= 0.3
    assert idle.waiting > idle.computing


def test_totals_account_for_all_of_a_rank_s_time():
    rank = run(lambda world: [world.allreduce(1, label=f"{i % 3}") for i in range(50)], n_ranks=3).trace.ranks[1]
    spent = sum(totals.computing + totals.waiting + totals.exchanging for totals in rank.labels)
    assert spent == pytest.approx(rank.timeline[-1][-1], abs=1e-6)


def test_random_numbers_depend_on_the_seed_and_the_name_only():
    def program(world):
        return world.allgather(random_stream(7, "tree", np.int64(17)).random(), label="draws")

    drawn = random_stream(7, "tree", 17).random()
    assert run(program, n_ranks=3).result.tolist() == [drawn] * 3
    assert drawn not in [random_stream(*key).random() for key in ((8, "tree", 17), (7, "tree", 18), (7, "tree", "17"))]


def test_a_lower_cap_on_threads_is_not_raised():
    with threadpool_limits(1):
        assert {pool["num_threads"] for pool in run(lambda world: threadpool_info(), threads=2).result} == {1}
