"""How columns are standardised in the cases where their mean and standard deviation would mislead.

There are two such cases. A column that is constant but for rounding must not have its noise scaled up. And a far
outlier drags the mean so far that subtracting it would round the other values away.
"""

from collections.abc import Iterable

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from bspmine.errors import warn
from bspmine.preprocessing.statistics import Statistics

_FLOAT64_NOISE = 128 * float(np.finfo(np.float64).eps)
"""A range of up to this fraction of the values is the rounding of some steps in float64, or of printing 15 digits."""
_FLOAT32_NOISE = 6 * float(np.finfo(np.float32).eps)
_FLOAT64_EXACT_INTEGERS = 2**53
_FLOAT32_EXACT_INTEGERS = 2**24
_LEAST_DEVIATION = 1e-300

# What cancellation leaves of 0 lies between these sizes, and has at most eight significant bits.
_SMALLEST_RESIDUE = 2.0**-60
_LARGEST_RESIDUE = 2.0**-40
_RESIDUE_STEPS = 256

_NOISE_SUPPRESSION = 2.0**24
_FAR_MEAN = 2.0**20
_MANY_DWARFED = 1 / 16


def is_constant(statistics: Statistics) -> Array:
    """Tell for each column whether its values differ by no more than rounding.

    The values alone decide, as a file does not say in which precision they were computed.
    """
    constant = statistics.deviation < _LEAST_DEVIATION
    magnitudes = np.maximum(statistics.high, -statistics.low)
    is_narrow = statistics.high - statistics.low <= _FLOAT32_NOISE * magnitudes
    is_tiny = magnitudes <= _LARGEST_RESIDUE
    for column in np.flatnonzero(~constant & (is_narrow | is_tiny)):
        low = float(statistics.low[column])
        high = float(statistics.high[column])
        constant[column] = _is_noise(low, high) or _is_residue(low, high, float(statistics.smallest[column]))
    return constant


def _is_noise(low: float, high: float) -> bool:
    """Tell whether the ends of a range are one number that was rounded in two ways.

    >>> _is_noise(0.3, 0.1 + 0.2), _is_noise(0.3, 0.30000004), _is_noise(1.7e9, 1.7e9 + 1e-3), _is_noise(1e15, 1e15 + 1)
    (True, True, False, False)
    """
    magnitude = max(high, -low)
    if high - low > _FLOAT32_NOISE * magnitude:
        return False

    # Counts, ids and times are exact, as far as the floats hold every whole number.
    are_whole = low.is_integer() and high.is_integer()
    are_exact_in_float64 = are_whole and magnitude <= _FLOAT64_EXACT_INTEGERS
    are_exact_in_float32 = are_whole and magnitude <= _FLOAT32_EXACT_INTEGERS
    if high - low <= _FLOAT64_NOISE * magnitude:
        return not are_exact_in_float64

    # The range is too wide for the noise of float64, so it is noise only if the values were computed in float32.
    if magnitude > float(np.finfo(np.float32).max):
        return False
    if float(np.float32(low)) == low and float(np.float32(high)) == high:
        return not are_exact_in_float32
    if are_exact_in_float64:
        return False
    # Any number of 7 digits reads like a float32, so only a longer one shows that it was printed from one.
    has_long_end = any(float(f"{end:.7g}") != end for end in (low, high))
    return has_long_end and _is_printed_float32(low) and _is_printed_float32(high)


def _is_printed_float32(value: float) -> bool:
    """Tell whether the value is what one of the usual ways to print a float32 gives."""
    single = np.float32(value)
    return value in (float(str(single)), float(f"{single:.8g}"), float(f"{single:.9g}"))


def _is_residue(low: float, high: float, smallest: float) -> bool:
    """Tell whether the values are what cancellation leaves of 0: a few times the last bit of an ordinary float64.

    >>> _is_residue(0.0, 0.1 + 0.2 - 0.3, 0.1 + 0.2 - 0.3), _is_residue(0.0, 6e-17, 6e-17)
    (True, False)
    """
    magnitude = max(high, -low)
    if smallest < _SMALLEST_RESIDUE or magnitude > _LARGEST_RESIDUE:
        return False
    step = 2.0 ** int(np.frexp(magnitude)[1]) / _RESIDUE_STEPS
    return all(value % step == 0 for value in (low, high, smallest))


def column_scales(statistics: Statistics) -> Array:
    """Return what each column is divided by: its standard deviation, or 1 if it is constant.

    The rounding of a huge constant is itself large, so there the divisor is large enough to hide it.
    """
    scale_if_constant = np.maximum(1.0, _NOISE_SUPPRESSION * (statistics.high - statistics.low))
    return np.where(is_constant(statistics), scale_if_constant, statistics.deviation)


def lossless_shifts(statistics: Statistics) -> Array:
    """Return what to subtract from each column, for a model that gives the same answer under any shift.

    That is the mean, unless large values have dragged it so far that subtracting it would round the small ones away.
    Then it is the column's anchor, the point of its range that is nearest to 0.
    """
    has_many_dwarfed = statistics.n_dwarfed > _MANY_DWARFED * statistics.n_present
    has_far_mean = abs(statistics.mean - statistics.anchor) > _FAR_MEAN
    return np.where(has_many_dwarfed | has_far_mean, statistics.anchor, statistics.mean)


def warn_of_flattening(table: Table, statistics: Statistics, scaled: Iterable[int]) -> None:
    """Warn of the first of the `scaled` columns in which an outlier will make most values look alike."""
    is_mostly_dwarfed = (statistics.n_dwarfed > statistics.n_present / 2).tolist()
    for position in scaled:
        column = table.columns[position]
        if column.categories is None and is_mostly_dwarfed[position]:
            outlier = max(statistics.low[position], statistics.high[position], key=abs)
            warn(
                f"column {column.name!r} reaches {outlier:.4g}, so once it is standardised most of its values look "
                "alike; if that stands for no data, make it a missing value, or else take logarithms"
            )
            return
