"""Open a store of either kind. Its library is an extra, and is imported only now."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from bspmine.data.files import File
from bspmine.data.stores.arrays import Store
from bspmine.errors import InputError

STORE_NAMES = {"hdf5": "HDF5", "zarr": "Zarr"}
"""The kinds of file that are stores. Each is also the name of its extra."""


def open_store(file: File) -> AbstractContextManager[Store]:
    """Open a file of HDF5 or a folder of Zarr, for reading."""
    if file.gzipped:
        raise InputError(f"{file.path}: is HDF5 inside gzip, which ranks cannot read in parts; gunzip it")
    return load_library(file)(file.path)


def load_library(file: File) -> Callable[[str], AbstractContextManager[Store]]:
    """Import the library that reads a store, and return the function that opens one by its path."""
    try:
        if file.kind == "hdf5":
            from bspmine.data.stores.hdf5 import open_hdf5

            return open_hdf5
        from bspmine.data.stores.zarr_folder import open_zarr

        return open_zarr
    except ImportError as error:
        raise InputError(
            f"{file.path}: is {STORE_NAMES[file.kind]}, whose library cannot be loaded ({error}); "
            f"run pip install 'bspmine[{file.kind}]'"
        ) from None
