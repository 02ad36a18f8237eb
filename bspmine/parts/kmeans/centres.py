"""Where the rows lie, and centres made ready for a search."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bspmine.device.arrays import Array
from bspmine.device.kernel import kernel
from bspmine.device.vectors import MOST_LANES
from bspmine.parts.exact import joined, limb_size, shrinking
from bspmine.parts.features import Features
from bspmine.parts.kmeans import WORKLOAD
from bspmine.parts.kmeans.vectors import GROUP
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

    def totals(self, sums: Array) -> tuple[Array, Array]:
        """Each cluster's weighted sum of rows, from the origin, and its weight."""
        both = joined(sums[::2], sums[1::2], self.size)
        return both[:, :-1] / self.factors, both[:, -1]


class Centres(NamedTuple):
    """A row's nearest centre is the one with the least *key*: the bits of their squared distance in float64, with the
    centre's number, counted from `first`, in place of those in `mask`. So near ties go to the lowest number.

    `shrinks[1 + j]` is the most that centre j can have lost of its lead over the others since the last search.
    """

    values: Array
    first: int
    mask: int
    origin: Array
    packed: Array
    errors: Array
    shrinks: Array


def mask_for(centres: int) -> int:
    return (1 << (centres - 1).bit_length()) - 1


def as_distances(keys: Array, mask: int) -> Array:
    return (keys & ~mask).view(np.float64)


@kernel("cells", workload=WORKLOAD)
def pack_centres(
    values: Array, origin: Array, mask: int, first: int = 0, before: Array | None = None
) -> tuple[Centres, tuple[int]]:
    """`before` are the centres of the last search, if its gaps are to be used."""
    (count, width), real = values.shape, np.finfo(values.dtype)
    packed, shrinks = np.zeros((count + -count % GROUP, width + 1), values.dtype), np.full(count + 1, np.inf)
    share = 3 * ((width + 8) * float(real.eps) + (mask + 1) * _EPSILON)
    with np.errstate(over="ignore"):
        shifted = values - origin
        packed[:count, 0], packed[:count, 1:] = np.square(shifted, dtype=np.float64).sum(axis=1), -2 * shifted
        if before is not None:
            moves = np.sqrt(np.square(values.astype(np.float64) - before).sum(axis=1))
            second, most = np.sort(np.append(moves, 0))[-2:]
            shrinks[1:] = (moves + np.where(moves == most, second, most)) * (1 + share)
        shrinks = shrinks.astype(values.dtype)
    is_safe = packed[:, 0].max() < real.max / 16 and share < 0.5
    errors = np.array([share if is_safe else np.nan, real.tiny * (width + 8)], values.dtype)
    padded = np.append(origin, np.zeros(MOST_LANES, values.dtype))
    packed = packed.reshape(-1, GROUP, width + 1).transpose(0, 2, 1).ravel()
    return Centres(np.ascontiguousarray(values), first, mask, padded, packed, errors, shrinks), (values.size,)
