"""The transport of ranks that take turns: its exchanges, its clocks, its counts, and how it fails."""

import threading
import time
from functools import partial

import numpy as np
import pytest

from bspmine.backend.kernel import Kernel
from bspmine.errors import InputError, SuperstepMismatchError
from bspmine.machines import nominal
from bspmine.runtime import resources, run
from bspmine.runtime.simulation import Simulation
from bspmine.runtime.start import start
from costmodel.measuring import measured_times
from costmodel.overrides import overridden
from tests.runtime.suite import CHECKS

MIB = 2**20


def simulated(program, n_ranks, **how):
    return run(program, n_ranks=n_ranks, transport="simulated", **how)


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_every_exchange(ranks, name):
    assert len(simulated(CHECKS[name], ranks).trace.ranks) == ranks


@pytest.mark.parametrize("most_rows", [3, 2000])
def test_an_alltoall_of_short_or_long_parts_is_a_transpose(most_rows):
    lengths = np.random.default_rng(0).integers(0, most_rows, (9, 9))
    lengths[:, 4] = lengths[2] = 0

    def part(sender, receiver):
        return np.arange(2 * lengths[sender, receiver]).reshape(-1, 2) + 10**5 * sender + 10**7 * receiver

    def program(world):
        sent = np.concatenate([part(world.rank, receiver) for receiver in range(9)])
        received, _ = world.alltoall(sent, lengths[world.rank], label="parts")
        np.testing.assert_array_equal(received, np.concatenate([part(sender, world.rank) for sender in range(9)]))

    assert simulated(program, 9).trace.supersteps == 1


@pytest.mark.slow
def test_the_most_ranks():
    def program(world):
        before = world.prefix_sum(1, label="before").item()
        assert before == world.rank
        return world.allreduce(before, label="total").item()

    assert simulated(program, 4096).result == 4096 * 4095 // 2
    with pytest.raises(InputError, match="at most 4,096 ranks"):
        simulated(program, 4097)


def test_no_rank_is_always_the_first_to_go_on_after_an_exchange():
    first_ranks = {}

    def program(world):
        for step in range(7):
            world.allreduce(1, label="step")
            first_ranks.setdefault(step, world.rank)

    simulated(program, 7)
    assert sorted(first_ranks.values()) == list(range(7))


def test_only_one_rank_runs_at_a_time():
    running = []

    def program(world):
        for _ in range(3):
            running.append(world.rank)
            time.sleep(0.001)
            assert running == [world.rank]
            running.clear()
            world.barrier(label="turn")

    assert simulated(program, 8).trace.supersteps == 3


def advance(world, seconds):
    """Let a rank work for so many virtual seconds, which no noise of the machine comes near."""
    world.recorder.usage.set_clock(world.clock() + seconds)


def test_a_superstep_takes_the_slowest_rank_s_work_and_the_machine_s_exchange():
    machine = nominal.machine("ethernet")

    def program(world):
        advance(world, 100 * (world.rank % 3))
        world.allreduce(np.zeros(2**16), label="sums")
        return world.clock()

    outcome = simulated(program, 64, machine=machine)
    times = measured_times(outcome.trace)["sums"]
    hg, latency = machine.exchange_seconds("allreduce", 64, outcome.trace.h_bytes)
    assert outcome.result == pytest.approx(200, abs=5)
    assert (times.w, times.waiting) == pytest.approx((200, 200 - 100 * 63 / 64), abs=5)
    assert min(rank.labels[0].exchanging for rank in outcome.trace.ranks) == pytest.approx(hg, rel=0.1)
    assert min(rank.labels[0].waiting for rank in outcome.trace.ranks) >= latency > 0


def test_groups_have_clocks_of_their_own_until_they_meet():
    def program(world):
        with world.split(world.rank % 2, label="halves") as half:
            advance(world, 100 * (world.rank == 1))
            half.barrier(label="half")
            in_half = world.clock()
        return world.allgather([[in_half]], label="clocks"), world.clock()

    in_half, at_end = simulated(program, 4).result
    assert in_half.ravel().tolist() == pytest.approx([0, 100, 0, 100], abs=5)
    assert at_end == pytest.approx(100, abs=5)


def test_waiting_for_this_machine_s_disk_is_no_work_of_reading():
    def program(world):
        with world.phase("read"):
            time.sleep(0.2)
            world.barrier(label="read")
        return world.clock()

    assert run(program, n_ranks=1, transport="simulated").result < 0.1


def test_sleep_counts_as_the_work_of_the_rank_that_sleeps():
    def program(world):
        time.sleep(0.05 * (world.rank == 1))
        world.barrier(label="slept")

    assert simulated(program, 3).trace.ranks[1].labels[0].computing >= 0.05


def test_reading_takes_no_less_than_the_file_system_needs(tmp_path):
    machine = nominal.machine("workstation")
    machine.file_bandwidth = 1000.0
    (tmp_path / "data").write_bytes(bytes(10**5))

    def program(world):
        with world.phase("read"):
            (tmp_path / "data").read_bytes()
            world.barrier(label="read")
        return world.clock()

    outcome = simulated(program, 4, machine=machine)
    (reading,) = [totals for totals in outcome.trace.ranks[0].labels if totals.label == "read"]
    assert outcome.result == pytest.approx(4 * 10**5 / 1000, rel=0.05)
    assert (reading.computing, reading.exchanging) == pytest.approx((0, outcome.result), abs=5)


def sleep(seconds):
    time.sleep(seconds)
    return None, (1,)


nap = Kernel(sleep, ["naps"], workload=None, gpu=None, working_set=None)


def in_passes(program, arguments, machine=None):
    """Run the program on two ranks once for each argument, and return the first rank's labels in the last pass."""

    def traced(argument, world):
        program(world, argument)
        return world.trace_on_first_rank()

    simulation = Simulation(machine)
    for argument in arguments:
        trace = start(partial(traced, argument), 2, transport="simulated", simulation=simulation)
    return {totals.label: totals for totals in trace.ranks[0].labels}


def test_each_stretch_of_work_counts_with_its_shortest_time_in_any_pass():
    def program(world, naps):
        for label, seconds in zip(["early", "late", "always"], naps, strict=True):
            nap(seconds)
            world.barrier(label=label)

    labels = in_passes(program, [(0.3, 0, 0.05), (0, 0.3, 0.05), (0.3, 0.3, 0.05)])
    assert max(labels["early"].computing, labels["late"].computing) < 0.25
    assert labels["always"].computing >= labels["always"].kernels["sleep"].seconds >= 0.049


def test_work_that_an_earlier_pass_did_not_do_counts_in_full():
    def program(world, saves):
        world.barrier(label="before")
        if saves:
            with world.phase("checkpoint"):
                time.sleep(0.05)
                world.barrier(label="saved")
        world.barrier(label="after")

    assert in_passes(program, [False, True])["saved"].computing >= 0.049


def test_the_first_rank_to_go_on_is_another_in_the_next_pass():
    order = []
    in_passes(lambda world, _: order.append(world.rank), [None, None])
    assert order == [0, 1, 1, 0]


def test_work_is_multiplied_by_the_machine_s_slowdown():
    def program(world, _):
        nap(0.01)
        world.barrier(label="napped")

    machine = overridden(nominal.machine("workstation"), {"slowdown": 1000})
    assert in_passes(program, [None], machine)["napped"].computing >= 9.9


def test_each_rank_s_memory_bytes_and_files_are_its_own(tmp_path):
    (tmp_path / "data").write_bytes(bytes(MIB))

    def program(world):
        usage = world.recorder.usage
        bytes_before, files_before = usage.read_bytes(), usage.opened_files()
        held = np.ones(world.rank * MIB, np.uint8)
        world.barrier(label="held")
        for _ in range(world.rank):
            (tmp_path / "data").read_bytes()
        passing = [bytes(MIB) for _ in range(8 * (world.rank == 1))]
        del passing
        world.allreduce(held[:0], label="freed")
        figures = [usage.peak_bytes(), usage.read_bytes() - bytes_before, (usage.opened_files() - files_before) * MIB]
        return world.allgather([figures], label="figures") / MIB

    simulation = Simulation(idle_bytes=100 * MIB, counts_memory=True)
    peaks, read, opened = start(program, 4, transport="simulated", simulation=simulation).T
    assert peaks.tolist() == pytest.approx([100, 109, 103, 104], abs=0.3)
    assert read.tolist() == pytest.approx([0, 1, 2, 3], abs=0.01)
    assert opened.tolist() == [0, 1, 2, 3]


def ends_with_no_thread_left(program, n_ranks, error, match):
    with pytest.raises(error, match=match) as raised:
        simulated(program, n_ranks)
    for thread in threading.enumerate():
        if thread.name.startswith("rank "):
            thread.join(10)
            assert not thread.is_alive()
    return raised.value


def test_the_lowest_failed_rank_s_error_is_raised():
    def program(world):
        world.barrier(label="first")
        if world.rank in (5, 39):
            raise KeyError(f"of rank {world.rank}")
        world.barrier(label="second")

    error = ends_with_no_thread_left(program, 40, KeyError, "of rank 5")
    assert error.__notes__ == ["(on rank 5 of 40)"]


def test_ranks_at_different_exchanges_are_named():
    def program(world):
        world.barrier(label="odd" if world.rank == 2 else "usual")

    ends_with_no_thread_left(program, 4, SuperstepMismatchError, "ranks 0, 1, 3 at barrier 'usual'; rank 2 at .* 'odd'")


def test_ranks_that_wait_in_different_groups_do_not_hang():
    def program(world):
        group = world.split(0, label="same ranks")
        (group if world.rank else world).barrier(label="apart")

    ends_with_no_thread_left(program, 3, SuperstepMismatchError, "ranks 0, 1, 2 at barrier 'apart'")


def test_a_simulation_that_would_fill_the_machine_ends_with_a_message(monkeypatch):
    monkeypatch.setattr(resources, "node_memory", lambda: MIB)

    def program(world):
        while True:
            world.barrier(label="for ever")

    ends_with_no_thread_left(program, 5, InputError, "5 simulated ranks together need more than")


def test_a_machine_is_refused_outside_a_simulation():
    with pytest.raises(InputError, match="only for a simulation"):
        run(print, machine=nominal.machine("ethernet"))
