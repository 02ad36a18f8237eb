"""The types of arrays, and the copies that take a GPU's array through host memory for an exchange.

`jit.compiled` reads the aliases below as numba signatures. Each means a C-contiguous array, and all but
`ReadRealTable` a writable one. A *table* has two axes. "Real" stands for float32 or float64, and a function that has it
is compiled for both.
"""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from bspmine.backend.kernel import kernel

Array = NDArray[Any]
"""Any array, on the host or on a GPU. Compiled code cannot take this type."""

Bytes = Annotated[NDArray[np.uint8], "uint8[::1]"]
Flags = Annotated[NDArray[np.bool_], "boolean[::1]"]
Shorts = Annotated[NDArray[np.uint16], "uint16[::1]"]
Int32s = Annotated[NDArray[np.int32], "int32[::1]"]
Int64s = Annotated[NDArray[np.int64], "int64[::1]"]
Words = Annotated[NDArray[np.uint64], "uint64[::1]"]
Floats = Annotated[NDArray[np.float64], "float64[::1]"]
Reals = Annotated[NDArray[Any], "real[::1]"]

# These also take a read-only array, such as a view of the user's own matrix.
ReadInt32s = Annotated[NDArray[np.int32], "Array(int32, 1, 'C', readonly=True)"]
ReadInt64s = Annotated[NDArray[np.int64], "Array(int64, 1, 'C', readonly=True)"]
ReadReals = Annotated[NDArray[Any], "Array(real, 1, 'C', readonly=True)"]

Int32Table = Annotated[NDArray[np.int32], "int32[:, ::1]"]
Int64Table = Annotated[NDArray[np.int64], "int64[:, ::1]"]
WordTable = Annotated[NDArray[np.uint64], "uint64[:, ::1]"]
FloatTable = Annotated[NDArray[np.float64], "float64[:, ::1]"]
RealTable = Annotated[NDArray[Any], "real[:, ::1]"]
ReadRealTable = Annotated[NDArray[Any], "Array(real, 2, 'C', readonly=True)"]

# Every exchange passes through this module, and looking these up in numpy each time would show in its latency.
_HostArray = np.ndarray
_as_contiguous = np.ascontiguousarray


def on_device(values: object) -> bool:
    """Return whether an array is in a GPU's memory, which it shows by offering the CUDA Array Interface."""
    return type(values) is not _HostArray and hasattr(values, "__cuda_array_interface__")


def row_bytes(values: Array) -> int:
    """Return the bytes of `values[i]`."""
    if values.ndim == 1:
        return values.itemsize
    return values.itemsize * math.prod(values.shape[1:])


def writable(values: Array) -> Array:
    """Return an array that compiled code accepts. One from a pickle may be read-only, as joblib maps large ones."""
    return values if values.flags.writeable else np.array(values)


@kernel("bytes")
def copy_out(values: Any) -> tuple[Array, tuple[int]]:
    """Return a host copy of an array on a GPU. The units are its bytes."""
    return values.get(), (values.nbytes,)


@kernel("bytes")
def copy_in(result: Array, like: Any, out: Any) -> tuple[Any, tuple[int]]:
    """Copy a host array to a GPU: into `out`, or if that is None, to the device of `like`. The units are its bytes."""
    if out is None:
        return np.asarray(result, like=like), (result.nbytes,)
    out.set(result)
    return out, (result.nbytes,)


def to_host(values: Any) -> Array:
    """Return a contiguous array in host memory, with at least one axis. That is `values` itself if it is one."""
    # The test of the type spares the usual case a call.
    if type(values) is not _HostArray and on_device(values):
        values = copy_out(values)
    return _as_contiguous(values)


def landing(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return the host array into which an exchange receives. It is the caller's `out`, if that is on the host."""
    if out is None:
        return np.empty(shape, dtype)
    if out.shape != shape or out.dtype != dtype or not out.flags.c_contiguous:
        raise ValueError(f"out must be a contiguous {dtype} array of shape {shape}")
    return out if isinstance(out, _HostArray) else np.empty(shape, dtype)


def deliver(result: Array, given: Any, out: Any) -> Array:
    """Return what an exchange has received: in `out`, or if that is None, on the device of the array `given` to it."""
    if out is result:
        return result
    if out is None and not on_device(given):
        return result
    return copy_in(result, given, out)
