"""The check that every strategy passes must fail for a formula with a planted fault."""

from types import SimpleNamespace

import numpy as np
import pytest
import sympy

from bspmine.runtime import kernel
from costmodel.collectives import allreduce
from costmodel.expressions import s, u
from costmodel.program import Repeat, Sequence, Superstep, Work
from tests.formula_check import assert_stated_gives_trace

n, iterations = sympy.symbols("n I")
SHARES = [0.2, 0.5, 0.3]
RIGHT = Work("toy_scan", rows=s * n, cells=4 * s * n)


@pytest.fixture
def check(monkeypatch):
    """Check a formula against a toy strategy. Its kernel is declared apart from the product's, which others list."""
    monkeypatch.setattr("bspmine.backend.kernel.KERNELS", {})

    @kernel("rows", "cells")
    def toy_scan(n_rows):
        return None, (n_rows, 4 * n_rows)

    def program(world, n_rows, _settings):
        for _ in range(5):
            toy_scan(n_rows)
            world.allreduce(np.zeros(6), label="sums")
        world.barrier(label="incidental")

    def check(*work, entries=6, times=iterations, **options):
        stated = Sequence(Repeat(Superstep("sums", work, allreduce(entries, 8)), times))
        code = SimpleNamespace(program=program, cost=lambda *_: SimpleNamespace(algorithm=stated, exact=None))
        strategy = SimpleNamespace(name="toy", load=lambda: code)
        family = SimpleNamespace(true_counts=lambda *_: {"n": 1000, "I": 5, "shares": SHARES})
        assert_stated_gives_trace(family, strategy, lambda world: 1000 * SHARES[world.rank], None, 3, **options)

    return check


@pytest.mark.parametrize(
    "work",
    [[], [RIGHT], [Work("toy_scan", rows=s * n)], [RIGHT, Work("toy_upload", bytes=n).called(u)]],
    ids=["no work", "all work", "one unit", "work for a GPU"],
)
def test_a_right_formula_passes(check, work):
    check(*work, tolerance=0)


@pytest.mark.parametrize(
    ("work", "fault"),
    [
        (Work("toy_scan", rows=s * n, cells=s * n / 8), "'toy_scan' 312 cells, where the busiest rank did 10,000"),
        (Work("toy_scan", rows=s * n * 6 / 5), "'toy_scan' 3,000 rows, where the busiest rank did 2,500"),
        (Work("toy_scan", rows=n / 3), "'toy_scan' 1,667 rows"),
        (Work("toy_scan", words=n), "'toy_scan' 5,000 words, where the busiest rank did 0"),
        (Work("toy_sort", rows=n), "'toy_sort' 5,000 rows, where the busiest rank did 0"),
        (RIGHT.called(0), "'toy_scan' 0 rows"),
    ],
    ids=[
        "32 times too low",
        "a fifth too high",
        "the average rank's",
        "no such unit",
        "no such kernel",
        "never called",
    ],
)
def test_a_wrong_amount_of_work_fails_and_is_named(check, work, fault):
    with pytest.raises(AssertionError, match=fault):
        check(work)


def test_the_caller_sets_the_tolerance(check):
    work = Work("toy_scan", rows=s * n * 95 / 100)
    check(work)
    with pytest.raises(AssertionError, match="2,375 rows"):
        check(work, tolerance=0.04)


@pytest.mark.parametrize("fault", [{"entries": 7}, {"times": iterations + 1}], ids=["bytes", "supersteps"])
def test_wrong_traffic_fails(check, fault):
    with pytest.raises(AssertionError, match="'sums' has"):
        check(**fault)
