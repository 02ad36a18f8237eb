"""Read a file of HDF5 with h5py. Nothing is read from any other file, though HDF5 has three ways to refer to one."""

import errno
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t, h5z

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.stores.arrays import (
    ATTRIBUTES,
    READ_UNITS,
    WORKLOAD,
    Compression,
    ReadInto,
    StoredArray,
    StoredGroup,
    text_of,
)
from bspmine.errors import InputError
from costmodel.files import loading

_MOST_LINKS = 16
"""So many soft links in a row are taken to lead in a circle, as HDF5 itself does."""
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_PLAIN_FILTERS = {h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32}
_NAME_THOSE_FILES = "name the files that hold its values"


@contextmanager
def open_hdf5(path: str) -> Iterator["Hdf5File"]:
    """Open a file for reading."""
    with _reporting_damage(path):
        file = h5py.File(path, "r")
    with file:
        yield Hdf5File(path, file)


@contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    """Turn h5py's errors in this block into one that names the file. They are of many types."""
    with loading(path):
        try:
            yield
        except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
            number = getattr(error, "errno", None)
            if number == errno.EAGAIN or "already open for write" in str(error):
                raise InputError(f"{path}: is open for writing in another program; close it there") from None
            if number:
                raise
            cause = str(error).splitlines()[0].strip("'\"")
            raise InputError(f"{path}: damaged HDF5 ({cause}); write or copy it again") from None


class Hdf5File:
    """An open file, as a `Store`."""

    def __init__(self, path: str, file: h5py.File) -> None:
        self._path = path
        self._file = file
        self._dimension_names: dict[object, str] = {}

    def node(self, path: str) -> StoredArray | StoredGroup | None:
        with _reporting_damage(self._path):
            found = self._follow(path, _MOST_LINKS)
            if isinstance(found, h5py.ExternalLink):
                return StoredArray(path, problem=f"is a link to {found.filename!r}; {_NAME_THOSE_FILES}")
            if isinstance(found, h5py.Group):
                return StoredGroup(path, list(found), _attributes_of(found), key=hash(found.id))
            if isinstance(found, h5py.Dataset) and not _is_bare_dimension(found):
                return self._array(path, found)
            return None

    def _follow(self, path: str, most_links: int) -> Any:
        """Return the object at a path, or the first link on the way that leaves the file. h5py would follow that."""
        found = self._file["/"]
        for name in filter(None, path.split("/")):
            if not isinstance(found, h5py.Group):
                return found if isinstance(found, h5py.ExternalLink) else None
            link = found.get(name, getlink=True)
            if isinstance(link, h5py.SoftLink):
                found = self._follow(posixpath.join(found.name, link.path), most_links - 1) if most_links else None
            else:
                found = found[name] if isinstance(link, h5py.HardLink) else link
        return found

    def _array(self, path: str, dataset: h5py.Dataset) -> StoredArray:
        properties = dataset.id.get_create_plist()
        if dataset.is_virtual:  # Even its shape may come from the other files.
            return StoredArray(path, problem=f"is a virtual dataset; {_NAME_THOSE_FILES}")
        shape = dataset.shape or ()
        try:
            dtype = dataset.dtype
        except TypeError:
            return StoredArray(path, shape, problem="has a type that NumPy lacks; save numbers or strings")

        filters = [properties.get_filter(number) for number in range(properties.get_nfilters())]
        dimensions = self._dimensions(path, dataset)
        return StoredArray(
            path,
            shape,
            dtype,
            dataset.chunks,
            _compression({code for code, *_ in filters}),
            reads_whole_chunks=bool(filters),
            dimensions=dimensions,
            attributes=_attributes_of(dataset),
            fill_value=_fill_value(dataset, is_netcdf=any(dimensions)),
            problem=_problem_of(dataset, filters),
        )

    def _dimensions(self, path: str, dataset: h5py.Dataset) -> tuple[str | None, ...]:
        """Return the names of a dataset's dimension scales, which is how NetCDF stores its dimensions."""
        if text_of(dataset.attrs.get("CLASS")) == "DIMENSION_SCALE":
            # A coordinate of characters has a second dimension, to which HDF5 cannot attach a scale.
            return (posixpath.basename(path), "")[: dataset.ndim]
        attached = dataset.attrs.get("DIMENSION_LIST", ())
        return tuple(self._name_of_scale(scales[0]) if len(scales) else None for scales in attached)

    def _name_of_scale(self, reference: h5py.Reference) -> str:
        scale = self._file[reference]
        if scale.id not in self._dimension_names:  # HDF5 searches the file for the name of a reference.
            self._dimension_names[scale.id] = posixpath.basename(scale.name or "")
        return self._dimension_names[scale.id]

    def reader(self, array: StoredArray) -> ReadInto:
        access = h5p.create(h5p.DATASET_ACCESS)
        has_whole_rows = array.chunks is not None and array.chunks[1:] == array.row_shape
        if has_whole_rows and not array.reads_whole_chunks:
            access.set_chunk_cache(1, 0, 1.0)  # With no cache, HDF5 reads such chunks straight to their place.
        with _reporting_damage(self._path):
            dataset = h5d.open(self._file.id, array.path.encode(errors="surrogateescape"), access)
            read = partial(read_hdf5, array, dataset, dataset.get_space(), h5t.py_create(array.dtype))

        def read_into(corner: tuple[int, ...], out: Array) -> None:
            with _reporting_damage(self._path):
                read(corner, out)

        return read_into


@kernel(*READ_UNITS, workload=WORKLOAD)
def read_hdf5(
    array: StoredArray, dataset: Any, space: Any, memory_type: Any, corner: tuple[int, ...], out: Array
) -> tuple[None, tuple[float, ...]]:
    """Fill `out` with a dataset's values from a corner on. `read_direct` would set up the space and the type anew."""
    space.select_hyperslab(corner, out.shape)
    dataset.read(h5s.create_simple(out.shape), space, out, memory_type)
    return None, array.work_of(out)


def _attributes_of(node: h5py.Group | h5py.Dataset) -> dict[str, Any]:
    attributes = node.attrs
    found = {name: attributes[name] for name in attributes if name in ATTRIBUTES}
    return {name: value for name, value in found.items() if not isinstance(value, h5py.Empty)}


def _is_bare_dimension(dataset: h5py.Dataset) -> bool:
    return text_of(dataset.attrs.get("NAME")).startswith(_BARE_DIMENSION)


def _compression(filters: set[int]) -> Compression:
    if h5z.FILTER_DEFLATE in filters:
        return "deflate"
    return "other" if filters - _PLAIN_FILTERS else "none"


def _fill_value(dataset: h5py.Dataset, is_netcdf: bool) -> Any:
    """Return the fill value that the writer has set. NetCDF always sets one, and for bytes it is a value like any."""
    is_set = dataset.id.get_create_plist().fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED
    is_netcdf_byte = is_netcdf and dataset.dtype.itemsize == 1
    has_objects_in_records = dataset.dtype.hasobject and dataset.dtype.names  # h5py cannot read such a fill value.
    return dataset.fillvalue if is_set and not is_netcdf_byte and not has_objects_in_records else None


def _problem_of(dataset: h5py.Dataset, filters: list[Any]) -> str | None:
    if dataset.external:
        return f"is stored in the other file {dataset.external[0][0]!r}; save its values in the HDF5 file itself"
    for code, _, _, name in filters:
        if not h5z.filter_avail(code):
            shown = text_of(name).partition(";")[0] or code
            return f"needs the filter {shown}; set HDF5_PLUGIN_PATH to a folder that has it, or save it with gzip"
    if dataset.dtype.subdtype or (dataset.dtype.kind == "O" and not h5py.check_string_dtype(np.dtype(dataset.dtype))):
        return "holds lists or references; save numbers or strings"
    return None
