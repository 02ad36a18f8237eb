"""Estimate how large a job's trees grow, from those of two nested samples.

One sample alone would undercount an unpruned tree's nodes and levels. Between the two, nodes are taken to grow as a
power of the rows, and levels with their logarithm.
"""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from statistics import fmean
from typing import Any

from bspmine.algorithms.trees import attributes, restarts
from bspmine.algorithms.trees.counts import ENTRY_COUNTS, true_counts
from bspmine.algorithms.trees.impurity import split_gains
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.settings import NO_LIMIT, SEARCHES_PER_LEAF, TreeSettings
from bspmine.data.tables.sample import thinned
from bspmine.data.tables.table import Table
from bspmine.runtime import run
from costmodel.trace import Trace

NESTING = 4
"""The larger sample has so many times the rows of the smaller one."""
PILOT_TREES = 2
"""A forest is judged by so many trees. Restarts all learn from the same rows, and are judged by one."""
MAX_DEPTH_BITS = 60
"""No tree is taken to have more than 2 to this power nodes."""
_MOST_AVERAGED_ENTRIES = 2**21
"""A sample of up to so many entries is cheap enough to grow trees from each of its quarters."""
_LEAST_SHRUNK_LEAF = 20
"""A sample's leaves are not shrunk below so many rows. Smaller ones are often pure by chance, which ends a branch."""
_LEAST_DRAWS = 1000
"""A tree draws at least so many of a sample's rows, however small the job's bootstrap samples are."""
_NODE_COUNTS = ("S", "W", "N", "L", "R")
_FOLLOWED = ("n", "D", "E_m", *_NODE_COUNTS)

Counts = dict[str, Any]


def settings_for_sample(settings: TreeSettings, sample_rows: int, all_rows: int) -> TreeSettings:
    """Return the settings for a sample. Large leaves shrink with it, so that its trees are more like the job's."""
    shrinkage = _leaf_shrinkage(settings, sample_rows, all_rows)
    return replace(
        _with_enough_draws(settings, sample_rows, all_rows),
        threads=1,
        min_samples_leaf=math.ceil(settings.min_samples_leaf * shrinkage),
        min_samples_split=max(2, math.ceil(settings.min_samples_split * shrinkage)),
        # Balanced weights cost as much as named ones, and a sample may lack a class that is named.
        class_weight="balanced" if settings.class_weight else None,
    )


def _with_enough_draws(settings: TreeSettings, sample_rows: int, all_rows: int) -> TreeSettings:
    """Return the settings with --max-samples as a fraction of a sample's rows."""
    if settings.max_samples is None:
        return settings
    rate = max(settings.sample_rate(all_rows), min(1, _LEAST_DRAWS / sample_rows))
    return replace(settings, max_samples=Fraction(rate))


def _leaf_shrinkage(settings: TreeSettings, sample_rows: int, all_rows: int) -> float:
    drawn_rows = sample_rows * _with_enough_draws(settings, sample_rows, all_rows).bagged_fraction(sample_rows)
    sampled_fraction = drawn_rows / (all_rows * settings.bagged_fraction(all_rows))
    leaf_rows = max(settings.min_samples_leaf, settings.min_samples_split / 2)
    return min(1, max(sampled_fraction, _LEAST_SHRUNK_LEAF / leaf_rows))


class GrowthLaws:
    """The counts of a job on one rank, with one tree at a time, for any number of rows. `sample` is of `all_rows`.

    `traces` has those of its runs so far. The first is on the whole sample.
    """

    def __init__(self, sample: Table, all_rows: int, settings: TreeSettings, is_restarts: bool) -> None:
        self._sample = sample
        self._job_settings = settings
        self._settings = settings_for_sample(settings, sample.rows, all_rows)
        self._shrinkage = _leaf_shrinkage(settings, sample.rows, all_rows)
        self._is_restarts = is_restarts
        self.traces: list[Trace] = []
        self._larger, model = self._grown_from(sample)
        self._impurity = float(split_gains(model.trees[0], model.criterion).sum())

    @cached_property
    def _smaller(self) -> Counts:
        """The mean counts of the sample's quarters. What chance does to one of them would be extrapolated too."""
        sample = self._sample
        n_parts = NESTING if sample.rows * len(sample.attributes) <= _MOST_AVERAGED_ENTRIES else 1
        by_part = [self._grown_from(thinned(sample, NESTING, first_row))[0] for first_row in range(n_parts)]
        return {symbol: fmean(counts[symbol] for counts in by_part) for symbol in _FOLLOWED}

    @property
    def _trained_fraction(self) -> float:
        """The fraction of the rows that a tree learns from."""
        fraction = 1 - float(self._settings.holdout or 0)
        if self._is_restarts:
            return fraction * (1 - restarts.VALIDATION_FRACTION)
        return fraction * self._settings.bagged_fraction(self._sample.rows)

    def counts_for(self, n_rows: int) -> Counts:
        """Return the counts for a table of so many rows."""
        larger = self._larger
        settings = self._settings
        counts = {**larger, "n": n_rows}
        drawn_ratio = self._job_settings.bagged_fraction(n_rows) / settings.bagged_fraction(larger["n"])
        like_rows = n_rows * drawn_ratio  # The sample's settings would draw as many rows from a table of this size.
        for symbol in ENTRY_COUNTS:
            counts[symbol] *= like_rows / larger["n"]

        # The job's trees are so many further steps of the kind that leads from the smaller sample's to the larger's.
        n_steps = math.log(like_rows * self._shrinkage / larger["n"], NESTING)
        n_steps = min(n_steps, self._steps_until(settings.min_impurity_decrease))
        if n_steps <= 0 or not larger["E_m"]:
            return counts
        smaller = self._smaller
        n_steps = min(n_steps, self._steps_until_all_leaves())
        max_levels = self._settings.max_depth * larger["T"]
        counts["D"] = _by_logarithm(smaller["D"], larger["D"], max_levels, n_steps)

        levels_per_row = larger["E_m"] / larger["n"]
        max_levels_per_row = max_levels * self._trained_fraction
        all_levels_per_row = _by_logarithm(smaller["E_m"] / smaller["n"], levels_per_row, max_levels_per_row, n_steps)
        for symbol in ENTRY_COUNTS:
            counts[symbol] *= all_levels_per_row / levels_per_row

        full_trees = larger["T"] * 2.0 ** min(self._settings.max_depth, MAX_DEPTH_BITS)
        n_node_steps = _steps_of_nodes(smaller["S"], larger["S"], full_trees, n_steps)
        n_kept_steps = min(n_node_steps, self._steps_until(settings.ccp_alpha))
        for symbol in _NODE_COUNTS:
            exponent = n_kept_steps if symbol in ("N", "L") else n_node_steps
            counts[symbol] *= _step_ratio(smaller[symbol], larger[symbol]) ** exponent
        counts["W"] = min(counts["W"], max(larger["W"], counts["S"] / counts["T"] / 2))
        counts["N"] = min(counts["N"], 2 * counts["S"] + counts["T"], counts["T"] * (2 * settings.max_leaf_nodes - 1))
        return counts

    def _steps_until(self, least_gain: float) -> float:
        """Return the steps after which a split that fits one row gains less than this, so that no nodes are added."""
        if not least_gain:
            return math.inf
        learnt_rows = self._sample.rows * self._trained_fraction
        return math.log(max(1, self._impurity / least_gain / learnt_rows), NESTING)

    def _steps_until_all_leaves(self) -> float:
        """Return the steps after which the trees have --max-leaf-nodes leaves."""
        larger = self._larger
        ratio = _step_ratio(self._smaller["S"], larger["S"])
        if self._settings.max_leaf_nodes == NO_LIMIT or ratio == 1:
            return math.inf
        most_searched = larger["T"] * SEARCHES_PER_LEAF * self._settings.max_leaf_nodes
        return math.log(max(1, most_searched / larger["S"]), ratio)

    def _grown_from(self, sample: Table) -> tuple[Counts, TreeModel]:
        """Grow a few trees from a sample. Return the counts that all of the job's would have on it, and the trees."""
        settings = self._settings
        n_trees = settings.restarts if self._is_restarts else settings.trees
        settings = replace(settings, trees=min(settings.trees, PILOT_TREES), restarts=1)
        strategy = "restarts" if self._is_restarts else "attributes"
        outcome = run(restarts.program if self._is_restarts else attributes.program, sample, settings, n_ranks=1)
        self.traces.append(outcome.trace)
        counts: Counts = true_counts(strategy, outcome.trace, sample, settings, outcome.result)

        of_all_trees = [*ENTRY_COUNTS, "D", "S", "R"]
        if not self._is_restarts:  # Of restarts, the model keeps only one.
            of_all_trees += ["N", "L"]
        for symbol in of_all_trees:
            counts[symbol] *= n_trees / settings.trees
        return {**counts, "T": n_trees}, outcome.result


def _by_logarithm(smaller: float, larger: float, most: float, n_steps: float) -> float:
    """Continue a growth that adds the same in each step, but for slowing down as it nears the `most`.

    >>> round(_by_logarithm(6, 8, 10**9, n_steps=2), 3), _by_logarithm(6, 8, 10, n_steps=2)
    (12.0, 9.5)
    """
    if not smaller < larger < most:
        return min(larger, most)
    closed_fraction = (larger - smaller) / (most - smaller)
    return larger - (most - larger) * math.expm1(n_steps * math.log1p(-closed_fraction))


def _step_ratio(smaller: float, larger: float) -> float:
    """Return the factor by which a count grows in one step. It neither shrinks, nor grows faster than the rows."""
    return min(NESTING, max(1, larger / smaller)) if smaller else 1


def _steps_of_nodes(smaller: float, larger: float, most_nodes: float, n_steps: float) -> float:
    """Return the steps that the nodes' growth amounts to. It is less than `n_steps` where --max-depth bounds them.

    The odds that a place in the full trees has a node grow as a power of the rows, so the growth is logistic.

    >>> round(_steps_of_nodes(100, 200, 2**60, n_steps=3), 2), round(_steps_of_nodes(100, 200, 400, n_steps=30), 2)
    (3.0, 1.0)
    """
    if not 0 < smaller < larger < most_nodes:
        return 0
    odds = larger / (most_nodes - larger)
    odds *= _step_ratio(smaller / (most_nodes - smaller), odds) ** n_steps
    n_nodes = most_nodes * odds / (1 + odds)
    return math.log(n_nodes / larger, _step_ratio(smaller, larger))
