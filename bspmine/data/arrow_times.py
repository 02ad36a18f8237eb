"""Convert between Arrow's types for dates, times and durations and the seconds that a table holds.

Every source goes through `to_seconds`, so a time has the same bits whatever unit or spelling it came in.
"""

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array
from bspmine.data import times
from bspmine.data.arrow_buffers import ArrowArray, ArrowColumn, ArrowType

NANOSECONDS = 10**9
"""The nanoseconds of a second."""
_MICROSECONDS = 10**6
_MONTH_DAYS = 30
_PER_SECOND = {"s": 1, "ms": 10**3, "us": _MICROSECONDS, "ns": NANOSECONDS}


def time_kind(column_type: ArrowType) -> str | None:
    """Return the kind of time that a type holds, or None if it holds no times.

    >>> time_kind(pa.date32()), time_kind(pa.duration("ms")), time_kind(pa.int64())
    ('date', 'duration', None)
    """
    if pa.types.is_date(column_type):
        return times.DATE
    if pa.types.is_timestamp(column_type):
        return times.TIMESTAMP
    if pa.types.is_time(column_type):
        return times.TIME
    if pa.types.is_duration(column_type):
        return times.DURATION
    return None


def to_seconds(whole_seconds: Array, nanoseconds: Array, is_duration: Array | bool) -> Array:
    """Return the sum of two integer arrays as float64. Only a duration keeps what is finer than a microsecond.

    The `nanoseconds` are from 0 up to a second. A value is one division of a whole count, so it is correctly rounded.
    """
    microseconds, rest = np.divmod(nanoseconds, NANOSECONDS // _MICROSECONDS)
    seconds = (whole_seconds * float(_MICROSECONDS) + microseconds) / _MICROSECONDS
    is_fine = is_duration & (rest != 0)
    if is_fine.any():
        seconds[is_fine] = (whole_seconds[is_fine] * float(NANOSECONDS) + nanoseconds[is_fine]) / NANOSECONDS
    return seconds


def seconds_of(column: ArrowColumn) -> Array:
    """Return a column of times as float64, with NaN for null."""
    parts = [_seconds_of_chunk(chunk) for chunk in column.chunks if len(chunk)]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])


def _seconds_of_chunk(array: ArrowArray) -> Array:
    validity, values = array.buffers()
    stop = array.offset + len(array)
    counts = np.frombuffer(values, f"int{array.type.bit_width}", stop)[array.offset :].astype(np.int64, copy=False)

    if pa.types.is_date32(array.type):
        seconds = counts * float(times.DAY_SECONDS)
    else:
        per_second = _PER_SECOND["ms" if pa.types.is_date64(array.type) else array.type.unit]
        whole_seconds = counts // per_second
        nanoseconds = (counts - whole_seconds * per_second) * (NANOSECONDS // per_second)
        seconds = to_seconds(whole_seconds, nanoseconds, pa.types.is_duration(array.type))

    if array.null_count:
        is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=stop, bitorder="little")[array.offset :]
        seconds[is_valid == 0] = np.nan
    return seconds


def intervals_as_durations(array: ArrowArray) -> ArrowArray:
    """Convert Arrow's intervals, or the 12 bytes of Parquet's, to durations. A month has 30 days, as in DuckDB."""
    is_from_parquet = pa.types.is_fixed_size_binary(array.type)
    record_type = "<u4,<u4,<u4" if is_from_parquet else "i4,i4,i8"
    fields = np.frombuffer(array.buffers()[1], record_type, array.offset + len(array))
    months, days, rest = (fields[name][array.offset :].astype(np.int64) for name in ("f0", "f1", "f2"))
    microseconds = rest * 1000 if is_from_parquet else rest // 1000
    microseconds += (_MONTH_DAYS * months + days) * times.DAY_SECONDS * _MICROSECONDS
    return pa.array(microseconds, pa.duration("us"), mask=array.is_null().to_numpy(zero_copy_only=False))


def times_to_arrow(seconds: Array, kind: str) -> ArrowArray:
    """Return the seconds of a table's column as an Arrow array of this kind of time, with null for NaN.

    >>> times_to_arrow(np.array([86400.0, np.nan]), "date").to_pylist()
    [datetime.date(1970, 1, 2), None]
    """
    is_missing = np.isnan(seconds)
    seconds = np.where(is_missing, 0, seconds).astype(np.float64)
    if kind == times.DATE:
        return pa.array((seconds // times.DAY_SECONDS).astype(np.int32), pa.date32(), mask=is_missing)

    unit = "us"
    counts = _counts_of(seconds, _MICROSECONDS)
    is_fine = kind == times.DURATION and (counts / _MICROSECONDS != seconds).any()
    if is_fine and np.abs(seconds).max() * NANOSECONDS < 2**63:
        unit = "ns"
        counts = _counts_of(seconds, NANOSECONDS)
    make_type = {times.TIMESTAMP: pa.timestamp, times.TIME: pa.time64, times.DURATION: pa.duration}[kind]
    return pa.array(counts, make_type(unit), mask=is_missing)


def _counts_of(seconds: Array, per_second: int) -> Array:
    """Return the nearest whole numbers of a unit. The fractions are scaled apart, so no digit is lost."""
    fractions, whole_seconds = np.modf(seconds)
    return whole_seconds.astype(np.int64) * per_second + np.rint(fractions * per_second).astype(np.int64)
