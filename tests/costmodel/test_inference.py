"""A toy strategy is dry-run on a few ranks. Its inferred program is held to the trace of a larger job on many."""

from dataclasses import replace

import numpy as np
import pytest
import sympy

from bspmine.prediction.calibration import profiles
from bspmine.runtime import kernel
from bspmine.runtime.simulation import Simulation
from bspmine.runtime.start import start
from costmodel.collectives import allreduce
from costmodel.expressions import p, s
from costmodel.inference import DryRun, Hints, RankRange, inferred_program, n
from costmodel.measuring import total
from costmodel.pricing import priced_times
from costmodel.profile import KernelRate, Overhead
from costmodel.program import Repeat, Superstep, Work
from costmodel.program_json import from_json, to_json
from costmodel.timing import planned_classes, predicted_times
from costmodel.trace_checks import mismatches
from costmodel.traced import TracedLabel

COLUMNS = 5
iterations, columns = sympy.symbols("I a")
RATE = 1e-6
KERNELS = ("toy_divided", "toy_repeated", "toy_by_column", "toy_on_first")


@pytest.fixture(scope="module")
def machine():
    rates = [KernelRate(name, "cpu", 1, 1, 0.0, {"units": RATE}) for name in KERNELS]
    return profiles.find("infiniband", {"imbalance": 0}).with_rates(rates, Overhead(0.0, 0.0))


@pytest.fixture
def toy(monkeypatch):
    """The kernels are declared apart from the product's, which other tests list."""
    monkeypatch.setattr("bspmine.backend.kernel.KERNELS", {})

    def declared(name):
        def count(units):
            return None, (units,)

        count.__name__ = name
        return kernel("units")(count)

    divided, repeated, by_column, on_first = map(declared, KERNELS)

    def program(world, n_rows, n_iterations, skew):
        local_rows = n_rows // world.size
        world.alltoall(np.zeros(local_rows), [local_rows // world.size] * world.size, label="shuffle")
        for _ in range(n_iterations):
            divided(local_rows * (1 + skew * (-1) ** world.rank if world.size > 1 else 1))
            repeated(40)
            world.allreduce(np.zeros(10), label="sums")
        by_column(n_rows * len(range(world.rank, COLUMNS, world.size)))
        world.allgather(np.zeros(3, np.int32), label="winners")
        for _ in range(world.size - 1):
            world.shift(np.zeros(local_rows, np.uint8), label="ring")
        if world.rank == 0:
            on_first(n_rows)
        return world.trace_on_first_rank()

    def dry_run(n_rows, n_iterations, n_ranks, skew=0.0):
        simulation = Simulation()
        trace = start(
            lambda world: program(world, n_rows, n_iterations, skew), n_ranks, 1, "simulated", None, simulation
        )
        return DryRun(trace, {"n": n_rows, "I": n_iterations, "a": COLUMNS}, simulation.cut_arrays)

    return dry_run


def inferred(toy, machine, stated=None, skew=0.0):
    trials = [(4096, 4), (1024, 4), (1024, 2)]
    ranges = [
        RankRange(all_ranks[0], [[toy(*trial, ranks, skew) for ranks in all_ranks] for trial in trials])
        for all_ranks in ([1], [2, 4, 8])
    ]
    sizes = [n, iterations * n, iterations]
    fractions = [s, sympy.ceiling(columns / p) / columns]
    hints = Hints(stated, sizes, fractions) if stated else Hints(sizes=sizes, fractions=fractions)
    return from_json(to_json(inferred_program(ranges, hints, machine)))


@pytest.mark.parametrize("ranks", [1, 2, 32])
def test_every_label_of_a_larger_job_is_predicted(toy, machine, ranks):
    program = inferred(toy, machine)
    full = toy(2**18, 9, ranks)
    assert mismatches(program, {**full.counts, "p": ranks}, full.trace) == []
    predicted = predicted_times(program, full.counts, machine, planned_classes(machine, ranks))
    priced = priced_times(full.trace, machine)
    assert {label: times.seconds for label, times in predicted.items()} == pytest.approx(
        {label: times.seconds for label, times in priced.items()}, rel=1e-4
    )


def test_a_trace_is_priced_by_its_busiest_rank(toy, machine):
    priced = priced_times(toy(4096, 3, 4).trace, machine)
    assert priced["sums"].w == pytest.approx(3 * (1024 + 40) * RATE)
    assert priced["winners"].w == pytest.approx(2 * 4096 * RATE)
    assert priced["winners"].waiting == pytest.approx((2 - 5 / 4) * 4096 * RATE)
    assert priced["sums"].hg + priced["sums"].latency == pytest.approx(
        3 * sum(machine.exchange_seconds("allreduce", 4, 2 * 3 * 3 * 8))
    )


def test_an_imbalance_is_carried_to_more_ranks(toy, machine):
    program = inferred(toy, machine, skew=0.3)
    full = toy(2**18, 9, 32, skew=0.3)
    predicted = predicted_times(program, full.counts, machine, planned_classes(machine, 32))["sums"]
    priced = priced_times(full.trace, machine)["sums"]
    assert predicted.w == pytest.approx(priced.w, rel=0.08)
    assert predicted.waiting == pytest.approx(priced.waiting, rel=0.35)


def test_what_is_stated_is_not_inferred_too(toy, machine):
    stated = Repeat(Superstep("sums", [Work("toy_repeated", units=40)], allreduce(10, 8)), iterations)
    full = toy(2**16, 9, 16)
    predicted = predicted_times(inferred(toy, machine, stated), full.counts, machine, planned_classes(machine, 16))
    priced = priced_times(full.trace, machine)
    assert total(predicted).supersteps == full.trace.supersteps
    assert total(predicted).seconds == pytest.approx(total(priced).seconds, rel=1e-4)


def test_a_total_of_work_finds_its_data_in_the_cache_as_each_of_its_supersteps_would():
    machine = profiles.find("infiniband")
    one_pass = {"rows": 1000, "bytes": 2**28}
    all_passes = {unit: 50 * amount for unit, amount in one_pass.items()}
    by_superstep = Repeat(Superstep("pass", [Work("measure_rows", **one_pass)]), 50)
    in_total = TracedLabel("pass", [Work("measure_rows", **all_passes).called(50)], times=50)
    machine = replace(machine, memory_bandwidth=1e9).with_rates([], Overhead(0.0, 0.0))
    seconds = [
        total(predicted_times(program, {}, machine, planned_classes(machine, 2))).w
        for program in (by_superstep, in_total)
    ]
    assert machine.cache_bytes > 2**24
    assert seconds[1] == pytest.approx(seconds[0])
