"""k-means against scikit-learn, oneDAL and faiss.

    python experiments/kmeans_vs_peers.py [--cores N] [--rounds N] [--apart SIGMAS] [--elkan]

Twenty iterations from the first k rows, in float32, from an array in memory, with each side's checks of its input. The
blobs' centres lie about so many deviations apart: the less, the fewer distances bounds can spare. The sides alternate,
and each one's median counts. All must reach the same inertia to within 0.01%.
"""

import argparse
import math
import os
import statistics

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster
from common import CORES, machine, summarise, timed
from threadpoolctl import threadpool_limits

import bspmine
from bspmine.data.tables.blobs import Blobs

SHAPES = (1_000_000, 8, 16), (300_000, 60, 24), (100_000, 128, 256)
ITERATIONS = 20


def blobs(rows: int, columns: int, clusters: int, apart: float = 4) -> np.ndarray:
    return Blobs(rows, columns, clusters, apart / math.sqrt(2 * columns)).array(np.float32)


def by_estimator(kind: type, **options: object) -> object:
    def fit(X: np.ndarray, k: int) -> np.ndarray:
        fitted = kind(k, init=X[:k].copy(), n_init=1, max_iter=ITERATIONS, tol=0, **options).fit(X)
        if fitted.n_iter_ != ITERATIONS:
            raise SystemExit(f"{kind} made {fitted.n_iter_} iterations")
        return fitted.cluster_centers_

    return fit


def by_faiss(X: np.ndarray, k: int) -> np.ndarray:
    """It would otherwise take a sample. Unlike the others, it ends with no labels for its last centres."""
    search = faiss.Kmeans(X.shape[1], k, niter=ITERATIONS, max_points_per_centroid=len(X))
    search.train(X, init_centroids=X[:k].copy())
    return search.centroids


def inertia(X: np.ndarray, centres: np.ndarray) -> float:
    labels = sklearn.metrics.pairwise_distances_argmin(X, centres)
    return float(np.square(X - centres[labels]).sum(dtype=np.float64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--apart", type=float, default=4)
    parser.add_argument("--elkan", action="store_true")
    options = parser.parse_args()
    os.sched_setaffinity(0, CORES[: options.cores])
    sides = {
        "bspmine": by_estimator(bspmine.KMeans, n_ranks=options.cores),
        "scikit-learn": by_estimator(sklearn.cluster.KMeans),
        "oneDAL": by_estimator(sklearnex.cluster.KMeans, n_jobs=options.cores),
        "faiss": by_faiss,
    }
    sides |= {"Elkan": by_estimator(sklearn.cluster.KMeans, algorithm="elkan")} if options.elkan else {}
    print(f"{machine()}\n\n| rows × columns, k | {' | '.join(sides)} | ratio |\n|--:|{'--:|' * (len(sides) + 1)}")
    ratios = []
    for fit in sides.values():
        fit(blobs(50_000, 8, 16), 16)
    with threadpool_limits(options.cores):
        for rows, columns, k in SHAPES:
            X, times, centres = blobs(rows, columns, k, options.apart), {name: [] for name in sides}, {}
            for name, fit in list(sides.items()) * options.rounds:
                seconds, centres[name] = timed(lambda: fit(X, k))  # noqa: B023
                times[name].append(seconds)
            reached = {name: inertia(X, each) for name, each in centres.items()}
            if max(reached.values()) > 1.0001 * min(reached.values()):
                raise SystemExit(f"the inertias differ: {reached}")
            ours, *theirs = medians = [statistics.median(each) for each in times.values()]
            ratios.append([min(theirs) / ours])
            print(f"| {rows:,} × {columns}, {k} |", *(f"{m:.2f} |" for m in medians), f"{ratios[-1][0]:.1f} |")
    summarise(ratios, len(sides))


if __name__ == "__main__":
    main()
