"""The dry runs of k-means, from which the kernels' work and the incidental exchanges are inferred.

Nearly every amount is exactly in proportion to one of `cost.SIZES`, so small trials show it. They have few rows,
clusters, features and iterations, but they take the same paths through the kernels as the job.
"""

import math
from dataclasses import replace
from typing import cast

from bspmine.algorithms.clustering.centre_reading import GivenCentres
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.clustering.trial_tables import narrowed, resampled
from bspmine.algorithms.dry_runs import DryRunner, Trial, ranks_up_to
from bspmine.algorithms.lloyd.coarse import LEAST_CENTRES, LEAST_WIDTH, MOST_WIDTH, is_coarse_faster
from bspmine.backend.arrays import Array
from bspmine.data.csv_text import as_cell
from bspmine.data.tables.sample import thinned
from bspmine.data.tables.table import Table
from costmodel.inference import DryRun, RankRange

_RANKS = (2, 4)
_MOST_ITERATIONS = 20
_MOST_FEATURES = 288
_MOST_ROWS = 8000
_MOST_VALUES = 2**17
_LEAST_ROWS_PER_CLUSTER = 16
"""A k-means‖ start draws about eight candidates for each cluster, and no trial may run out of rows."""


class KMeansTrials:
    """It makes the dry runs of a job, given the `problem` of its sample and the iterations that a search will take."""

    _MORE_CLUSTERS = 1.5

    def __init__(self, runner: DryRunner, problem: KMeansProblem, n_iterations: int) -> None:
        self._runner = runner
        self._problem = problem
        self._n_iterations = min(n_iterations, _MOST_ITERATIONS)

    def ranges(self, strategy: str, most_ranks: int) -> list[RankRange]:
        """Return a strategy's dry runs for up to so many ranks. A new range begins wherever it takes another path."""
        ranges = [self._range(strategy, first_ranks=1, ranks=[1], most_clusters=LEAST_CENTRES)]
        first_ranks = 2
        n_clusters = self._problem.settings.clusters
        is_block_coarse = is_coarse_faster(math.ceil(n_clusters / 2), self._problem.features.width)
        if strategy == "centroids" and most_ranks > 1 and is_block_coarse:
            # A rank's block of the centres is scored coarsely, until there are so many ranks that it is too small.
            first_ranks = math.ceil(n_clusters / (LEAST_CENTRES - 1))
            ranks = ranks_up_to(min(most_ranks, first_ranks - 1), (2, 3))
            ranges.append(self._range(strategy, 2, ranks, most_clusters=LEAST_CENTRES * ranks[-1]))
        if most_ranks >= first_ranks:
            ranges.append(self._range(strategy, first_ranks, ranks_up_to(most_ranks, _RANKS), LEAST_CENTRES))
        return ranges

    def _range(self, strategy: str, first_ranks: int, ranks: list[int], most_clusters: int) -> RankRange:
        """Run the first trial on all these numbers of ranks, and the others on the fewest."""
        first, *others = self._trials(strategy, most_clusters)
        runs = [[self._run(strategy, first, n_ranks) for n_ranks in ranks]]
        runs += [[self._run(strategy, trial, min(first_ranks, 2))] for trial in others]
        return RankRange(first_ranks, runs)

    def _trials(self, strategy: str, most_clusters: int) -> list[Trial]:
        """Return a trial that is like the job, and one more for each way in which the job may be larger."""
        settings = self._problem.settings
        n_clusters = min(settings.clusters, most_clusters)
        table, *other_tables = self._tables(n_clusters)
        trials = [self._trial(each, n_clusters) for each in (table, thinned(table, 1.5), *other_tables)]
        trials.append(self._trial(table, n_clusters, iterations=2 if self._n_iterations > 2 else 4))
        if settings.clusters > n_clusters:
            trials.append(self._trial(table, min(settings.clusters, int(self._MORE_CLUSTERS * n_clusters))))
        if settings.n_searches(strategy) > 1:
            trials.append(self._trial(table, n_clusters, n_searches=2))
        return trials

    def _tables(self, n_clusters: int) -> list[Table]:
        """Return the first trial's table, and one of another width if that is not the job's."""
        problem = self._problem
        width = problem.features.width
        tables = [problem.table]
        if width > _MOST_FEATURES:
            # The narrowed tables are scored coarsely only if the job's is.
            most_features = _MOST_FEATURES if width <= MOST_WIDTH else LEAST_WIDTH - 1
            tables = [narrowed(problem.table, most_features * 2 // 3), narrowed(problem.table, most_features)]

        least_rows = _LEAST_ROWS_PER_CLUSTER * (n_clusters + 1)
        if problem.table.rows < least_rows:
            return [resampled(table, least_rows, problem.settings.seed) for table in tables]
        n_rows = max(least_rows, min(_MOST_ROWS, _MOST_VALUES // min(width, _MOST_FEATURES)))
        return [thinned(table, max(1, table.rows / n_rows)) for table in tables]

    def _trial(self, table: Table, n_clusters: int, iterations: int | None = None, n_searches: int = 1) -> Trial:
        problem = self._problem
        centres = None
        if problem.given_centres is not None:
            centres = self._given_centres(table, problem.features.to_table_units(problem.given_centres[:n_clusters]))
        settings = replace(
            problem.settings,
            clusters=n_clusters,
            centres=centres,
            iterations=iterations or self._n_iterations,
            tolerance=0.0,
            restarts=n_searches,
            dtype=problem.features.dtype.name,
            for_estimator=True,  # A sample with too few distinct rows is then no error.
        )
        return Trial(replace(table, is_float32=False), settings)

    def _given_centres(self, table: Table, values: Array) -> GivenCentres:
        """Return the job's centres for a trial. They go by name, since its table may lack some of the features."""
        return GivenCentres("init", values, [as_cell(name) for name in self._problem.features.names])

    def _run(self, strategy: str, trial: Trial, n_ranks: int) -> DryRun:
        if strategy == "restarts":  # Every rank makes the trial's searches, as the job's busiest rank makes its own.
            settings = cast(KMeansSettings, trial.settings)
            trial = replace(trial, settings=replace(settings, restarts=n_ranks * settings.n_searches(strategy)))
        return self._runner.run(strategy, trial, n_ranks)
