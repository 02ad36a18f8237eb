"""Choose the dry runs that show what each strategy for trees does on more ranks.

The growth laws give the entries, nodes and levels of the whole job, so the dry runs need only show how the work for
each of those divides. They take one tree on a small sample, and a wide table is cut to a few of its columns.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from bspmine.algorithms.dry_runs import RANKS, DryRunner, Trial, ranks_up_to
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.trees.counts import INDEPENDENT_STRATEGIES
from bspmine.algorithms.trees.growth_laws import settings_for_sample
from bspmine.algorithms.trees.row_share import most_unspread_ranks
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.data.tables.sample import thinned, with_attributes
from bspmine.data.tables.table import Table
from costmodel.inference import RankRange

_MOST_ROWS = 2**14
_MOST_ENTRIES = 2**17
_MOST_DEPTH = 16
"""The first trial has at most so many rows, entries and levels."""
_SMALL_JOB_ENTRIES = 2**21
"""A job whose trees have fewer entries in all is over in a second, and gets dry runs that are cheaper still."""
_SMALL_JOB_DEPTH = 6

_SHALLOW_DEPTH = 3
"""The other trials are so shallow. They have next to no nodes, which tells the work for nodes from that for rows."""
_ROW_FACTOR = 4
_ENSEMBLE_TREES = 3
_LEAST_THINNED_ROWS = 4096
"""The trial with other rows has a quarter of them, or if they are fewer than this, each four times."""

_MOST_ATTRIBUTES = 32
_NARROWED_ATTRIBUTES = 12
"""A table with more than the most attributes is cut to about so many. A sample sort has supersteps for each."""

_FEW_RANKS = (2, 4, 8)
"""These are enough for the unspread path of a table with few attributes."""
_WHOLE_LIST_RANKS = (2, 5, 13)
"""No number of attributes in a dry run divides by all three, so the runs tell ⌈a/p⌉/a from 1/p."""


class TreeTrials:
    """The dry runs for a job on `all_rows`, of which this is a `sample`. Its `settings` must name the task."""

    def __init__(self, family: AnyFamily, sample: Table, all_rows: int, settings: TreeSettings) -> None:
        self._runner = DryRunner(family)
        self._sample = sample
        self._all_rows = all_rows
        self._settings = settings
        self._n_attributes = len(sample.attributes)
        self._is_small_job = all_rows * self._n_attributes * settings.trees < _SMALL_JOB_ENTRIES

    def ranges(self, strategy: str, most_ranks: int) -> list[RankRange]:
        """Return the dry runs of a strategy, for a prediction of up to `most_ranks`."""
        is_independent = strategy in INDEPENDENT_STRATEGIES
        trials = self._trials(_ENSEMBLE_TREES if is_independent or self._settings.is_forest else 1)
        if is_independent:
            return self._runner.ranges(strategy, trials, most_ranks, RANKS[:2])
        n_rank_counts = 2 if self._is_small_job else 3
        if strategy == "rows":
            return self._ranges_of_rows(trials, most_ranks, n_rank_counts)
        return self._runner.ranges(strategy, trials, most_ranks, _WHOLE_LIST_RANKS[:n_rank_counts])

    def _ranges_of_rows(self, trials: list[Trial], most_ranks: int, n_rank_counts: int) -> list[RankRange]:
        """On more ranks than attributes the rows are spread, and a further range has dry runs that spread them."""
        ranks = RANKS[:n_rank_counts]
        last_unspread = most_unspread_ranks(self._n_attributes)
        unspread_ranks = _FEW_RANKS[:n_rank_counts] if last_unspread < ranks[-1] else ranks
        unspread = _on_path(trials, is_spread=False)
        ranges = self._runner.ranges("rows", unspread, min(most_ranks, last_unspread), unspread_ranks)
        if most_ranks > last_unspread:
            spread = _on_path(trials, is_spread=True)
            spread_ranks = ranks_up_to(most_ranks, ranks)
            ranges.append(self._runner.parallel_range("rows", spread, spread_ranks, first_ranks=last_unspread + 1))
        return ranges

    def _trials(self, n_shallow_trees: int) -> list[Trial]:
        """Return the trial that is like the job, two shallow ones, and for a wide table one with more attributes."""
        table = self._small_table
        settings = settings_for_sample(self._settings, table.rows, self._all_rows)
        most_depth = _SMALL_JOB_DEPTH if self._is_small_job else _MOST_DEPTH
        settings = replace(settings, trees=1, restarts=1, max_depth=min(settings.max_depth, most_depth))
        shallow = replace(settings, max_depth=min(settings.max_depth, _SHALLOW_DEPTH))
        other_rows = thinned(table, _ROW_FACTOR if table.rows >= _LEAST_THINNED_ROWS else 1 / _ROW_FACTOR)
        trials = [
            Trial(table, settings),
            Trial(table, replace(shallow, trees=n_shallow_trees, restarts=n_shallow_trees)),
            Trial(other_rows, shallow),
        ]
        if len(table.attributes) < self._n_attributes:
            each_twice = np.arange(len(table.attributes)).repeat(2).tolist()
            trials.append(Trial(with_attributes(table, each_twice), settings))
        return trials

    @cached_property
    def _small_table(self) -> Table:
        """The first trial's table. If the sample has fewer rows than it should have, some are taken several times."""
        table = self._sample
        if self._n_attributes > _MOST_ATTRIBUTES:
            table = with_attributes(table, _few_attributes(table))
        n_rows = min(self._all_rows, _MOST_ROWS, _MOST_ENTRIES // len(table.attributes))
        return thinned(table, table.rows / n_rows)


def _on_path(trials: list[Trial], is_spread: bool) -> list[Trial]:
    """Return the trials, made to take one of the two paths of the strategy `rows` on any number of ranks."""
    return [Trial(trial.data, replace(cast(TreeSettings, trial.settings), is_spread=is_spread)) for trial in trials]


def _attributes_with_missing(table: Table) -> set[int]:
    """Return the attributes that have a NaN. A sparse table is not expanded for this."""
    rows = table.sparse
    if rows is not None:
        return set(rows.indices[rows.entries][np.isnan(rows.data[rows.entries])].tolist())
    return {j for j in range(len(table.attributes)) if np.isnan(table.values[j].between(0, table.rows)).any()}


def _few_attributes(table: Table) -> list[int]:
    """Return evenly spaced attributes, with the table's proportions of categories, numbers, and numbers with gaps."""
    by_kind: dict[tuple[bool, bool], list[int]] = {}
    with_missing = _attributes_with_missing(table)
    for j, column in enumerate(table.attributes):
        is_numeric = column.categories is None
        has_missing = is_numeric and j in with_missing
        by_kind.setdefault((is_numeric, has_missing), []).append(j)

    chosen = []
    for of_kind in by_kind.values():
        n_chosen = math.ceil(_NARROWED_ATTRIBUTES * len(of_kind) / len(table.attributes))
        chosen += [of_kind[number * len(of_kind) // n_chosen] for number in range(n_chosen)]
    return sorted(chosen)
