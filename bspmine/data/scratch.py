"""Spill flat arrays that do not fit in a rank's memory budget to a scratch file, and read them back.

>>> spilled = Scratch(None).store(np.arange(10))
>>> read_scratch(spilled.part(2, 5))
array([2, 3, 4])
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRandom
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.chunks import WORKLOAD


class Scratch:
    """A scratch file in `folder`, or in the system's temporary folder. Arrays are added at its end.

    The file has no name, so the system removes it however the process ends. `size` is its bytes so far.
    """

    def __init__(self, folder: str | None) -> None:
        self.folder = folder or tempfile.gettempdir()
        self.size = 0
        self._position_lock = threading.Lock()  # A rank's threads may use the file at once.
        self._file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        # Closing the raw file drops any buffered bytes, which a full disk would refuse once more.
        weakref.finalize(self, self._file.raw.close)

    def reserve(self, length: int, dtype: DTypeLike) -> "SpilledArray":
        """Set aside the space for an array, which `write_scratch` fills."""
        spilled = SpilledArray(self, self.size, length, np.dtype(dtype))
        self.size += length * spilled.dtype.itemsize
        return spilled

    def store(self, values: Array) -> "SpilledArray":
        """Write a flat, contiguous array to the end of the file."""
        spilled = self.reserve(len(values), values.dtype)
        write_scratch(spilled, values)
        return spilled

    def read_into(self, offset: int, values: Array) -> None:
        """Fill an array from this byte on. Another thread may call this, as it leaves the file's position alone."""
        unfilled = values.reshape(-1).view(np.uint8)
        while len(unfilled):
            n_read = os.preadv(self._file.fileno(), [unfilled.data], offset)
            if not n_read:
                raise OSError(f"{self.folder}: a scratch file was cut short; give another --scratch")
            unfilled = unfilled[n_read:]
            offset += n_read

    @contextmanager
    def at(self, offset: int) -> Iterator[BufferedRandom]:
        """Give the file, positioned at this byte. An error in the block, such as a full disk, gains a remedy."""
        try:
            with self._position_lock:
                self._file.seek(offset)
                yield self._file
                self._file.flush()
        except OSError as error:
            raise OSError(f"{self.folder}: {error.strerror}; give --scratch a folder with more room") from None


class SpilledArray(NamedTuple):
    """A flat array of `length` entries, which begins at the byte `offset` of a scratch file."""

    scratch: Scratch
    offset: int
    length: int
    dtype: np.dtype[Any]

    def part(self, start: int, stop: int) -> "SpilledArray":
        """Return the slice `[start:stop]`, without reading it."""
        start = min(start, self.length)
        stop = min(stop, self.length)
        return self._replace(offset=self.offset + start * self.dtype.itemsize, length=stop - start)


@kernel("bytes", workload=WORKLOAD)
def write_scratch(stored: SpilledArray, values: Array) -> tuple[None, tuple[int]]:
    """Overwrite a spilled array with contiguous `values` of its dtype. The units are the bytes written."""
    with stored.scratch.at(stored.offset) as file:
        file.write(values.data)
    return None, (values.nbytes,)


@kernel("bytes", workload=WORKLOAD)
def read_scratch(stored: SpilledArray) -> tuple[Array, tuple[int]]:
    """Return a spilled array as a new array in memory. The units are the bytes read."""
    values = np.empty(stored.length, stored.dtype)
    with stored.scratch.at(stored.offset) as file:
        file.readinto(values.data)
    return values, (values.nbytes,)
