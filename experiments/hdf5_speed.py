"""Time the reading of HDF5 against h5py's own `dataset[...]`, on one rank and from the page cache.

    python experiments/hdf5_speed.py [MEGABYTES]

bspmine's time is that of `read_table`, from the path to the table. It includes the search for infinities and fills.
It reads a contiguous array on two threads if it has two cores, so both the time that passes and CPU time are given.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from common import machine

import bspmine

WIDTH = 50
REPEATS = 7


def write_matrix(file: h5py.File, values: np.ndarray, **layout: object) -> None:
    file.create_dataset("X", data=values, **layout)


def write_columns(file: h5py.File, values: np.ndarray, **layout: object) -> None:
    for number, column in enumerate(values.T):
        file.create_dataset(f"x{number}", data=column, **layout)


LAYOUTS = {
    "2-D array, contiguous": write_matrix,
    "2-D array, contiguous, with a fill value": partial(write_matrix, fillvalue=-9999),
    "2-D array, chunks of whole rows": partial(write_matrix, chunks=(4096, WIDTH)),
    "2-D array, h5py's own chunks": partial(write_matrix, chunks=True),
    "2-D array, gzip": partial(write_matrix, chunks=(4096, WIDTH), compression="gzip", compression_opts=1),
    "group of columns, contiguous": write_columns,
    "group of columns, chunked": partial(write_columns, chunks=(2**16,)),
}


def read_with_h5py(path: Path) -> list[np.ndarray]:
    with h5py.File(path) as file:
        return [dataset[...] for dataset in file.values()]


def seconds_of(read: Callable[[Path], object], path: Path) -> np.ndarray:
    """Return the seconds that pass and those of the CPU, without the time of freeing the values."""
    began = np.array([time.perf_counter(), time.process_time()])
    held = read(path)
    ended = np.array([time.perf_counter(), time.process_time()])
    del held
    return ended - began


def main() -> None:
    megabytes = int(sys.argv[1]) if sys.argv[1:] else 800
    values = np.random.default_rng(0).random((megabytes * 10**6 // (4 * WIDTH), WIDTH), np.float32)
    print(f"{machine()}; h5py {h5py.__version__}; {len(values):,} rows of {WIDTH} float32; the least times\n")
    print("| layout | h5py, s | bspmine, s | ratio | ratio of CPU times |\n|---|---|---|---|---|")
    for name, write in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.h5")
            with h5py.File(path, "w") as file:
                write(file, values)
            repeats = 2 if "gzip" in name else REPEATS
            timings = [
                [seconds_of(read, path) for read in (read_with_h5py, bspmine.read_table)] for _ in range(repeats)
            ]
        (theirs, their_cpu), (ours, our_cpu) = np.min(timings, axis=0)
        print(f"| {name} | {theirs:.3f} | {ours:.3f} | {ours / theirs:.2f} | {our_cpu / their_cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()
