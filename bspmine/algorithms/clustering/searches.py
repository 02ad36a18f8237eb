"""What the strategies of k-means share around their loops: starting a search, ending it, and keeping the best one.

A *search* is one whole run of Lloyd's algorithm from its own start. A job makes one search or several, numbered from 0.
Its *state* is the same on all ranks, and is what a checkpoint holds, so any number of ranks can resume from it:

    search     the number of the current search
    centres    its centres; empty before its start
    losses     for each of its iterations, the inertia less the rows' scatter about their mean
    inertias   for each of its iterations, the inertia if it was measured row by row, and else NaN
    is_last    whether it has made its last iteration
    best       the best finished search, as `LloydResult.packed` has it; empty if there is none
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bspmine.algorithms.clustering.model import Clusters
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.result import LloydResult, better_result
from bspmine.algorithms.lloyd.iteration import Lloyd
from bspmine.backend.arrays import Array
from bspmine.preprocessing.rows import DenseRows
from bspmine.runtime import Checkpoints, State, World, drive

_CANCELLATION = 1e-6
"""An inertia below this fraction of the scatter has too few digits when it is found as scatter + loss."""


def state_before_search(number: int, best: Array | None = None) -> State:
    """Return the state in which the search of this number is yet to start."""
    nothing = np.empty(0)
    return {
        "search": np.array([number]),
        "centres": nothing,
        "losses": nothing,
        "inertias": nothing,
        "is_last": np.array([False]),
        "best": nothing if best is None else best,
    }


class KMeansSearch:
    """One search in progress on a rank's `rows`. All ranks of the `world` create it together.

    It resumes from the state. If that has no centres yet, the ranks first draw the start, which takes supersteps.

    Attributes
    ----------
    centres : shape (n_clusters, width)
        The current centres.
    lloyd
        This rank's labels, bounds and sums, with the steps of an iteration.
    has_ended
        Whether the centres have converged, or the iterations have reached their limit.
    """

    def __init__(self, world: World, problem: KMeansProblem, rows: DenseRows, state: State) -> None:
        self._problem = problem
        self.centres = state["centres"]
        if not len(self.centres):
            self.centres = problem.first_centres(world, rows, state["search"].item())
        settings = problem.settings
        self.lloyd = Lloyd(
            world, rows, problem.sum_format, settings.clusters, settings.tolerance, problem.is_weighted, problem.kernels
        )
        self.has_ended = bool(state["is_last"].item())
        self._losses = state["losses"]
        self._inertias = state["inertias"]

    def move_centres(self, sums: Array) -> None:
        """End an iteration, given the clusters' sums over all rows. It sends nothing in the usual case.

        Refilling empty clusters takes two supersteps, and measuring the inertia beside far outliers takes one.
        """
        update = self.lloyd.update_centres(self.centres, sums)
        inertia = self.lloyd.measure_inertia(self.centres) if self._must_measure(update.loss) else np.nan
        self._losses = np.append(self._losses, update.loss)
        self._inertias = np.append(self._inertias, inertia)
        self.centres = update.centres
        self.has_ended = update.has_converged or len(self._losses) >= self._problem.settings.iterations

    def _must_measure(self, loss: float) -> bool:
        """Tell whether the inertia is lost in the rounding of this loss, as it is beside a far outlier."""
        scatter = self._problem.sum_format.scatter
        if self._problem.is_weighted:
            # The statistics know no weights, so a first measurement must give the weighted scatter.
            if not len(self._losses):
                return True
            scatter = self._inertias[0] - self._losses[0]
        return bool(scatter + loss < _CANCELLATION * scatter)

    def progress(self) -> State:
        """Return the entries of the state that the iterations change."""
        return {
            "centres": self.centres,
            "losses": self._losses,
            "inertias": self._inertias,
            "is_last": np.array([self.has_ended]),
        }

    def finish(self, wants_labels: bool) -> tuple[LloydResult, Array | None]:
        """Measure the final inertia, in one superstep. Return the result, and this rank's labels if they are wanted."""
        final = self.lloyd.finish(self.centres, wants_labels)
        # Losses differ by as much as inertias do, so the final pair turns the earlier losses into inertias.
        from_losses = final.inertia + (self._losses - final.loss).clip(0)
        inertias = np.where(np.isnan(self._inertias), from_losses, self._inertias)
        return LloydResult(self.centres, final.weights, np.append(inertias, final.inertia)), final.labels


LloydLoop = Callable[[KMeansSearch], Iterator[None]]
"""A strategy's loop. It iterates until the search has ended, and yields after each iteration."""


def best_of_searches(
    world: World, problem: KMeansProblem, local_rows: DenseRows, loop: LloydLoop, checkpoints: Checkpoints | None
) -> Clusters:
    """Make the job's searches one after another, each on all ranks. Return the model with the least inertia."""
    sequence = _KMeansSequence(problem, local_rows, loop)
    best = drive_searches(world, problem, sequence.step, problem.settings.n_searches("rows"), checkpoints)
    labels = sequence.best_labels
    if labels is not None and world.size > 1 and problem.table.is_whole:
        with world.phase("write"):
            labels = world.allgather(labels, label="labels")
    return best.to_model(problem, labels)


class _KMeansSequence:
    """It turns a strategy's loop into steps for `drive`. A step is one iteration of a search, or the search's end."""

    def __init__(self, problem: KMeansProblem, local_rows: DenseRows, loop: LloydLoop) -> None:
        self._problem = problem
        self._local_rows = local_rows
        self._loop = loop
        self._search: KMeansSearch | None = None
        self._iterations: Iterator[None] = iter(())
        self.best_labels: Array | None = None
        """The labels of this rank's rows in the best search, if an estimator wants them and this run made it."""

    def step(self, world: World, state: State) -> State:
        if self._search is None:
            self._search = KMeansSearch(world, self._problem, self._local_rows, state)
            self._iterations = self._loop(self._search)
        if not self._search.has_ended:
            next(self._iterations)
            return state | self._search.progress()

        # What the loop and the search hold must be freed before the next search draws its start.
        self._iterations = iter(())
        result, labels = self._search.finish(wants_labels=self._problem.settings.for_estimator)
        self._search = None
        best = better_result(state["best"], result.packed())
        if best is not state["best"]:
            self.best_labels = labels
        return state_before_search(state["search"].item() + 1, best)


def drive_searches(
    world: World,
    problem: KMeansProblem,
    step: Callable[[World, State], State],
    n_searches: int,
    checkpoints: Checkpoints | None,
) -> LloydResult:
    """Apply `step` until so many searches are finished, with checkpoints between the steps. Return the best result."""
    state = drive(
        world,
        step,
        state_before_search(0),
        until=lambda state: state["search"].item() >= n_searches,
        describe=lambda state: f"search {state['search'].item() + 1}, iteration {len(state['losses'])}",
        checkpoints=checkpoints,
        migrate=partial(_migrate, problem),
    )
    return LloydResult.unpacked(state["best"], problem)


def _migrate(problem: KMeansProblem, state: State) -> State:
    """Bring a checkpoint of version 0.4.0 up to date. It has no `inertias`, and it always shifted by the mean."""
    if "inertias" in state:
        return state
    features = problem.features
    is_scaled = features.is_number & features.scaled
    offsets = np.where(is_scaled, features.per_feature((features.mean - features.shift) / features.scale), 0)
    centres = (state["centres"].reshape(-1, features.width) + offsets).astype(features.dtype)
    best = state["best"].copy()
    if len(best):
        n_clusters = problem.settings.clusters
        best[: n_clusters * features.width] += np.tile(offsets, n_clusters)
    return state | {"centres": centres, "best": best, "inertias": np.full(len(state["losses"]), np.nan)}
