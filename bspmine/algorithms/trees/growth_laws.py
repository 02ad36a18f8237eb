"""Estimate how large a job's trees grow, from those of two nested samples.

One sample alone would undercount an unpruned tree's nodes and levels. Between the two, nodes are taken to grow as a
power of the rows, and levels with their logarithm.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from bspmine.algorithms.trees import attributes, restarts
from bspmine.algorithms.trees.counts import ENTRY_COUNTS, true_counts
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.data.tables.sample import thinned
from bspmine.data.tables.table import Table
from bspmine.runtime import run

NESTING = 4
"""The larger sample has so many times the rows of the smaller one."""
PILOT_TREES = 2
"""A forest or a set of restarts is judged by so many trees."""
MAX_DEPTH_BITS = 60
"""No tree is taken to have more than 2 to this power nodes."""
_LEAST_SHRUNK_LEAF = 20
"""A sample's leaves are not shrunk below so many rows. Smaller ones are often pure by chance, which ends a branch."""

Counts = dict[str, Any]


def settings_for_sample(settings: TreeSettings, sampled_fraction: float) -> TreeSettings:
    """Return the settings for a sample. Large leaves shrink with it, so that its trees are more like the job's."""
    shrinkage = _leaf_shrinkage(settings, sampled_fraction)
    return replace(
        settings,
        threads=1,
        min_samples_leaf=math.ceil(settings.min_samples_leaf * shrinkage),
        min_samples_split=max(2, math.ceil(settings.min_samples_split * shrinkage)),
        # Balanced weights cost as much as named ones, and a sample may lack a class that is named.
        class_weight="balanced" if settings.class_weight else None,
    )


def _leaf_shrinkage(settings: TreeSettings, sampled_fraction: float) -> float:
    leaf_rows = max(settings.min_samples_leaf, settings.min_samples_split / 2)
    return min(1, max(sampled_fraction, _LEAST_SHRUNK_LEAF / leaf_rows))


class GrowthLaws:
    """The counts of a job on one rank, with one tree at a time, for any number of rows. `sample` is of `all_rows`."""

    def __init__(self, sample: Table, all_rows: int, settings: TreeSettings, is_restarts: bool) -> None:
        self._sample = sample
        self._settings = settings_for_sample(settings, sample.rows / all_rows)
        self._shrinkage = _leaf_shrinkage(settings, sample.rows / all_rows)
        self._is_restarts = is_restarts
        self._larger = self._counts_of(sample)

    @cached_property
    def _smaller(self) -> Counts:
        return self._counts_of(thinned(self._sample, NESTING))

    def counts_for(self, n_rows: int) -> Counts:
        """Return the counts for a table of so many rows."""
        larger = self._larger
        counts = {**larger, "n": n_rows}
        for symbol in ENTRY_COUNTS:
            counts[symbol] *= n_rows / larger["n"]

        # The job's trees are so many further steps of the kind that leads from the smaller sample's to the larger's.
        n_steps = math.log(n_rows * self._shrinkage / larger["n"], NESTING)
        if n_steps <= 0 or not larger["E_m"]:
            return counts
        smaller = self._smaller
        max_levels = self._settings.max_depth * larger["T"]
        counts["D"] = min(max_levels, _by_logarithm(smaller["D"], larger["D"], n_steps))

        levels_per_row = larger["E_m"] / larger["n"]
        all_levels_per_row = _by_logarithm(smaller["E_m"] / smaller["n"], levels_per_row, n_steps)
        max_levels_per_row = self._settings.max_depth * larger["root rows"] / larger["n"]
        for symbol in ENTRY_COUNTS:
            counts[symbol] *= min(max_levels_per_row, all_levels_per_row) / levels_per_row

        full_tree = 2.0 ** min(self._settings.max_depth, MAX_DEPTH_BITS)
        most_growth = max(1, larger["T"] * full_tree / larger["S"])
        for symbol in ("S", "W", "N", "L", "R"):
            counts[symbol] *= _growth_by_power(smaller[symbol], larger[symbol], n_steps, most_growth)
        return counts

    def _counts_of(self, sample: Table) -> Counts:
        """Grow a few trees from a sample, and return the counts that all of the job's trees would have on it."""
        settings = self._settings
        n_trees = settings.restarts if self._is_restarts else settings.trees
        n_grown = min(n_trees, PILOT_TREES)
        if self._is_restarts:
            settings = replace(settings, restarts=1)
            n_grown = 1
        else:
            settings = replace(settings, trees=n_grown)
        strategy = "restarts" if self._is_restarts else "attributes"
        outcome = run(restarts.program if self._is_restarts else attributes.program, sample, settings, n_ranks=1)
        counts: Counts = true_counts(strategy, outcome.trace, sample, settings, outcome.result)
        counts["root rows"] = sum(int(tree.rows[0]) for tree in outcome.result.trees)

        of_all_trees = [*ENTRY_COUNTS, "root rows", "T", "D", "S", "R"]
        if not self._is_restarts:  # Of restarts, the model keeps only one.
            of_all_trees += ["N", "L"]
        for symbol in of_all_trees:
            counts[symbol] *= n_trees / n_grown
        return {**counts, "T": n_trees}


def _by_logarithm(smaller: float, larger: float, n_steps: float) -> float:
    return larger + n_steps * max(0, larger - smaller)


def _growth_by_power(smaller: float, larger: float, n_steps: float, most_growth: float) -> float:
    """Return the factor by which a count grows beyond the larger sample's. It slows down as it nears `most_growth`."""
    if not smaller or larger <= smaller:
        return 1
    step = min(NESTING, larger / smaller)
    return min(most_growth, float(step**n_steps))
