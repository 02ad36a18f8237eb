"""Exact sums of float64 of any size and sign, as fractions. They are the same in any order, and on any ranks."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.runtime import World

MOST_TERMS = 2**26
"""So many halves of a significand add up in a float64 with no rounding."""
_HALF_BITS = 26
_SIGNIFICAND_BITS = 53

# The ranks add their sums in fixed point. It reaches from the square of the least float to 2³¹ of the largest's.
_FRACTION_BITS = 2304
_FIXED_POINT_BYTES = 2 * _FRACTION_BITS // 8
_DIGIT = np.dtype("<u4")


def exact_sum(values: Array, exponents: Array | int = 0) -> Fraction:
    """Return the sum of `values` × 2 ** `exponents`. There are from 1 to `MOST_TERMS` values, which are finite.

    >>> exact_sum(np.array([1e300, 0.25, -1e300]))
    Fraction(1, 4)
    """
    significands, own_exponents = np.frexp(values)
    bins = np.add(own_exponents, exponents, dtype=np.intp)
    least_exponent = int(bins.min())
    bins -= least_exponent
    upper, lower = _halves(significands)
    bin_sums = np.array([np.bincount(bins, upper), np.bincount(bins, lower)]) * 2.0**_SIGNIFICAND_BITS

    total = 0
    for number in np.flatnonzero(bin_sums.any(axis=0)).tolist():
        total += sum(map(int, bin_sums[:, number].tolist())) << number
    return total * Fraction(2) ** (least_exponent - _SIGNIFICAND_BITS)


def exact_sum_of_squares(values: Array) -> Fraction:
    """Return the sum of the squares, none of which is rounded or overflows.

    >>> exact_sum_of_squares(np.array([0.1, 1e200])) == Fraction(0.1) ** 2 + Fraction(1e200) ** 2
    True
    """
    significands, exponents = np.frexp(values)
    upper, lower = _halves(significands)
    return sum((exact_sum(term, 2 * exponents) for term in (upper**2, 2 * upper * lower, lower**2)), Fraction(0))


def _halves(significands: Array) -> tuple[Array, Array]:
    """Split floats that are less than 1 in size into two terms of at most 26 bits each."""
    upper = np.rint(significands * 2.0**_HALF_BITS) * 2.0**-_HALF_BITS
    return upper, significands - upper


def totals(world: World, local_sums: Sequence[Fraction | int], label: str) -> list[Fraction]:
    """Return each of the sums over all ranks, in one superstep."""
    digits = world.allreduce(np.array([_as_digits(total) for total in local_sums], np.int64), label=label)
    return list(map(_from_digits, digits))


def _as_digits(value: Fraction | int) -> Array:
    """Return a sum's 32-bit digits in fixed point and two's complement, from the lowest."""
    whole = int(value * 2**_FRACTION_BITS)
    return np.frombuffer(whole.to_bytes(_FIXED_POINT_BYTES, "little", signed=True), _DIGIT)


def _from_digits(digits: Array) -> Fraction:
    """Return the number that `_as_digits` stands for, or the total of several whose digits were added as int64.

    >>> _from_digits(_as_digits(Fraction(-7, 4)).astype(np.int64) + _as_digits(1))
    Fraction(-3, 4)
    """
    digit_bits = 8 * _DIGIT.itemsize
    carried = sum(digit << (digit_bits * place) for place, digit in enumerate(digits.tolist()))
    half_range = 2 ** (8 * _FIXED_POINT_BYTES - 1)
    signed = (carried + half_range) % (2 * half_range) - half_range
    return Fraction(signed, 2**_FRACTION_BITS)
