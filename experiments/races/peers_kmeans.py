"""Lloyd's iterations from the first k rows. Each returns its centres."""

from importlib import import_module
from typing import Any

from races.entry import Entry


def by_estimator(entry: Entry, package: str, k: int, iterations: int) -> Any:
    """scikit-learn's, or oneDAL's in its place. Elkan's variant is the slower on all of these shapes."""
    X = entry.numbers()
    settings = {"init": X[:k].copy(), "n_init": 1, "max_iter": iterations, "tol": 0, "copy_x": False}
    unfitted = import_module(f"{package}.cluster").KMeans(k, **settings)
    entry.finish(centres := entry.fitted(unfitted.fit, X).cluster_centers_)
    return centres


def by_faiss(entry: Entry, k: int, iterations: int) -> Any:
    """It would otherwise take a sample. Unlike the others, it ends with no labels for its last centres."""
    import faiss

    X = entry.numbers()
    search = faiss.Kmeans(X.shape[1], k, niter=iterations, max_points_per_centroid=len(X), min_points_per_centroid=1)
    entry.fitted(lambda rows: search.train(rows, init_centroids=X[:k].copy()), X)
    entry.finish(search.centroids)
    return search.centroids
