"""Read a file of HDF5 with h5py. Nothing is read from any other file, though HDF5 has three ways to refer to one."""

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5p, h5s, h5t, h5z

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.stores.arrays import (
    ATTRIBUTES,
    READ_UNITS,
    WORKLOAD,
    Check,
    Compression,
    ReadInto,
    StoredArray,
    StoredGroup,
    text_of,
)
from bspmine.errors import InputError
from costmodel.files import loading

_CHECKED_BYTES = 2**19
"""So many bytes stay in a core's own cache from their reading to their check."""
_MOST_LINKS = 16
"""So many soft links in a row are taken to lead in a circle, as HDF5 itself does."""
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_PLAIN_FILTERS = {h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32}
_ATTRIBUTES = {name.encode(): name for name in (*ATTRIBUTES, "CLASS", "NAME", "DIMENSION_LIST")}
_NAME_THOSE_FILES = "name the files that hold its values"


@contextmanager
def open_hdf5(path: str) -> Iterator["Hdf5File"]:
    """Open a file for reading."""
    with _reporting_damage(path):
        file = h5py.File(path, "r")
    with file:
        with _reporting_damage(path):
            store = Hdf5File(path, file)
        yield store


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
        self._groups: dict[str, Any] = {"/": file["/"]}
        self._dimension_names: dict[object, str] = {}
        # If this process is writing the file, the library may hold values that are not on the disk yet.
        self._descriptor = file.id.get_vfd_handle() if file.driver == "sec2" and file.mode == "r" else None

    def node(self, path: str) -> StoredArray | StoredGroup | None:
        with _reporting_damage(self._path):
            found = self._follow(path, _MOST_LINKS)
            if isinstance(found, h5py.ExternalLink):
                return StoredArray(path, problem=f"is a link to {found.filename!r}; {_NAME_THOSE_FILES}")
            if isinstance(found, h5py.Group):
                self._groups[path] = found
                return StoredGroup(path, _members_of(found), _attributes_of(found), key=hash(found.id))
            return self._array(path, found) if isinstance(found, h5py.Dataset) else None

    def _follow(self, path: str, most_links: int) -> Any:
        """Return the object at a path, or the first link on the way that leaves the file. h5py would follow that."""
        if path in self._groups:
            return self._groups[path]
        group_path, name = posixpath.split(path)
        group = self._follow(group_path, most_links)
        if not isinstance(group, h5py.Group):
            return group if isinstance(group, h5py.ExternalLink) else None
        link = group.get(name, getlink=True)
        if isinstance(link, h5py.SoftLink):
            target = "/" + posixpath.normpath(posixpath.join(group.name, link.path)).lstrip("/")
            return self._follow(target, most_links - 1) if most_links else None
        return group[name] if isinstance(link, h5py.HardLink) else link

    def _array(self, path: str, dataset: h5py.Dataset) -> StoredArray | None:
        properties = dataset.id.get_create_plist()
        if properties.get_layout() == h5d.VIRTUAL:  # Even its shape may come from the other files.
            return StoredArray(path, problem=f"is a virtual dataset; {_NAME_THOSE_FILES}")
        attributes = _attributes_of(dataset)
        if text_of(attributes.get("NAME")).startswith(_BARE_DIMENSION):
            return None
        shape = dataset.shape or ()
        try:
            dtype = dataset.dtype
        except TypeError:
            return StoredArray(path, shape, problem="has a type that NumPy lacks; save numbers or strings")

        filters = [properties.get_filter(number) for number in range(properties.get_nfilters())]
        dimensions = self._dimensions(path, len(shape), attributes)
        has_fill = properties.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED
        return StoredArray(
            path,
            shape,
            dtype,
            properties.get_chunk() if properties.get_layout() == h5d.CHUNKED else None,
            _compression({code for code, *_ in filters}),
            reads_whole_chunks=bool(filters),
            dimensions=dimensions,
            attributes=attributes,
            fill_value=_fill_value(dataset, is_netcdf=any(dimensions)) if has_fill else None,
            problem=_problem_of(dtype, properties, filters),
        )

    def _dimensions(self, path: str, n_axes: int, attributes: dict[str, Any]) -> tuple[str | None, ...]:
        """Return the names of a dataset's dimension scales, which is how NetCDF stores its dimensions."""
        if text_of(attributes.get("CLASS")) == "DIMENSION_SCALE":
            # A coordinate of characters has a second dimension, to which HDF5 cannot attach a scale.
            return (posixpath.basename(path), "")[:n_axes]
        attached = attributes.get("DIMENSION_LIST", ())
        return tuple(self._name_of_scale(scales[0]) if len(scales) else None for scales in attached)

    def _name_of_scale(self, reference: h5py.Reference) -> str:
        scale = self._file[reference]
        if scale.id not in self._dimension_names:  # HDF5 searches the file for the name of a reference.
            self._dimension_names[scale.id] = posixpath.basename(scale.name or "")
        return self._dimension_names[scale.id]

    def reader(self, array: StoredArray) -> ReadInto:
        with _reporting_damage(self._path):
            dataset = self._open(array)

        def read_into(corner: tuple[int, ...], out: Array, check: Check | None = None) -> bool:
            with _reporting_damage(self._path):
                return read_hdf5(array, dataset, corner, out, check)

        return read_into

    def _open(self, array: StoredArray) -> "_OpenDataset":
        access = None
        has_whole_rows = array.chunks is not None and array.chunks[1:] == array.row_shape
        if has_whole_rows and not array.reads_whole_chunks:
            access = h5p.create(h5p.DATASET_ACCESS)
            access.set_chunk_cache(1, 0, 1.0)  # With no cache, HDF5 reads such chunks straight to their place.
        dataset = h5d.open(self._file.id, array.path.encode(), access)
        memory_type = h5t.py_create(array.dtype)
        is_as_stored = array.chunks is None and array.dtype.kind == "f" and dataset.get_type() == memory_type
        # With a block of the user's own, HDF5 gives an offset even to a dataset that was never written.
        is_on_disk = is_as_stored and self._descriptor is not None and dataset.get_storage_size() > 0
        return _OpenDataset(dataset, memory_type, self._descriptor or 0, dataset.get_offset() if is_on_disk else None)


class _OpenDataset(NamedTuple):
    """A dataset's `identifier`. If it lies in one piece just as NumPy holds it, it has an `offset` in the open file."""

    identifier: Any
    memory_type: Any
    descriptor: int
    offset: int | None


@kernel(*READ_UNITS, workload=WORKLOAD)
def read_hdf5(
    array: StoredArray, dataset: _OpenDataset, corner: tuple[int, ...], out: Array, check: Check | None
) -> tuple[bool, tuple[float, ...]]:
    """Do as a `ReadInto` does."""
    flat = out.reshape(-1)
    if check and dataset.offset is not None:
        offset = dataset.offset + corner[0] * array.row_bytes
        return _read_and_check(dataset.descriptor, offset, flat, check), array.work_of(out)
    space = dataset.identifier.get_space()
    space.select_hyperslab(corner, out.shape)
    dataset.identifier.read(h5s.create_simple(out.shape), space, out, dataset.memory_type)
    return check is not None and check(flat), array.work_of(out)


def _read_and_check(descriptor: int, offset: int, flat: Array, check: Check) -> bool:
    """Read floats from a byte of the file on, piece by piece. A call to HDF5 for each piece would add a fifth."""
    has_infinity = False
    step = _CHECKED_BYTES // flat.itemsize
    for first in range(0, len(flat), step):
        piece = flat[first : first + step]
        if os.preadv(descriptor, [piece.data], offset + first * flat.itemsize) < piece.nbytes:
            raise ValueError("the file is cut short")
        has_infinity |= check(piece)
    return has_infinity


def _members_of(group: h5py.Group) -> list[str]:
    names = list(group)
    for name in names:
        if isinstance(name, bytes):
            raise ValueError(f"the name {name!r} is not UTF-8")
    return names


def _attributes_of(node: h5py.Group | h5py.Dataset) -> dict[str, Any]:
    names: list[bytes] = []
    h5a.iterate(node.id, names.append)
    found = {_ATTRIBUTES[name]: node.attrs[name] for name in names if name in _ATTRIBUTES}
    return {name: value for name, value in found.items() if not isinstance(value, h5py.Empty)}


def _compression(filters: set[int]) -> Compression:
    if h5z.FILTER_DEFLATE in filters:
        return "deflate"
    return "other" if filters - _PLAIN_FILTERS else "none"


def _fill_value(dataset: h5py.Dataset, is_netcdf: bool) -> Any:
    """Return the fill value that the writer has set. NetCDF always sets one, and for bytes it is a value like any."""
    is_netcdf_byte = is_netcdf and dataset.dtype.itemsize == 1
    has_objects_in_records = dataset.dtype.hasobject and dataset.dtype.names  # h5py cannot read such a fill value.
    return None if is_netcdf_byte or has_objects_in_records else dataset.fillvalue


def _problem_of(dtype: np.dtype[Any], properties: Any, filters: list[Any]) -> str | None:
    if properties.get_external_count():
        other = text_of(properties.get_external(0)[0])
        return f"is stored in the other file {other!r}; save its values in the HDF5 file itself"
    for code, _, _, name in filters:
        if not h5z.filter_avail(code):
            shown = text_of(name).partition(";")[0] or code
            return f"needs the filter {shown}; set HDF5_PLUGIN_PATH to a folder that has it, or save it with gzip"
    if dtype.subdtype or (dtype.kind == "O" and not h5py.check_string_dtype(dtype)):
        return "holds lists or references; save numbers or strings"
    return None
