"""Time the reading of LIBSVM against scikit-learn's `load_svmlight_file`, by CPU time in one process.

python experiments/libsvm.py [ROWS]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import least_seconds, machine
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import bspmine
from bspmine.preprocessing.sparse_workload import random_sparse_table

COLUMNS = 100_000
ROW_ENTRIES = 50


def main(n_rows: int) -> None:
    rows = random_sparse_table(n_rows, COLUMNS, ROW_ENTRIES).sparse
    assert rows is not None
    fractions = rows.to_scipy()
    print(f"{n_rows:,} rows of {COLUMNS:,} columns, {ROW_ENTRIES} to a row, on {machine()}\n")
    print("| values | MB | bspmine | scikit-learn | ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.svm")
        for name, matrix in ("16 digits", fractions), ("ones", fractions.ceil()):
            dump_svmlight_file(matrix, np.arange(n_rows) % 2, str(path), zero_based=False)
            own = least_seconds(partial(bspmine.read_table, path))
            peer = least_seconds(partial(load_svmlight_file, path))
            print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {own:.2f} s | {peer:.2f} s | {peer / own:.1f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
