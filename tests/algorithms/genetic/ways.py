"""A table for the tests, and every way to evolve rules for it."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path

from bspmine.algorithms.genetic.rules import GA
from bspmine.algorithms.genetic.rules.trials import dry_runs
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.prediction.calibration import profiles
from bspmine.runtime import run
from costmodel.inference import inferred_program
from costmodel.trace_checks import WORK_TOLERANCE, miscounts
from tests.algorithms.trees.ways import mixed, own_rows
from tests.formula_check import assert_stated_gives_trace

SMALL = {"population": 24, "generations": 12}
PADDING_TOLERANCE = 0.4
"""The formula pads the classes as if they were equal, which is only roughly right for a bitmap of a few vectors."""
PREPARING_KERNELS = ("choose_codes", "code_rows", "build_code_bitmaps")
PROBLEMS = {
    "two": {},
    "five": {"holdout": 0.2, "selection": "proportional", "bins": 9, "penalty": 0, "mutations": 3},
}


def job(strategy, seed=0, **options):
    return GA.strategies_named(strategy)[0], replace(RuleListSettings.parse(**SMALL | options), seed=seed)


def evolved(table, strategy="rows", ranks=1, where=None, **options):
    chosen, settings = job(strategy, **options)
    program = chosen.load().program
    return run(lambda world: program(world, own_rows(world, table), settings), n_ranks=ranks, **where or {})


@functools.cache
def inferred_formula(strategy):
    chosen, settings = job(strategy)
    hints = chosen.load().cost(settings, None).hints
    return inferred_program(dry_runs(GA, strategy, 4), hints, profiles.find("workstation").placed(threads=1))


def assert_formula_gives_trace(table, strategy, ranks, budget=None, tolerance=WORK_TOLERANCE, **options):
    """With a run's true counts, the stated exchanges are exact and the search's work is close. Return the counts."""
    chosen, settings = job(strategy, **options)
    read = functools.partial(own_rows, table=table)
    counts = assert_stated_gives_trace(GA, chosen, read, settings, ranks, budget=budget, tolerance=tolerance)

    def program(world):
        world.budget = budget or world.budget
        chosen.load().program(world, read(world), settings)

    faults = miscounts(inferred_formula(strategy), counts, run(program, n_ranks=ranks).trace, tolerance)
    faults = [str(fault) for fault in faults if fault.kernel not in PREPARING_KERNELS]
    assert not faults, faults
    return counts


def solved(problem, *arguments, rows=1500, **how):
    return evolved(mixed(problem, rows), *arguments, **PROBLEMS[problem] | how)


def as_bytes(outcome):
    """The model's file, and its history."""
    with tempfile.TemporaryDirectory() as folder:
        outcome.result.save(Path(folder, "model.json"))
        outcome.result.history.save(folder)
        return Path(folder, "model.json").read_bytes() + Path(folder, "history.csv").read_bytes()


@functools.cache
def expected(problem, *arguments, **how):
    return as_bytes(solved(problem, *arguments, **how))
