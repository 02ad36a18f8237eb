"""The dry runs of k-means, from which the kernels' work and the incidental exchanges are inferred.

Nearly every amount is exactly in proportion to one of `cost.SIZES`, so small trials show it. They have few
rows, clusters and iterations, but all the features, and they take the same paths through the kernels as the job.
"""

import math
from dataclasses import replace

from bspmine.algorithms.clustering import KMEANS
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.dry_runs import DryRunner, Trial, ranks_up_to
from bspmine.algorithms.lloyd.coarse import LEAST_CENTRES, MOST_WIDTH, is_coarse_faster
from bspmine.data.tables.sample import thinned
from costmodel.inference import DryRun, RankRange

_RANKS = (2, 4)
_MOST_ITERATIONS = 20
_MOST_ROWS = 8000
_MOST_VALUES = 2**17
_LEAST_ROWS_PER_CLUSTER = 12
"""A k-means‖ start draws about eight candidates for each cluster, and must not run out of rows."""


class KMeansTrials:
    """It makes the dry runs of a job, given the `problem` of its sample and the iterations that a search will take."""

    def __init__(self, problem: KMeansProblem, n_iterations: int) -> None:
        self._problem = problem
        self._n_iterations = min(n_iterations, _MOST_ITERATIONS)
        self._runner = DryRunner(KMEANS)

    def ranges(self, strategy: str, most_ranks: int) -> list[RankRange]:
        """Return a strategy's dry runs for up to so many ranks. A new range begins wherever it takes another path."""
        width = self._problem.features.width
        few_clusters = (
            LEAST_CENTRES if width <= MOST_WIDTH else LEAST_CENTRES // 2
        )  # No wider table is scored coarsely.
        ranges = [self._range(strategy, few_clusters, 1, [1])]

        first_ranks = 2
        n_clusters = self._problem.settings.clusters
        if strategy == "centroids" and most_ranks > 1 and is_coarse_faster(math.ceil(n_clusters / 2), width):
            # A rank's block of the centres is scored coarsely, until there are so many ranks that it is too small.
            first_ranks = math.ceil(n_clusters / (LEAST_CENTRES - 1))
            ranks = ranks_up_to(min(most_ranks, first_ranks - 1), (2, 3))
            ranges.append(self._range(strategy, LEAST_CENTRES * ranks[-1], 2, ranks))
        if most_ranks >= first_ranks:
            ranges.append(self._range(strategy, few_clusters, first_ranks, ranks_up_to(most_ranks, _RANKS)))
        return ranges

    def _range(self, strategy: str, most_clusters: int, first_ranks: int, ranks: list[int]) -> RankRange:
        """Run the first trial on all these numbers of ranks. Each other differs in one way, and runs on the fewest."""
        settings = self._problem.settings
        n_clusters = min(settings.clusters, most_clusters)
        first = self._trial(n_clusters)
        others = [
            replace(first, data=thinned(first.data, 2)),
            replace(first, settings=replace(first.settings, iterations=2 if self._n_iterations > 2 else 4)),
        ]
        if settings.clusters > n_clusters:
            more_clusters = min(settings.clusters, n_clusters * 3 // 2)
            others.append(replace(self._trial(more_clusters), data=first.data))
        if settings.n_searches(strategy) > 1:
            others.append(replace(first, settings=replace(first.settings, restarts=2)))

        fewest_ranks = min(first_ranks, 2)
        runs = [[self._run(strategy, first, n_ranks) for n_ranks in ranks]]
        runs += [[self._run(strategy, trial, fewest_ranks)] for trial in others]
        return RankRange(first_ranks, runs)

    def _trial(self, n_clusters: int) -> Trial:
        """Return one search for so many clusters, on as many rows as are cheap."""
        problem = self._problem
        n_rows = max(_LEAST_ROWS_PER_CLUSTER * n_clusters, min(_MOST_ROWS, _MOST_VALUES // problem.features.width))
        centres = None
        if problem.given_centres is not None:
            centres = problem.features.to_table_units(problem.given_centres[:n_clusters])
        settings = replace(
            problem.settings,
            clusters=n_clusters,
            centres=centres,
            iterations=self._n_iterations,
            tolerance=0.0,
            restarts=1,
            for_estimator=True,  # A sample with too few distinct rows is then no error.
        )
        return Trial(thinned(problem.table, max(1, problem.table.rows / n_rows)), settings)

    def _run(self, strategy: str, trial: Trial, n_ranks: int) -> DryRun:
        if strategy == "restarts":  # Every rank makes the trial's searches, as the job's busiest rank makes its own.
            n_searches = n_ranks * trial.settings.n_searches(strategy)
            trial = replace(trial, settings=replace(trial.settings, restarts=n_searches))
        return self._runner.run(strategy, trial, n_ranks)
