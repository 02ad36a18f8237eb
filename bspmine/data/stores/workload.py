"""Generate the stores that calibration reads to time their kernels. A format whose library is missing is left out.

They differ in their layout, compression and types, so that the costs of a byte, a chunk and a string can be told apart.
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.finding import find_files
from bspmine.data.stores.batches import BatchReader
from bspmine.data.stores.choosing import choose_arrays
from bspmine.data.stores.fields import StoreFile, store_file
from bspmine.data.stores.opening import open_store
from bspmine.data.stores.to_arrow import decode_column
from bspmine.runtime import World, random_stream

_SEED = 101
_ROWS = 2**17
_WIDTH = 16
_FEW_ROWS = 2**13
_TINY_ROWS = 50


def load_kernels() -> None:
    """Import the kernels of each format whose library is installed."""
    if find_spec("h5py"):
        from bspmine.data.stores import hdf5  # noqa: F401
    if find_spec("zarr"):
        from bspmine.data.stores import zarr_folder  # noqa: F401


@contextmanager
def reading(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Give the jobs that read each array. Reading is the same on every device, so the `scale` is not used."""
    numbers = random_stream(_SEED, "stores").normal(size=(_ROWS, _WIDTH)).round(2).astype(np.float32)
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        files: list[StoreFile] = []
        if find_spec("h5py"):
            files += _tables_in(_write_hdf5(Path(folder, "arrays.h5"), numbers))
        if find_spec("zarr"):
            files += _tables_in(_write_zarr(Path(folder, "arrays.zarr"), numbers))
        yield [partial(_read, file=file) for file in files]


def _plain_arrays(numbers: Array) -> dict[str, Array]:
    whole = (100 * numbers[:, 0]).astype(np.int32)
    return {"floats": numbers, "tiny": numbers[:_TINY_ROWS], "integers": whole, "booleans": whole > 0}


def _names(numbers: Array) -> Array:
    return np.array([f"shop {number:.1f}" for number in numbers[:_FEW_ROWS, 0]], object)


def _write_hdf5(path: Path, numbers: Array) -> Path:
    import h5py

    with h5py.File(path, "w") as file:
        file.update(_plain_arrays(numbers))
        file.create_dataset("strings", data=_names(numbers), dtype=h5py.string_dtype())
        file.create_dataset("chunked", data=numbers[:_FEW_ROWS], chunks=(64, _WIDTH))
        for codec in "gzip", "lzf":
            file.create_dataset(codec, data=numbers[: 2 * _FEW_ROWS], chunks=(_FEW_ROWS, _WIDTH), compression=codec)
    return path


def _write_zarr(path: Path, numbers: Array) -> Path:
    import zarr

    with warnings.catch_warnings(action="ignore"):
        group = zarr.open_group(path, mode="w")
        for name, values in _plain_arrays(numbers).items():
            group.create_array(name, data=values, chunks=values.shape, compressors=None)
        group.create_array("strings", shape=(_FEW_ROWS,), dtype=str)[:] = _names(numbers)
        group.create_array("chunked", data=numbers[:1024], chunks=(64, _WIDTH), compressors=None)
        for name, codec in ("gzip", zarr.codecs.GzipCodec()), ("zstd", zarr.codecs.ZstdCodec()):
            group.create_array(name, data=numbers[: 2 * _FEW_ROWS], chunks=(_FEW_ROWS, _WIDTH), compressors=codec)
    return path


def _tables_in(path: Path) -> Iterator[StoreFile]:
    """Yield each array of a store as a table of its own."""
    (file,) = find_files(path)
    with open_store(file) as store:
        for name in getattr(store.node("/"), "members", ()):
            table, _ = store_file(store, file, choose_arrays(store, file.path, name, "dataset"), None)
            yield table


def _read(world: World, file: StoreFile) -> None:
    (field,) = file.fields
    positions = set(field.positions)
    numbers = positions if field.decoding.meaning == "number" else set()
    with open_store(file) as store:
        reader = BatchReader(world, store, file, range(file.n_rows), positions)
        for rows in reader.batches:
            for _, stored in reader.read(rows, numbers, positions - numbers).others.values():
                decode_column(field.decoding, stored, None)
