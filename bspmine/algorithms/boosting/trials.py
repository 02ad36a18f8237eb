"""Choose the dry runs that show what each strategy of boosting does on more ranks.

The pilot gives the shape of the job's trees, so the dry runs need only show how their work divides. They take a few
small trees on a small sample.
"""

from dataclasses import replace

import numpy as np

from bspmine.algorithms.boosting.bins import Bins
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.dry_runs import RANKS, DryRunner, Trial, ranks_up_to
from bspmine.data.tables.sample import thinned, with_attributes
from bspmine.data.tables.table import Table
from costmodel.inference import RankRange

_MOST_ROWS = 2**13
_MOST_ATTRIBUTES = 48
_MOST_LEAVES = 31
_FEW_LEAVES = 4
_ENOUGH_TREES = 3
_ROW_FACTOR = 4
_UNEVEN_RANKS = (2, 5, 13)
"""No number of attributes in a dry run divides by all three, so the runs tell ⌈a/p⌉/a from 1/p."""


def narrowed(table: Table, bins: Bins, most_attributes: int) -> Table:
    """Return the table with up to so many of the columns that have bins, evenly spaced, and its target."""
    if len(table.attributes) <= most_attributes:
        return table
    columns = np.unique(bins.columns)
    n_kept = min(most_attributes, len(columns))
    return with_attributes(table, columns[np.arange(n_kept) * len(columns) // n_kept].tolist())


class BoostingTrials:
    """The dry runs for a job of which this is a `sample`. Its `settings` must name the task."""

    def __init__(
        self, runner: DryRunner, sample: Table, bins: Bins, settings: BoostingSettings, n_outputs: int
    ) -> None:
        self._runner = runner
        self._n_attributes = len(bins)
        self._table = thinned(narrowed(sample, bins, _MOST_ATTRIBUTES), max(1, sample.rows / _MOST_ROWS))
        self._settings = replace(
            settings,
            trees=max(1, _ENOUGH_TREES // n_outputs),
            max_leaves=min(settings.max_leaves, _MOST_LEAVES),
            min_samples_leaf=1,
            early_stopping=False,
            validation=None,
        )

    def ranges(self, strategy: str, most_ranks: int) -> list[RankRange]:
        """Return the dry runs of a strategy. On more ranks than attributes, `rows` has a further range."""
        if strategy == "attributes":
            return self._runner.ranges(strategy, self._trials(None), most_ranks, _UNEVEN_RANKS)
        ranges = self._runner.ranges(strategy, self._trials(None), 1)
        if min(most_ranks, self._n_attributes) > 1:
            ranks = ranks_up_to(min(most_ranks, self._n_attributes), _UNEVEN_RANKS)
            ranges.append(self._runner.parallel_range(strategy, self._trials(False), ranks))
        if most_ranks > self._n_attributes:
            ranks = ranks_up_to(most_ranks, RANKS)
            ranges.append(self._runner.parallel_range(strategy, self._trials(True), ranks, self._n_attributes + 1))
        return ranges

    def _trials(self, sums_whole_histograms: bool | None) -> list[Trial]:
        """Return the trial that is like the job, one with a round more of tiny trees, and the same on more rows."""
        settings = replace(self._settings, sums_whole_histograms=sums_whole_histograms)
        tiny = replace(settings, trees=settings.trees + 1, max_leaves=min(settings.max_leaves, _FEW_LEAVES))
        more_rows = thinned(self._table, 1 / _ROW_FACTOR)
        return [Trial(self._table, settings), Trial(self._table, tiny), Trial(more_rows, replace(tiny, trees=1))]
