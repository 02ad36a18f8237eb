"""Decode stored numbers into floats, with NaN for those that are missing. Arrow is not needed for that."""

import math

import numpy as np

from bspmine.backend.arrays import Array, Reals
from bspmine.backend.jit import compiled
from bspmine.backend.kernel import kernel
from bspmine.data.stores.arrays import WORKLOAD
from bspmine.data.stores.conventions import Decoding


@kernel("bytes", "converted", workload=WORKLOAD)
def decode_numbers(decoding: Decoding, stored: Array | None, out: Array) -> tuple[bool, tuple[int, int]]:
    """Fill `out` from `stored` values of the same shape, and return whether any of the numbers is infinite.

    With no stored values, `out` holds them already. The units are its bytes, and the cells that had to be converted.
    """
    flat = out.reshape(-1)
    if stored is None:
        has_infinity = False if decoding.fills else _has_infinity(flat)
        for fill in decoding.fills:
            has_infinity = _blank_fill(flat, np.array([fill, np.nan], out.dtype))
        return has_infinity, (out.nbytes, 0)

    with np.errstate(over="ignore"):  # A long double may be too large, and is then infinite.
        out[...] = decoding.unpacked(stored)
    if decoding.fills:
        np.putmask(out, decoding.is_missing(stored), np.nan)
    may_be_infinite = stored.dtype.kind == "f" or decoding.packing is not None
    return may_be_infinite and _has_infinity(flat), (out.nbytes, out.size)


@compiled
def _has_infinity(values: Reals) -> bool:
    is_found = False
    for i in range(len(values)):
        is_found |= abs(values[i]) == np.float32(math.inf)
    return is_found


@compiled
def _blank_fill(values: Reals, fill_and_blank: Reals) -> bool:
    """Replace each value that is the fill by the blank, and return whether any that is left is infinite."""
    fill = fill_and_blank[0]
    blank = fill_and_blank[1]
    is_found = False
    for i in range(len(values)):
        value = blank if values[i] == fill else values[i]
        values[i] = value
        is_found |= abs(value) == np.float32(math.inf)
    return is_found
