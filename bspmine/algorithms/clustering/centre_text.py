"""The text of centres: numbers with the fewest digits that read back exactly, and times as ISO 8601 spells them."""

import re
from decimal import Decimal

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data import times

LARGE_MODEL_CELLS = 2**19
"""From so many cells on, it pays to load Arrow, which prints numbers several times as fast as Python."""
CELLS_PER_NAME = 32
"""Writing a feature's name and statistics takes as long as writing so many cells."""

_SPAN = re.compile(r"(?:(-?\d+) days? )?(-?)(\d\d):(\d\d):(\d\d(?:\.\d+)?)")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?: (\d\d:.*))?")


def is_large(n_clusters: int, width: int) -> bool:
    """Tell whether a model is written with Arrow."""
    return (n_clusters + CELLS_PER_NAME) * width >= LARGE_MODEL_CELLS


def joined_numbers(centre: Array, separator: str, is_in_large_model: bool) -> str:
    """Return a centre's numbers as one line. Arrow spells some otherwise than Python does, with the same values.

    >>> joined_numbers(np.array([0.0, 0.1]), ",", False), joined_numbers(np.array([0.0, 0.1]), ",", True)
    ('0.0,0.1', '0,0.1')
    """
    if not is_in_large_model:
        return separator.join(map(repr, centre.tolist()))
    import pyarrow as pa
    import pyarrow.compute as pc

    numbers = np.ascontiguousarray(centre, np.float64)
    texts = pa.Array.from_buffers(pa.float64(), len(numbers), [None, pa.py_buffer(numbers)]).cast(pa.string())
    bounds = pa.Array.from_buffers(pa.int32(), 2, [None, pa.py_buffer(np.array([0, len(texts)], np.int32))])
    return pc.binary_join(pa.ListArray.from_arrays(bounds, texts), separator)[0].as_py()


def time_seconds(text: str) -> float | None:
    """Return the seconds that `times.time_text` printed as this text, or None if it prints none so.

    >>> time_seconds("2013-01-01 10:00:00.5"), time_seconds("-1 day -01:00:00"), time_seconds("north")
    (1357034400.5, -90000.0, None)
    """
    days = 0
    clock = text
    if moment := _MOMENT.fullmatch(text):
        try:
            days = int(np.datetime64(moment[1], "D").astype(np.int64))
        except ValueError:
            return None
        clock = moment[2] or "00:00:00"
    span = _SPAN.fullmatch(clock)
    if span is None:
        return None
    days += int(span[1] or 0)
    seconds = 3600 * int(span[3]) + 60 * int(span[4]) + Decimal(span[5])
    return float(days * times.DAY_SECONDS + (-seconds if span[2] else seconds))
