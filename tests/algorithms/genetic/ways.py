"""A table for the tests, and every way to evolve rules for it."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path

from bspmine.algorithms.genetic.rules import GA
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.runtime import run
from tests.algorithms.trees.ways import mixed, own_rows

SMALL = {"population": 24, "generations": 12}
PADDING_TOLERANCE = 0.4
"""The formula pads each class by half a vector, which is only roughly right for a bitmap of a few vectors."""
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
