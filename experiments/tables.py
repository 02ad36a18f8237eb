"""The generated tables that the benchmarks share, in float32."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bspmine.data.tables.agrawal import Agrawal
from bspmine.data.tables.blobs import Blobs


def loans(rows: int, function: int, columns: int = 9) -> tuple[np.ndarray, np.ndarray]:
    values, in_a = Agrawal(rows, function, columns - 9).arrays()
    return values.astype(np.float32), in_a


def blobs(rows: int, columns: int, clusters: int) -> np.ndarray:
    """Their centres lie about four deviations apart, so they overlap, and bounds spare few distances."""
    return Blobs(rows, columns, clusters, 4 / math.sqrt(2 * columns)).array(np.float32)


def labelled(rows: int, columns: int, classes: int = 10) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal rows, with the classes that a random network gives them."""
    random = np.random.default_rng(0)
    first, second = random.standard_normal((columns, 24)) / np.sqrt(columns), random.standard_normal((24, classes))
    X = random.standard_normal((rows, columns), np.float32)
    return X, (np.tanh(X @ first) @ second).argmax(axis=1)


def write_csv(path: Path, X: np.ndarray, y: np.ndarray | None = None) -> Path:
    columns = {f"x{number}": column for number, column in enumerate(X.T)}
    csv.write_csv(pa.table(columns if y is None else columns | {"y": y.astype(np.int32)}), path)
    return path
