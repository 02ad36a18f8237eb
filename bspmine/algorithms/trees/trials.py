"""Choose the dry runs that show what each strategy for trees does on more ranks.

The growth laws give the entries, nodes and levels of the whole job, so the dry runs need only show how the work for
each of those divides. They take one tree on a small sample, and a wide table is cut to a few of its columns.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from bspmine.algorithms.dry_runs import DryRunner, Trial, ranks_up_to
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.trees.counts import INDEPENDENT_STRATEGIES
from bspmine.algorithms.trees.growth_laws import settings_for_sample
from bspmine.algorithms.trees.row_share import most_unspread_ranks
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.data.tables.sample import thinned
from bspmine.data.tables.table import Table
from costmodel.inference import RankRange

_MOST_ENTRIES = 2**18
_MOST_DEPTH = 32
"""The first trial has at most so many entries and levels."""
_SMALL_JOB_ENTRIES = 2**21
"""A job whose trees have fewer entries in all is over in a second, and gets dry runs that are cheaper still."""
_SMALL_JOB_DEPTH = 6

_SHALLOW_DEPTH = 3
_ROW_FACTOR = 4
_TREE_FACTOR = 3
"""The trials with so many times the rows or the trees are so shallow. With few nodes, they tell those from rows."""

_MOST_ATTRIBUTES = 32
_NARROWED_ATTRIBUTES = 12
"""A table with more than the most attributes is cut to about so many. A sample sort has supersteps for each."""

_SHARED_LIST_RANKS = (2, 4, 16)
_WHOLE_LIST_RANKS = (2, 5, 13)
"""No number of attributes in a dry run divides by all of these, so the runs tell ⌈a/p⌉/a from 1/p."""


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
        trials = self._trials
        if strategy in INDEPENDENT_STRATEGIES:
            return self._runner.ranges(strategy, self._with_more_trees(trials), most_ranks, _SHARED_LIST_RANKS[:2])
        if self._settings.is_forest:
            trials = self._with_more_trees(trials)
        n_rank_counts = 2 if self._is_small_job else 3
        if strategy != "rows":
            return self._runner.ranges(strategy, trials, most_ranks, _WHOLE_LIST_RANKS[:n_rank_counts])

        ranks = _SHARED_LIST_RANKS[:n_rank_counts]
        last_unspread = most_unspread_ranks(self._n_attributes)
        unspread_ranks = sorted({min(n_ranks, max(last_unspread, ranks[1])) for n_ranks in ranks})
        unspread = [_changed(trial, is_spread=False) for trial in trials]
        ranges = self._runner.ranges(strategy, unspread, min(most_ranks, last_unspread), unspread_ranks)
        if most_ranks > last_unspread:
            spread = [_changed(trial, is_spread=True) for trial in trials]
            spread_ranks = ranks_up_to(most_ranks, ranks)
            ranges.append(self._runner.parallel_range(strategy, spread, spread_ranks, first_ranks=last_unspread + 1))
        return ranges

    @cached_property
    def _trials(self) -> list[Trial]:
        """The trial that is like the job, one with more rows, and for a wide table one with more attributes."""
        is_wide = self._n_attributes > _MOST_ATTRIBUTES
        table = _with_attributes(self._sample, _few_attributes(self._sample)) if is_wide else self._sample
        thinning = max(1, table.rows * len(table.attributes) / _MOST_ENTRIES)
        small_table = thinned(table, thinning)

        settings = settings_for_sample(self._settings, small_table.rows / self._all_rows)
        most_depth = _SMALL_JOB_DEPTH if self._is_small_job else _MOST_DEPTH
        settings = replace(settings, trees=1, restarts=1, max_depth=min(settings.max_depth, most_depth))
        like_job = Trial(small_table, settings)

        # If the sample has too few rows for this trial, some are taken several times.
        trials = [like_job, _shallow(Trial(thinned(table, thinning / _ROW_FACTOR), settings))]
        if is_wide:
            each_twice = np.arange(len(table.attributes)).repeat(2).tolist()
            trials.append(Trial(_with_attributes(small_table, each_twice), settings))
        return trials

    def _with_more_trees(self, trials: list[Trial]) -> list[Trial]:
        return [*trials, _changed(_shallow(trials[0]), trees=_TREE_FACTOR, restarts=_TREE_FACTOR)]


def _changed(trial: Trial, **changes: object) -> Trial:
    return Trial(trial.data, replace(trial.settings, **changes))  # type: ignore[arg-type]


def _shallow(trial: Trial) -> Trial:
    assert isinstance(trial.settings, TreeSettings)
    return _changed(trial, max_depth=min(trial.settings.max_depth, _SHALLOW_DEPTH))


def _few_attributes(table: Table) -> list[int]:
    """Return evenly spaced attributes, with the table's proportions of categories, numbers, and numbers with gaps."""
    by_kind: dict[tuple[bool, bool], list[int]] = {}
    for j, column in enumerate(table.attributes):
        is_numeric = column.categories is None
        has_missing = is_numeric and bool(np.isnan(table.values[j].between(0, table.rows)).any())
        by_kind.setdefault((is_numeric, has_missing), []).append(j)

    chosen = []
    for of_kind in by_kind.values():
        n_chosen = math.ceil(_NARROWED_ATTRIBUTES * len(of_kind) / len(table.attributes))
        chosen += [of_kind[number * len(of_kind) // n_chosen] for number in range(n_chosen)]
    return sorted(chosen)


def _with_attributes(table: Table, attributes: list[int]) -> Table:
    """Return the table with only these attributes, and its target."""
    kept = [*attributes, len(table.columns) - 1]
    return replace(table, columns=[table.columns[j] for j in kept], values=[table.values[j] for j in kept])
