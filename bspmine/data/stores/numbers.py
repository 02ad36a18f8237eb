"""Decode stored numbers into floats, with NaN for those that are missing. Arrow is not needed for that."""

import math
from functools import partial

import numpy as np

from bspmine.backend.arrays import Array, Reals
from bspmine.backend.jit import compiled
from bspmine.backend.kernel import kernel
from bspmine.data.stores.arrays import WORKLOAD, Check
from bspmine.data.stores.conventions import Decoding


def check_in_place(decoding: Decoding) -> Check:
    """Return the function that decodes floats which were read straight into the table."""
    if not decoding.fills:
        return _has_infinity
    return partial(_blank_fills, np.array([np.nan, *decoding.fills], decoding.float_type))


@kernel("cells", workload=WORKLOAD)
def convert_numbers(decoding: Decoding, stored: Array, out: Array) -> tuple[bool, tuple[int]]:
    """Fill `out` from `stored` values of the same shape, and count its cells. Return whether any is infinite."""
    with np.errstate(over="ignore"):  # A long double may be too large, and is then infinite.
        out[...] = decoding.unpacked(stored)
    if decoding.fills:
        np.putmask(out, decoding.is_missing(stored), np.nan)
    may_be_infinite = stored.dtype.kind == "f" or decoding.packing is not None
    return may_be_infinite and _has_infinity(out.reshape(-1)), (out.size,)


@compiled
def _has_infinity(values: Reals) -> bool:
    is_found = False
    for i in range(len(values)):
        is_found |= abs(values[i]) == np.float32(math.inf)
    return is_found


@compiled
def _blank_fills(blank_and_fills: Reals, values: Reals) -> bool:
    """Replace each value that is a fill by the blank, and return whether any that is left is infinite."""
    blank = blank_and_fills[0]
    is_found = False
    for number in range(1, len(blank_and_fills)):
        fill = blank_and_fills[number]
        is_found = False
        for i in range(len(values)):
            value = blank if values[i] == fill else values[i]
            values[i] = value
            is_found |= abs(value) == np.float32(math.inf)
    return is_found
