import math

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from costmodel.collectives import DOUBLING_STEPS
from costmodel.expressions import evaluate, p, parse
from costmodel.laws import LawFitter, Observations

n, iterations = sympy.symbols("n I")
SIZES = [n, iterations * n, iterations]
FACTORS = [1 / p, 1, DOUBLING_STEPS, p - 1]
TRIALS = [
    ({"n": 64_000, "I": 20}, (2, 4, 16)),
    ({"n": 16_000, "I": 20}, (2, 4)),
    ({"n": 16_000, "I": 10}, (2, 4)),
]
RUNS = [{**counts, "p": ranks} for counts, all_ranks in TRIALS for ranks in all_ranks]
FAR_AWAY = {"n": 10**9, "I": 300, "p": 4096}


def fitted(amount_of):
    trials = [number for number, (_, all_ranks) in enumerate(TRIALS) for _ in all_ranks]
    return LawFitter(Observations(RUNS, trials), SIZES).fit([amount_of(run) for run in RUNS], FACTORS)


terms = st.tuples(st.sampled_from([*SIZES, sympy.Integer(1)]), st.integers(1, 9))


@given(terms, terms)
def test_divided_and_repeated_work_are_told_apart_with_their_sizes(divided, repeated):
    """Each term is scaled so that neither is lost beside the other."""
    base = TRIALS[0][0]
    law = sum(
        size * factor * weight * 1_280_000 / evaluate(size, base)
        for (size, weight), factor in ((divided, 4 / p), (repeated, 1))
    )
    found = fitted(lambda run: float(evaluate(law, run)))
    assert float(evaluate(found, FAR_AWAY)) == pytest.approx(float(evaluate(law, FAR_AWAY)), rel=1e-4)


@pytest.mark.parametrize("law", [9 * iterations * n / p, 4 * DOUBLING_STEPS, 3 * (p - 1), 1600 * iterations, 0])
def test_a_law_of_one_term_is_found_exactly(law):
    assert sympy.expand(fitted(lambda run: float(evaluate(law, run))) - law) == 0


def test_work_before_the_loop_and_within_it_are_mixed():
    law = (5 * n + iterations * n) / p
    found = fitted(lambda run: float(evaluate(law, run)))
    assert float(evaluate(found, FAR_AWAY)) == pytest.approx(float(evaluate(law, FAR_AWAY)), rel=0.01)


def test_an_amount_that_is_off_by_one_gains_no_term_in_the_rows():
    found = fitted(lambda run: run["I"] - 1)
    assert found == 19 * iterations / 20


def test_a_sample_that_differs_by_chance_changes_no_size():
    found = fitted(lambda run: run["n"] / run["p"] * (1.015 if run["n"] < 64_000 else 1))
    assert found == n / p


def test_a_run_without_an_amount_is_passed_over():
    assert fitted(lambda run: math.nan if run["p"] == 2 else 7 * run["n"] / run["p"]) == 7 * n / p


def test_a_formula_is_the_same_after_it_is_stored():
    found = fitted(lambda run: math.pi * run["n"] / run["p"] + 1000 * math.e * run["I"])
    assert parse(str(found)) == found
