"""A rank reads only its own rows of a store, and a pilot a few from all over it."""

import os

import numpy as np
import pytest

from bspmine.data.sampling import scaled_work
from bspmine.data.tables.read import read_share
from bspmine.data.tables.sample import draw
from bspmine.data.tables.sniff import open_table
from bspmine.runtime import run
from bspmine.runtime.usage import bytes_read

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")

N_ROWS = 2**17
CHUNK_ROWS = 2**11
VALUES = np.arange(4 * N_ROWS, dtype=np.float32).reshape(N_ROWS, 4)


@pytest.fixture(scope="module", params=["hdf5", "zarr"])
def source(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "table"
    if request.param == "hdf5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=VALUES, chunks=(CHUNK_ROWS, 4), fletcher32=True)
    else:
        zarr.open_group(path, mode="w").create_array("x", data=VALUES, chunks=(CHUNK_ROWS, 4), compressors=None)
    return open_table(path)


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/io"), reason="only Linux counts a thread's bytes")
def test_a_rank_reads_its_own_rows_in_its_own_thread_and_lists_nothing(source, monkeypatch):
    def program(world):
        before = bytes_read("thread-self")
        read_share(world, source)
        return world.allgather([bytes_read("thread-self") - before], label="bytes")

    run(program)  # It loads the code.
    for name in "scandir", "listdir":
        monkeypatch.setattr(os, name, None)
    n_bytes = run(program, n_ranks=8).result
    monkeypatch.undo()
    assert n_bytes == pytest.approx(VALUES.nbytes / 8, rel=0.1)


def test_a_sample_comes_from_all_over_and_scales_to_all_bytes(source):
    def program(world):
        with world.phase("read"):
            sample, n_rows, n_read = draw(world, source, lambda _: 4000, seed=1)
        return sample, n_rows, n_read, scaled_work(world.trace(), n_read / n_rows, source)

    sample, n_rows, n_read, (divided, repeated) = run(program).result
    assert n_rows == N_ROWS
    assert n_read < 5000
    rows = sample.values[0].between(0, sample.rows) / 4
    assert np.histogram(rows, 8, (0, N_ROWS))[0].min() > 0
    kernel = f"read_{source.files[0].kind}"
    assert repeated[kernel].units["bytes"] == pytest.approx(VALUES[:CHUNK_ROWS].nbytes)
    assert divided[kernel].units["bytes"] == pytest.approx(VALUES[CHUNK_ROWS:].nbytes)
