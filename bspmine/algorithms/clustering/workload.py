"""Sample jobs that write k-means models of several sizes.

Calibration, which measures a machine's rates for the cost model, runs them to time the kernels in `files`.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from bspmine.algorithms.clustering import rows
from bspmine.algorithms.clustering.files import save
from bspmine.algorithms.clustering.model import Clusters, inertia_history
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.data.tables.blobs import Blobs
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.source import Schema
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.sparse_workload import random_sparse_table
from bspmine.preprocessing.statistics import statistics
from bspmine.runtime import World, random_stream
from bspmine.runtime.start import start

_MODEL_SHAPES = ((4, 4), (100, 80))
"""The clusters and the features of each model."""
_LARGE_MODEL_SHAPES = ((2, 16_000), (160, 3000))
_ROWS_PER_CLUSTER = 3


def _fit_and_write(world: World, n_clusters: int, width: int, folder: Path) -> None:
    """Fit a model of `width` features to a few synthetic rows, and save it in the folder."""
    values = Blobs(_ROWS_PER_CLUSTER * n_clusters, width, n_clusters, seed=101).array(np.float64)
    settings = KMeansSettings(clusters=n_clusters, iterations=2, init="given", centres=values[:n_clusters])
    _write(world, rows.program(world, from_numbers(values), settings), folder)


def _large_model(n_clusters: int, width: int) -> Clusters:
    """Return a model of random centres, half of whose features are 0 as they are for sparse rows."""
    table = random_sparse_table(2, width, 1)
    column_statistics = start(partial(statistics, table=table), n_ranks=1)
    features = Features.of(table, column_statistics, np.float64, scaled=False)
    centres = random_stream(101, "centres").standard_normal((n_clusters, width)).clip(0)
    schema = Schema(table.columns, table.names, has_target=False)
    return Clusters(schema, features, centres, np.ones(n_clusters), inertia_history(np.ones(2)))


def _write(world: World, model: Clusters, folder: Path) -> None:
    with world.phase("write"):
        save(model, folder)


@contextmanager
def writing_jobs(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Yield the jobs, each a function of a World of one rank. They write to a temporary folder.

    Calibration passes a `scale` above 1 to ask for larger jobs on a GPU. Writing does not run there, so it is ignored.
    """
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        jobs: list[Callable[[World], object]] = [
            partial(_fit_and_write, n_clusters=n_clusters, width=width, folder=Path(folder))
            for n_clusters, width in _MODEL_SHAPES
        ]
        jobs += [partial(_write, model=_large_model(*shape), folder=Path(folder)) for shape in _LARGE_MODEL_SHAPES]
        yield jobs
