"""Race k-means on a sparse table against scikit-learn's, and measure the peak memory of each.

    python experiments/sparse_kmeans.py [--rows 1000000] [--columns 100000] [--clusters 10 100] [--cores 1]

The table is like a corpus in TF-IDF: each row has 50 entries and length 1, the columns' frequencies follow Zipf's law,
and each of 100 topics favours columns of its own. With `--kind uniform`, the columns are drawn evenly instead.

Each fit runs in a fresh process, pinned to the same cores, and its peak includes the matrix. A *fixed* fit makes five
iterations from the same centres, and the two results must agree. A *default* fit draws its own start and runs until it
converges. Its inertia must be the one that SciPy finds for its centres.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import CORES, machine
from scipy import sparse

ROW_ENTRIES = 50
N_TOPICS = 100
TOPIC_FRACTION = 0.4
FIXED_ITERATIONS = 5
CHUNK_ROWS = 10_000


def generate(n_rows: int, n_columns: int, kind: str, folder: Path) -> None:
    """Save the columns and the values of the table's entries."""
    random = np.random.default_rng(0)
    renumbering = random.permutation(n_columns).astype(np.int32)
    indices = np.empty((n_rows, ROW_ENTRIES), np.int32)
    data = np.empty((n_rows, ROW_ENTRIES))
    for first in range(0, n_rows, CHUNK_ROWS):
        shape = min(CHUNK_ROWS, n_rows - first), ROW_ENTRIES
        n_free = n_columns - ROW_ENTRIES
        if kind == "uniform":
            ranks = random.integers(n_free, size=shape)
        else:
            topic_starts = random.integers(1, N_TOPICS + 1, size=(shape[0], 1)) * (n_free // (N_TOPICS + 1))
            ranks = (n_free ** random.random(shape)).astype(np.int64) - 1
            ranks = (ranks + topic_starts * (random.random(shape) < TOPIC_FRACTION)) % n_free
        # A column that is drawn twice gives way to the next one.
        steps = np.arange(ROW_ENTRIES)
        ranks = np.maximum.accumulate(np.sort(ranks) - steps, axis=1) + steps
        values = (1 + random.exponential(0.5, shape)) * np.log(2 + ranks)
        order = np.argsort(renumbering[ranks])
        indices[first : first + CHUNK_ROWS] = np.take_along_axis(renumbering[ranks], order, axis=1)
        values /= np.linalg.norm(values, axis=1, keepdims=True)
        data[first : first + CHUNK_ROWS] = np.take_along_axis(values, order, axis=1)
    np.save(folder / "indices.npy", indices.ravel())
    np.save(folder / "data.npy", data.ravel())


def load(n_columns: int, folder: Path) -> Any:
    data = np.load(folder / "data.npy")
    indptr = np.arange(0, len(data) + 1, ROW_ENTRIES, dtype=np.int32)
    shape = len(indptr) - 1, n_columns
    return sparse.csr_matrix((data, np.load(folder / "indices.npy"), indptr), shape=shape)


def common_start(X: Any, n_clusters: int) -> Any:
    """Return the means of some rows. Single rows would leave ties, which rounding decides."""
    n_each = min(200, X.shape[0] // n_clusters)
    centres = np.empty((n_clusters, X.shape[1]))
    for cluster in range(n_clusters):
        centres[cluster] = X[cluster * n_each : (cluster + 1) * n_each].mean(axis=0)
    return centres


def inertia_of(X: Any, centres: Any, labels: Any) -> float:
    """Return the rows' squared distances from the centres that they are labelled with."""
    total = float(X.data @ X.data + np.einsum("ij,ij->i", centres, centres)[labels].sum())
    for first in range(0, X.shape[0], CHUNK_ROWS):
        chunk = X[first : first + CHUNK_ROWS]
        total -= 2 * chunk.data @ centres[np.repeat(labels[first : first + CHUNK_ROWS], ROW_ENTRIES), chunk.indices]
    return total


def fit(tool: str, mode: str, n_clusters: int, n_columns: int, n_cores: int, folder: Path) -> dict[str, Any]:
    """Make one fit in this process. A small one comes first, so that no loading of code is timed."""
    if tool == "bspmine":
        from bspmine import KMeans

        options: dict[str, Any] = {"n_ranks": n_cores}
    else:
        from sklearn.cluster import KMeans

        options = {}
    X = load(n_columns, folder)
    KMeans(2, max_iter=1, **options).fit(X[:100, :100] + sparse.eye(100))
    if mode == "fixed":
        options |= {"init": common_start(X, n_clusters), "max_iter": FIXED_ITERATIONS, "tol": 0}

    began = time.perf_counter()
    cpu_began = time.process_time()
    model = KMeans(n_clusters, random_state=0, **options).fit(X)
    result = {
        "seconds": time.perf_counter() - began,
        "cpu seconds": time.process_time() - cpu_began,
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "iterations": int(model.n_iter_),
        "inertia": float(model.inertia_),
    }
    assert np.isclose(inertia_of(X, model.cluster_centers_, model.labels_), model.inertia_, rtol=1e-9)
    np.save(folder / f"{tool}.npy", model.labels_)
    return result


def in_fresh_process(n_cores: int, function: str, *arguments: object) -> Any:
    """Call a function of this file. This process stays small, as a child's peak begins at its parent's size."""
    command = [sys.executable, __file__, "--call", json.dumps([function, *arguments])]
    environment = os.environ | {"OMP_NUM_THREADS": str(n_cores), "OPENBLAS_NUM_THREADS": str(n_cores)}
    output = subprocess.check_output(
        command, env=environment, preexec_fn=lambda: os.sched_setaffinity(0, CORES[:n_cores])
    )
    return json.loads(output)


def race(options: argparse.Namespace, n_clusters: int, mode: str, folder: str) -> None:
    """Print a row of the table for each tool."""
    results = {}
    for tool in options.tools:
        arguments = tool, mode, n_clusters, options.columns, options.cores, folder
        result = results[tool] = in_fresh_process(options.cores, "fit", *arguments)
        times = f"{result['seconds']:.1f} | {result['cpu seconds']:.1f}"
        outcome = f"{result['iterations']} | {result['inertia']:.1f}"
        print(f"| {n_clusters} | {mode} | {tool} | {times} | {result['peak'] / 2**30:.2f} | {outcome} |", flush=True)
    if mode == "fixed" and len(results) == 2:
        ours, theirs = (np.load(Path(folder) / f"{tool}.npy") for tool in results)
        assert np.mean(ours == theirs) > 0.9999, "the labels differ"
        assert np.isclose(*(result["inertia"] for result in results.values()), rtol=1e-8), "the inertias differ"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=100_000)
    parser.add_argument("--clusters", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--kind", choices=["topics", "uniform"], default="topics")
    parser.add_argument("--modes", nargs="+", choices=["fixed", "default"], default=["fixed", "default"])
    parser.add_argument("--tools", nargs="+", choices=["bspmine", "sklearn"], default=["bspmine", "sklearn"])
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        function, *arguments, folder = json.loads(options.call)
        call: Any = {"generate": generate, "fit": fit}[function]
        print(json.dumps(call(*arguments, Path(folder))))
        return

    print(f"{options.rows:,} rows of {options.columns:,} columns, {options.kind}, on {options.cores} of {machine()}\n")
    print("| clusters | fit | tool | seconds | CPU seconds | peak GiB | iterations | inertia |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(options.cores, "generate", options.rows, options.columns, options.kind, folder)
        for n_clusters in options.clusters:
            for mode in options.modes:
                race(options, n_clusters, mode, folder)


if __name__ == "__main__":
    main()
