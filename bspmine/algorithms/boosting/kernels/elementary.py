"""The exponential and the logarithm, in plain arithmetic.

A library's versions differ in their last bits between processors and GPUs. These have the same bits everywhere, and a
loop that calls them is vectorised. Their error is about 1e-11, which is below the gradients' rounding.
"""

from typing import Any

import numpy as np

from bspmine.backend.jit import compiled, inlined

_LOG_2 = 0.6931471805599453
_ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a float64 to a whole number, and leaves that number in the low bits of the sum."""
_LEAST_EXPONENT = -700.0
_MANTISSA_BITS = 52
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


@inlined
def bits_of(value: float) -> Any:
    """Return a float64's bits as an int64. For floats that are not negative, those sort as the floats do."""
    return np.float64(value).view(np.int64)


@inlined
def float_of(bits: int) -> Any:
    """Return the float64 that has these bits."""
    return np.int64(bits).view(np.float64)


@inlined
def rounded(value: float) -> int:
    """Return the nearest whole number to a float whose magnitude is below 2**51."""
    return bits_of(value + _ROUNDER) - bits_of(_ROUNDER)


@inlined
def exponential(x: float) -> float:
    """Return e**x for x ≤ 0. It takes out a power of 2, and sums ten terms of the Taylor series of the rest."""
    x = x if x > _LEAST_EXPONENT else _LEAST_EXPONENT
    shifted = x * (1 / _LOG_2) + _ROUNDER
    rest = x - (shifted - _ROUNDER) * _LOG_2
    square = rest * rest
    even = 1 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720 + square * (1 / 40320))))
    odd = 1 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040 + square * (1 / 362880))))
    exponent_bits = bits_of(shifted) << _MANTISSA_BITS
    return float_of(bits_of(even + rest * odd) + exponent_bits)


@inlined
def logarithm(x: float) -> float:
    """Return ln x for a normal x > 0. It takes out a power of 2, and sums six terms of the series of 2 artanh."""
    bits = bits_of(x)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS
    mantissa = float_of(bits - (exponent << _MANTISSA_BITS))
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = 2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9 + square * (2 / 11)))))
    return np.float64(np.int32(exponent)) * _LOG_2 + ratio * series


@compiled
def log_of(x: float) -> float:
    """Return `logarithm` to Python.

    >>> round(log_of(10.0), 9)
    2.302585093
    """
    return logarithm(x)
