"""Compare several numbers of clusters: run the strategy for each, and keep the model with the highest silhouette.

Each run is the very one that `--clusters K` would make. The most clusters come first, so that a job which has too many
is refused at once. The *state* between two runs is the same on all ranks:

    scores     for each finished run, its clusters, inertia, silhouette and iterations
    sizes      the sizes of their clusters, end to end
    kept …     the centres, the sizes and the history of the best model so far, and whether it lacks rows

A checkpoint within a run holds that, and the run's own state under a prefix.
"""

import math
from collections.abc import Callable

import numpy as np

from bspmine.algorithms.clustering.comparison import ClusterComparison, ComparedClustering, best_clustering
from bspmine.algorithms.clustering.model import Clusters, inertia_history
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.clustering.silhouette import SilhouetteSample
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, State, World, drive

KMeansProgram = Callable[[World, Table, KMeansSettings, Checkpoints | None], Clusters]

_OF_RUN = "run "
_N_SCORES = 4


def sweep(
    world: World, program: KMeansProgram, table: Table, settings: KMeansSettings, checkpoints: Checkpoints | None
) -> Clusters:
    """Return the best model for any of the `settings.cluster_range`, with its `comparison`."""
    problem = KMeansProblem.of(world, table, settings)
    features = problem.features
    sample = SilhouetteSample(world, problem.table, features, settings.seed)
    del problem
    falling_clusters = settings.cluster_range[::-1]

    def compare_next(world: World, state: State) -> State:
        n_clusters = falling_clusters[len(state["scores"])]
        of_run = _CheckpointsOfRun(checkpoints, state) if checkpoints else None
        model = program(world, table, settings.with_clusters(n_clusters), of_run)
        if of_run:  # A run that ends does not stop, so the sweep takes up a vote from its last step.
            world.vote = max(world.vote, of_run.last_vote)
        return _with_model(state, model, sample.silhouette(model))

    state = drive(
        world,
        compare_next,
        {"scores": np.empty((0, _N_SCORES)), "sizes": np.empty(0)},
        until=lambda state: len(state["scores"]) == len(falling_clusters),
        describe=lambda state: f"compared {len(state['scores'])} of {len(falling_clusters)} numbers of clusters",
        checkpoints=checkpoints,
    )
    return Clusters(
        Schema(table.columns, table.names, table.has_target),
        features,
        state["kept centres"],
        state["kept sizes"],
        inertia_history(state["kept inertias"]),
        lacks_rows=bool(state["kept lacks rows"].item()),
        comparison=ClusterComparison(_compared(state)[::-1], sample.n_rows),
    )


def _with_model(state: State, model: Clusters, silhouette: float) -> State:
    """Return the state after one more run."""
    n_clusters = len(model.sizes)
    state = _of_sweep(state)
    state["scores"] = np.vstack([state["scores"], [n_clusters, model.inertia, silhouette, model.iterations]])
    state["sizes"] = np.append(state["sizes"], model.sizes)
    if best_clustering(_compared(state)).clusters == n_clusters:
        state["kept centres"] = model.encoded_centres
        state["kept sizes"] = model.sizes
        state["kept inertias"] = model.history["inertia"]
        state["kept lacks rows"] = np.array([model.lacks_rows])
    return state


def _compared(state: State) -> list[ComparedClustering]:
    """Return the finished runs, in their order."""
    compared = []
    first = 0
    for clusters, inertia, silhouette, iterations in state["scores"].tolist():
        sizes = [round(size) for size in state["sizes"][first : first + int(clusters)].tolist()]
        defined = None if math.isnan(silhouette) else silhouette
        compared.append(ComparedClustering(len(sizes), inertia, defined, int(iterations), sizes))
        first += len(sizes)
    return compared


def _of_sweep(state: State) -> State:
    return {name: value for name, value in state.items() if not name.startswith(_OF_RUN)}


class _CheckpointsOfRun(Checkpoints):
    """The checkpoints of one run. They go into the sweep's file, together with the sweep's `state` before that run."""

    def __init__(self, of_sweep: Checkpoints, state: State) -> None:
        super().__init__(of_sweep.path, of_sweep.identity, of_sweep.every_seconds)
        self._state = state
        self.last_vote = 0

    def save(self, world: World, state: State, steps: int) -> None:
        self.last_vote = world.highest_vote
        of_run = {_OF_RUN + name: value for name, value in state.items()}
        super().save(world, _of_sweep(self._state) | of_run, steps)

    def load(self, world: World, start: State) -> tuple[State, int]:
        """The sweep has read the file already."""
        saved = {name.removeprefix(_OF_RUN): value for name, value in self._state.items() if name.startswith(_OF_RUN)}
        return saved or start, 0
