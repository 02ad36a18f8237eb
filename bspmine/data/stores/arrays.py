"""What HDF5 and Zarr have in common: arrays in groups, each with attributes and known by a path such as `/run/x`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from bspmine.backend.arrays import Array

WORKLOAD = "bspmine.data.stores.workload:reading"
READ_UNITS = "bytes", "deflated_bytes", "compressed_bytes", "chunks", "strings"
"""The units of the kernels that read. All bytes count as `bytes`, and also by their compression if they have one."""
ATTRIBUTES = (
    *("_FillValue", "missing_value", "_Unsigned", "scale_factor", "add_offset", "units", "calendar", "dtype"),
    *("flag_values", "flag_meanings", "flag_masks", "bounds", "pandas_type", "encoding-type", "MATLAB_class"),
)
"""The attributes that bear on reading. No other is looked at."""
TEXT_KINDS = "SUOT"
"""NumPy's letters for bytes and strings. Objects are strings of any length, since no others are read."""

_STRING_BYTES = 128
"""A string of any length is taken to fill so much memory."""

Compression = Literal["none", "deflate", "other"]
"""Deflate is several times slower than the others in use, such as LZF, Blosc and Zstandard."""

Check = Callable[[Array], bool]
"""A function that goes through a flat array of floats, and tells whether any is infinite. It may change them."""


class ReadInto(Protocol):
    def __call__(self, corner: tuple[int, ...], out: Array, check: Check | None = None) -> bool:
        """Fill a contiguous array of the stored type with the values from a corner on.

        Any `check` is given all of them while they are in the cache. Return whether it has found an infinity.
        """


@dataclass(frozen=True)
class StoredArray:
    """An array in a store.

    Attributes
    ----------
    shape
        It is None if the array lies in another file, or cannot be looked at.
    chunks
        The shape of a chunk, or None if the array is stored in one piece.
    reads_whole_chunks
        Whether a chunk must be in memory as a whole for any of its values to be read.
    dimensions
        The name of each dimension, as NetCDF and xarray give them, or None for one that has no name.
    fill_value
        The value of the cells that were never written, unless the library has chosen it.
    problem
        Why the array cannot be read, as the predicate of a sentence.
    """

    path: str
    shape: tuple[int, ...] | None = None
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float64))
    chunks: tuple[int, ...] | None = None
    compression: Compression = "none"
    reads_whole_chunks: bool = False
    dimensions: tuple[str | None, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    fill_value: Any = None
    problem: str | None = None

    @property
    def name(self) -> str:
        # NetCDF gives this prefix to a variable that has a dimension's name, but is not its coordinate.
        return self.path.rpartition("/")[2].removeprefix("_nc4_non_coord_")

    @property
    def n_rows(self) -> int:
        return self.shape[0] if self.shape else 0

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.shape[1:] if self.shape else ()

    @property
    def holds_characters(self) -> bool:
        """Whether each row is one string, with a character in each cell, as NetCDF stores text."""
        return self.dtype == "S1" and len(self.row_shape) == 1 and self.dimension(1) is not None

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return 1 if self.holds_characters else math.prod(self.row_shape)

    @property
    def is_coordinate(self) -> bool:
        """Whether the array labels the dimension of its own name."""
        return self.width == 1 and self.dimension(0) == self.name

    @property
    def cell_bytes(self) -> int:
        """The bytes that a cell takes in memory."""
        return self.dtype.itemsize + _STRING_BYTES * self.dtype.hasobject

    @property
    def row_bytes(self) -> int:
        return self.cell_bytes * math.prod(self.row_shape)

    @property
    def chunk_rows(self) -> int:
        return self.chunks[0] if self.chunks else 1

    @property
    def chunk_bytes(self) -> int:
        return self.cell_bytes * math.prod(self.chunks or ())

    def dimension(self, axis: int) -> str | None:
        """Return the name of a dimension, if it has one."""
        return self.dimensions[axis] if axis < len(self.dimensions) else None

    def corner(self, row: int, column: int = 0) -> tuple[int, ...]:
        """Return the index of a cell, which has no column if the array has one dimension."""
        return (row, column) if self.row_shape else (row,)

    def work_of(self, values: Array) -> tuple[float, ...]:
        """Return the `READ_UNITS` of reading these values. A part of a chunk counts as that part, so samples scale."""
        n_bytes = values.nbytes
        n_deflated = n_bytes if self.compression == "deflate" else 0
        n_compressed = n_bytes if self.compression == "other" else 0
        n_chunks = values.size / math.prod(self.chunks) if self.chunks else 0
        n_strings = values.size if self.dtype.hasobject else 0
        return n_bytes, n_deflated, n_compressed, n_chunks, n_strings


@dataclass(frozen=True)
class StoredGroup:
    """A group in a store. Its `members` are the names of its arrays and groups. Links to one group share its `key`."""

    path: str
    members: list[str]
    attributes: Mapping[str, Any]
    key: object


class Store(Protocol):
    """An open file of HDF5, or a folder of Zarr."""

    def node(self, path: str) -> StoredArray | StoredGroup | None:
        """Return what lies at a path, or None if there is nothing, or only a dimension that holds no values."""

    def reader(self, array: StoredArray) -> ReadInto:
        """Return a function that reads parts of an array. It may hold a cache of chunks until it is dropped."""


def joined(group_path: str, name: str) -> str:
    """Return the path of a group's member.

    >>> joined("/", "x"), joined("/run", "x")
    ('/x', '/run/x')
    """
    return f"{group_path.rstrip('/')}/{name}"


def text_of(attribute: Any) -> str:
    """Return an attribute as text. Writers store that as a string, as bytes, or as an array of one of these."""
    if isinstance(attribute, np.ndarray | list) and np.size(attribute) == 1:
        attribute = np.ravel(attribute)[0]
    if isinstance(attribute, bytes):
        return attribute.decode(errors="replace").strip()
    return attribute.strip() if isinstance(attribute, str) else ""
