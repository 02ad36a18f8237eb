"""The laws that an inferred sketch gets from noisy dry runs, and the keys that it is written with."""

import numpy as np
import pytest
import sympy

import bspmine
from costmodel.expressions import evaluate, log2, p, power
from costmodel.inference import n
from costmodel.sketch.file import parse_sketch
from costmodel.sketch.writing import formula_text, toml_text
from costmodel.sketching.counted import group_law, memory_law, superstep_law
from costmodel.sketching.observing import Reading
from costmodel.sketching.timed import timed_law

RUNS = [(100, 1), (400, 1), (1600, 1), (6400, 1), (25_600, 1), (25_600, 2), (25_600, 4), (6400, 4), (100, 4)]
WIDE_RUNS = [*RUNS, (25_600, 16), (100, 16)]


def seconds_at(law, rows, ranks):
    return sum(seconds * float(evaluate(factor, {"n": rows, "p": ranks})) for seconds, factor in law.terms)


@pytest.mark.parametrize(
    "true_seconds",
    [
        lambda rows, ranks: 2e-7 * rows / ranks,
        lambda rows, ranks: 2e-7 * rows,
        lambda rows, ranks: 2e-7 * rows / ranks + 1e-7 * rows,
        lambda rows, ranks: 3e-10 * rows**2 / ranks + 1e-7 * rows / ranks,
        lambda rows, ranks: 3e-10 * (rows / ranks) ** 2,
        lambda rows, ranks: 2e-3,
    ],
    ids=["divided", "replicated", "both", "all pairs", "own pairs", "fixed"],
)
def test_noise_of_a_fifth_does_not_grow_with_the_rows_or_the_ranks(true_seconds):
    random = np.random.default_rng(0)
    for _ in range(10):
        noise = random.uniform(0.8, 1.2, len(WIDE_RUNS))
        law = timed_law(
            [Reading(*run, (5e-5 + true_seconds(*run)) * by) for run, by in zip(WIDE_RUNS, noise, strict=True)]
        )
        assert seconds_at(law, 10**8, 256) == pytest.approx(true_seconds(10**8, 256), rel=0.5)


@pytest.mark.parametrize("slowdown", [2, 4, 8])
def test_outgrowing_a_cache_is_not_taken_for_quadratic_work(slowdown):
    def seconds(rows, ranks):
        return 2e-5 + 1e-7 * rows / ranks * (slowdown if rows / ranks > 10_000 else 1)

    law = timed_law([Reading(*run, seconds(*run)) for run in WIDE_RUNS])
    assert seconds_at(law, 10**8, 1) == pytest.approx(seconds(10**8, 1), rel=0.35)


def test_a_small_time_that_seems_undivided_is_not_carried_to_many_ranks():
    readings = [Reading(rows, ranks, 2e-5 + 4e-9 * rows) for rows, ranks in WIDE_RUNS]
    assert seconds_at(timed_law(readings), 10**9, 1000) == pytest.approx(4, rel=0.01)
    assert seconds_at(timed_law(readings, least_undivided=1e-3), 10**9, 1000) < 0.02


@pytest.mark.parametrize(("block_rows", "most_excess"), [(3000, 1.1), (7000, 1.1), (15_000, 2)])
def test_memory_that_is_filled_block_by_block_stops_growing_and_is_never_much_too_low(block_rows, most_excess):
    def peak(rows, ranks):
        return 100 * rows / ranks + 500 * min(rows / ranks, block_rows)

    law = memory_law([Reading(*run, peak(*run)) for run in WIDE_RUNS])
    assert 0.9 < evaluate(law, {"n": 10**9, "p": 100}) / peak(10**9, 100) < most_excess


@pytest.mark.parametrize(
    "formula", [50, 3 * (p - 1), sympy.ceiling(log2(p)), n / 100, n / 25 / p, 7 * sympy.Min(1, p - 1)], ids=str
)
def test_supersteps(formula):
    def count(of, rows, ranks):
        return np.ceil(float(evaluate(of, {"n": rows, "p": ranks})))

    law = superstep_law([Reading(*run, count(formula, *run)) for run in WIDE_RUNS])
    assert count(law.formula, 10**7, 100) == pytest.approx(count(formula, 10**7, 100), rel=0.01)


def test_iterations_that_vary_by_chance_are_the_largest_sample_s():
    by_rows = {100: 6, 400: 13, 1600: 9, 6400: 15, 25_600: 12}
    law = superstep_law([Reading(rows, ranks, by_rows[rows]) for rows, ranks in RUNS])
    assert (law.formula, round(law.spread, 1)) == (12, 0.3)


@pytest.mark.parametrize(
    ("sizes", "on_64"), [((1, 2, 2, 2), 2), ((1, 1, 2, 4), 8), ((1, 1, 1, 1), 1), ((1, 1, 3, 15), 63)]
)
def test_groups(sizes, on_64):
    readings = [Reading(100, ranks, size) for ranks, size in zip((1, 2, 4, 16), sizes, strict=True)]
    assert evaluate(group_law(readings), {"p": 64}) == on_64


def test_a_formula_and_any_name_are_read_as_they_were_written():
    formula = n * log2(n) / p + sympy.Max(0, 2 - p) * n**2 / 3 + sympy.Rational("1.25e-7") * n * power(p, -sympy.S.Half)
    name = 'by "rows" = 5\n'
    document = {
        "parameters": {"n": 1000},
        "strategies": {name: {"memory": formula_text(formula), "steps": [{"flops": 1}]}},
    }
    read = parse_sketch(toml_text(document), "text")
    assert read.document == document
    for ranks in (1, 9):
        counts = {"n": 1000, "p": ranks}
        assert evaluate(read.strategies[name].memory, counts) == pytest.approx(evaluate(formula, counts))


SKETCH = """
rates = { own = { calls = "1 ms", rows = "2 us" } }
[strategies.only]
steps = [{ repeat = 10, seconds = "3 seconds / p", kernels = { own = { rows = "1e6/p" } }, imbalance = 1.5 }]
"""


def predicted(tmp_path, text):
    (tmp_path / "s.toml").write_text(text)
    return bspmine.predict("sketch", tmp_path / "s.toml", ranks=2, machine="workstation")


def test_timed_work_and_a_sketch_s_own_rates(tmp_path):
    plan = predicted(tmp_path, SKETCH)
    noise = 1 + plan.rates.load_figure("imbalance", 2)
    assert plan.best.seconds.algorithm == pytest.approx(noise * 10 * (1.5 + 0.001 + 1.5))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"2 us"', '"2 bytes"', "line 2: rows must be in seconds"),
        ('"2 us"', '"-2 us"', "line 2: rows must be a time from 0"),
        ("{ rows = ", "{ row = ", "line 4: own counts no 'row'"),
        ("imbalance = 1.5", 'approximate = "yes"', "line 4: approximate must be true or false"),
        ('kernels = { own = { rows = "1e6/p" } },', "", "imbalance has no meaning without kernels"),
    ],
)
def test_faults_in_those_keys(tmp_path, old, new, cause):
    with pytest.raises(bspmine.InputError, match=cause):
        predicted(tmp_path, SKETCH.replace(old, new))
