"""Decode a column of a store into Arrow, with nulls for what is missing. All columns but plain numbers go this way."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.arrow_buffers import ArrowArray
from bspmine.data.series import from_series
from bspmine.data.stores.arrays import WORKLOAD
from bspmine.data.stores.conventions import Decoding
from bspmine.data.times import DAY_SECONDS

_MOST_STEPS = 2.0**62
"""A time must be fewer steps than this from 1970, so that an int64 holds it."""


@kernel("cells", "strings", workload=WORKLOAD)
def decode_column(decoding: Decoding, stored: Array, encoding: str | None) -> tuple[ArrowArray, tuple[int, int]]:
    """Return a column's values, and count its cells and those of them that are strings.

    Raise a UnicodeError for bytes that are not in the `encoding`, and an OverflowError for a time that is out of range.
    """
    if decoding.meaning == "string":
        return _strings(stored, decoding.fills, encoding), (len(stored), len(stored))
    stored = stored.astype(stored.dtype.newbyteorder("="), order="C", copy=False)
    is_missing = decoding.is_missing(stored)
    if decoding.meaning == "boolean":
        column = pa.array(stored != 0, mask=is_missing)
    elif decoding.meaning == "category":
        column = _categories(stored, is_missing, decoding)
    elif decoding.meaning == "time":
        column = _times(stored, is_missing, decoding)
    else:
        numbers = decoding.unpacked(stored)
        numbers = numbers if numbers.dtype.kind in "iu" else numbers.astype(decoding.float_type, copy=False)
        column = pa.array(numbers, mask=is_missing | (numbers != numbers))
    return column, (len(stored), 0)


def _strings(stored: Array, fills: tuple[str, ...], encoding: str | None) -> ArrowArray:
    strings = pa.array(stored.astype(object) if stored.dtype.kind == "T" else stored)
    if encoding and pa.types.is_binary(strings.type):
        strings = pa.array([cell.decode(encoding) for cell in stored.tolist()])
    try:
        strings = strings.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise UnicodeError from None
    return pc.if_else(pc.is_in(strings, pa.array(fills, strings.type)), pa.scalar(None, strings.type), strings)


def _categories(stored: Array, is_missing: Array, decoding: Decoding) -> ArrowArray:
    """Return the names of an enumeration's values. One that has no name is known by its number."""
    encoded = pa.array(stored, mask=is_missing).dictionary_encode()
    names = [decoding.names.get(value, str(value)) for value in encoded.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(names, pa.string()))


def _times(stored: Array, is_missing: Array, decoding: Decoding) -> ArrowArray:
    """Return dates, timestamps in microseconds, or durations in nanoseconds."""
    units = decoding.time
    if units is None:  # The store has NumPy's own type.
        return from_series("", np.where(is_missing, np.array("NaT", stored.dtype), stored))
    counts = decoding.unpacked(stored)
    is_missing = is_missing | (counts != counts)
    counts = np.where(is_missing, counts.dtype.type(0), counts)
    if units.epoch is None:
        return pa.array(_in_steps(counts, units.seconds * 1e9), pa.duration("ns"), mask=is_missing)

    microseconds = _in_steps(counts, units.seconds * 1e6) + units.epoch
    if units.counts_days and counts.dtype.kind in "iu":
        return pa.array((microseconds // (DAY_SECONDS * 10**6)).astype(np.int32), pa.date32(), mask=is_missing)
    return pa.array(microseconds, pa.timestamp("us"), mask=is_missing)


def _in_steps(counts: Array, steps_per_count: float) -> Array:
    """Return counts of some unit as int64 counts of a step. Whole numbers stay exact."""
    approximate = counts.astype(np.float64) * steps_per_count
    if not (np.abs(approximate) < _MOST_STEPS).all():
        raise OverflowError
    if counts.dtype.kind == "f":
        return np.rint(approximate).astype(np.int64)
    if steps_per_count < 1:
        return counts.astype(np.int64) // round(1 / steps_per_count)
    return counts.astype(np.int64) * round(steps_per_count)
