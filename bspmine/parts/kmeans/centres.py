"""Where the rows lie, and centres made ready for a search."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bspmine.device.arrays import Array, Floats, ReadRealTable, Reals
from bspmine.device.jit import at, compiled
from bspmine.device.kernel import kernel
from bspmine.device.tiles import MULTIPLY_SHORTS
from bspmine.device.vectors import MOST_LANES
from bspmine.parts.exact import joined, limb_size, shrinking
from bspmine.parts.features import Features
from bspmine.parts.kmeans import WORKLOAD
from bspmine.parts.kmeans.coarse import error_share, packed_coarsely, pays
from bspmine.parts.kmeans.vectors import GROUP, distance
from bspmine.parts.statistics import Statistics

MOST_CENTRES = 2**20
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Frame:
    """Rows are summed from an `origin` in their midst, times `factors` that bring each feature within ±1, in limbs of
    `size`. `variance` is the features' mean, with a column's categories taken as equally frequent."""

    origin: Array
    factors: Array
    size: float
    variance: float

    @classmethod
    def of(cls, features: Features, statistics: Statistics, rows: int) -> "Frame":
        counts, columns = np.diff(features.places), slice(len(features.attributes))
        ends = np.array([np.repeat(each[columns], counts) for each in statistics[:3]])
        low, high, mean = np.where(features.is_number, features.rescaled(ends), [[0], [1], [0]]).astype(features.dtype)
        spread = statistics.deviation[columns] / (features.spread if features.scaled else 1)
        variances = np.repeat(spread**2 * statistics.present[columns] / rows, counts)
        share = 1 / np.repeat(counts, counts)
        variance = np.where(features.is_number, variances, share * (1 - share)).mean()
        origin = mean.astype(np.float64)
        return cls(mean, shrinking(np.maximum(high - origin, origin - low)), limb_size(rows), float(variance))

    @property
    def resolution(self) -> float:
        """Squared distances up to this may be no more than the rounding of a mean."""
        return float(np.square(2 * _EPSILON * (1 / self.factors + np.abs(self.origin))).sum())

    def sums_shape(self, clusters: int) -> tuple[int, int]:
        """A cluster has a row of high limbs and a row of low ones, with its weight last."""
        return 2 * clusters, len(self.origin) + 1

    def weights(self, sums: Array) -> Array:
        return joined(sums[::2, -1], sums[1::2, -1], self.size)


class Centres(NamedTuple):
    """A row's nearest centre is the one with the least *key*: the bits of their squared distance in float64, with the
    centre's number, counted from `first`, in place of those in `mask`. So near ties go to the lowest number.

    `shrinks[1 + j]` is the most that centre j can have lost of its lead over the others since the last search.
    `origin`, `packed` and `errors` are as the vector code reads them; `coarse`, which may be empty, has its errors
    after the others.
    """

    values: Array
    first: int
    mask: int
    origin: Array
    packed: Array
    errors: Array
    shrinks: Array
    coarse: Array


def mask_for(centres: int) -> int:
    return (1 << (centres - 1).bit_length()) - 1


def as_distances(keys: Array, mask: int) -> Array:
    return (keys & ~mask).view(np.float64)


@compiled
def _pack(values: ReadRealTable, before: ReadRealTable, origin: Reals, packed: Reals, moves: Floats) -> float:
    """Returns the largest squared distance of a centre from the origin."""
    (count, width), largest = values.shape, 0.0
    for centre in range(count):
        place = centre // GROUP * GROUP * (width + 1) + centre % GROUP
        packed[place] = square = distance(values, centre, origin, 0, width)
        for f in range(width):
            packed[at(place + GROUP * (f + 1))] = -2 * (values[at(centre), at(f)] - origin[at(f)])
        moves[centre], largest = np.sqrt(distance(values, centre, before, centre, width)), max(largest, square)
    return largest


@kernel("cells", workload=WORKLOAD)
def pack_centres(
    values: Array, origin: Array, mask: int, first: int = 0, before: Array | None = None
) -> tuple[Centres, tuple[int]]:
    """`before` are the centres of the last search, if its gaps are to be used."""
    values, (count, width), real = np.ascontiguousarray(values), values.shape, np.finfo(values.dtype)
    packed, padded = (
        np.zeros((count + -count % GROUP) * (width + 1), real.dtype),
        np.zeros(width + MOST_LANES, real.dtype),
    )
    padded[:width], moves, shrinks = origin, np.zeros(count + 1), np.full(count + 1, np.inf, real.dtype)
    largest = _pack(values, values if before is None else np.ascontiguousarray(before), padded, packed, moves)
    share = 3 * ((width + 8) * float(real.eps) + (mask + 1) * _EPSILON)
    if before is not None:
        second, most = np.sort(moves)[-2:].tolist()
        if most < float(real.max) / 4:
            shrinks[1:] = (moves + np.where(moves == most, second, most))[:-1] * (1 + share)
    is_safe = largest < float(real.max) / 16 and share < 0.5
    floor, is_coarse = real.tiny * (width + 8), MULTIPLY_SHORTS and is_safe and pays(count, width)
    errors = np.array([share if is_safe else np.nan, floor, share + error_share(width), 4 * floor], real.dtype)
    coarse = packed_coarsely(values - padded[:width]) if is_coarse else packed[:0]
    return Centres(values, first, mask, padded, packed, errors, shrinks, coarse), (values.size,)
