"""The area under the ROC curve (AUC) and the curve itself, from a histogram that is as fine as its memory allows.

Each class is ranked against the rest, by its probability. A row is *positive* for its own class, and *negative* for the
others. A *key* is one int64 that has, from its high bits down: the class, whether the row is positive, and the
probability's *position*, which rises with it. The histogram counts the rows of each key that occurs.

When the keys become too many, the low bits of all positions are dropped. The fewest bits that must go depend only on
the set of all keys, so the histogram is the same for any order of the rows and on any number of ranks.
"""

from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.runtime import World
from bspmine.runtime.doubling import doubling_steps

RANKED_CLASSES = 4096
"""A score has an AUC for up to so many classes."""
ROC_POINTS = 100
"""The most points of a stored curve."""

_KEYS_PER_CLASS = 2**15
_MOST_KEYS = 2**18
_BATCH_VALUES = 2**16
"""So many probabilities are sorted at a time."""

_POSITION_BITS = 40
_POSITIVE = 1 << _POSITION_BITS
_CLASS_SHIFT = _POSITION_BITS + 1
_MIDDLE = _POSITIVE // 2
"""The position of the probability ½."""
_BITS_OF_HALF = np.float64(0.5).view(np.int64)
_EVEN_DEPTH = 2**55
"""As a difference between the bits of floats, this is eight powers of two. Past it, positions thin out."""
_BITS_OF_EVEN_DEPTH = np.float64(_EVEN_DEPTH).view(np.int64)
_ROUNDED_BITS = 16


def positions(probabilities: Array) -> Array:
    """Return an int64 below 2⁴⁰ for each float64, which never falls as the probability rises.

    A position tells about nine digits of the distance from 0 or from 1, whichever is nearer. It is made of the floats'
    bits, which grow like a logarithm and are the same on every machine.

    >>> bool((np.diff(positions(np.array([0, 1e-300, 1.001e-300, 0.5, 1 - 2e-16, 1 - 1e-16, 1]))) > 0).all())
    True
    """
    distance = np.fmax(np.minimum(probabilities, 1 - probabilities), 0)
    depth = _BITS_OF_HALF - np.abs(distance).view(np.int64)  # `abs` clears the sign of −0.
    # A second logarithm leaves few positions to the long tail of tiny probabilities.
    offset = (depth + _EVEN_DEPTH).astype(np.float64).view(np.int64)
    offset -= _BITS_OF_EVEN_DEPTH - (1 << _ROUNDED_BITS - 1)
    offset >>= _ROUNDED_BITS
    offset *= 2 * (probabilities > 0.5).view(np.int8) - 1
    return offset + _MIDDLE


class RocSummary(NamedTuple):
    """The mean `auc` of the classes, the most by which the histogram may have moved it, and for two classes the `roc`.

    All are None if no class has both positive and negative rows.
    """

    auc: float | None = None
    auc_error: float | None = None
    roc: list[list[float]] | None = None


class RankingTally:
    """A rank's histogram for so many classes. Of two classes only the second is ranked, as both have the same AUC."""

    def __init__(self, n_classes: int) -> None:
        self._is_binary = n_classes == 2
        self._classes = np.array([1]) if self._is_binary else np.arange(n_classes)
        self._most_keys = min(_MOST_KEYS, _KEYS_PER_CLASS * len(self._classes))
        self._dropped_bits = 0
        self._keys = np.empty(0, np.int64)
        self._counts = np.empty(0, np.int64)
        self._pending: list[Array] = []
        self._n_pending = 0

    def add(self, true_classes: Array, probabilities: Array) -> None:
        """Add some rows. The arrays have the shapes (rows,) and (rows, classes)."""
        ranked = probabilities[:, self._classes[0] :]
        batch_rows = max(1, _BATCH_VALUES // len(self._classes))
        for start in range(0, len(ranked), batch_rows):
            rows = slice(start, start + batch_rows)
            keys = positions(np.ascontiguousarray(ranked[rows], np.float64))
            keys |= self._classes << _CLASS_SHIFT
            keys[true_classes[rows, None] == self._classes] |= _POSITIVE
            self._pending.append(keys.ravel())
            self._n_pending += keys.size
            if 2 * self._n_pending >= self._most_keys:
                self._count_pending()

    def _count_pending(self) -> None:
        """Merge the waiting keys into the histogram."""
        if not self._pending:
            return
        keys, counts = np.unique(_truncated(np.concatenate(self._pending), self._dropped_bits), return_counts=True)
        self._pending = []
        self._n_pending = 0
        self._merge(keys, counts)

    def _merge(self, keys: Array, counts: Array) -> None:
        """Add the counts of some rising keys, and drop as many bits as it then takes."""
        self._keys = np.concatenate([self._keys, keys])
        self._counts = np.concatenate([self._counts, counts])
        order = self._keys.argsort(kind="stable")  # This sort merges two rising runs in one pass.
        self._keys = self._keys[order]
        self._counts = self._counts[order]

        self._dropped_bits = max(self._dropped_bits, _bits_to_drop(self._keys, self._most_keys))
        self._keys = _truncated(self._keys, self._dropped_bits)
        starts = _starts_of_runs(self._keys)
        self._keys = self._keys[starts]
        self._counts = np.add.reduceat(self._counts, starts)

    def summary(self, world: World) -> RocSummary:
        """Return the summary of all ranks' rows. The histograms meet on the first rank in ⌈log₂ p⌉ supersteps."""
        self._count_pending()
        for step in range(doubling_steps(world.size)):
            distance = 2**step
            sent = np.empty(0, np.int64)
            if world.rank % (2 * distance) == distance:
                sent = np.concatenate([self._keys, self._counts, [self._dropped_bits]])
            received = world.shift(sent, -distance, label="ranking")
            if len(received):
                self._dropped_bits = max(self._dropped_bits, int(received[-1]))
                self._merge(*np.split(received[:-1], 2))
        return world.broadcast_object(self._own_summary() if world.rank == 0 else None, label="auc")

    def _own_summary(self) -> RocSummary:
        auc, tied_fraction = _mean_area(self._keys, self._counts)
        if auc is None:
            return RocSummary()
        auc_error = tied_fraction / 2 if self._dropped_bits else 0.0
        return RocSummary(auc, auc_error, _curve(self._keys, self._counts) if self._is_binary else None)


def _truncated(keys: Array, dropped_bits: int) -> Array:
    return keys & -(1 << dropped_bits)


def _starts_of_runs(keys: Array) -> Array:
    """Return the index at which each distinct one of these rising keys first occurs."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def _bits_to_drop(keys: Array, most_keys: int) -> int:
    """Return the fewest low bits without which these rising keys have at most so many distinct values."""
    if len(keys) <= most_keys:
        return 0
    differences = keys[1:] ^ keys[:-1]
    largest_to_vanish = np.partition(differences, -most_keys)[-most_keys]
    return int(largest_to_vanish).bit_length()


def _mean_area(keys: Array, counts: Array) -> tuple[float | None, float]:
    """Return the classes' mean AUC, and their mean fraction of pairs that are tied.

    A pair is a positive row and a negative one. The AUC is the fraction of pairs that are in order, with ties as half.
    """
    rows_before = np.append(0, counts.cumsum())

    def rows_between(low_keys: Array, high_keys: Array) -> Array:
        return rows_before[keys.searchsorted(high_keys)] - rows_before[keys.searchsorted(low_keys)]

    is_positive = (keys & _POSITIVE) > 0
    as_negative = keys[is_positive] - _POSITIVE
    class_keys = _truncated(as_negative, _CLASS_SHIFT)
    starts = _starts_of_runs(class_keys)
    positives = counts[is_positive]
    ordered = np.add.reduceat(positives * rows_between(class_keys, as_negative), starts)
    tied = np.add.reduceat(positives * rows_between(as_negative, as_negative + 1), starts)
    pairs = np.add.reduceat(positives, starts) * rows_between(class_keys[starts], class_keys[starts] + _POSITIVE)

    has_pairs = pairs > 0
    if not has_pairs.any():
        return None, 0.0
    areas = (ordered + tied / 2)[has_pairs] / pairs[has_pairs]
    return float(areas.mean()), float((tied[has_pairs] / pairs[has_pairs]).mean())


def _curve(keys: Array, counts: Array) -> list[list[float]]:
    """Return points of one class's ROC curve, as [false positive rate, true positive rate], evenly spaced along it."""
    _, threshold_of_key = np.unique(-(keys % _POSITIVE), return_inverse=True)
    rows = np.zeros((threshold_of_key.max() + 2, 2), np.int64)
    rows[threshold_of_key + 1, keys >> _POSITION_BITS & 1] = counts
    points = rows.cumsum(axis=0) / rows.sum(axis=0)
    if len(points) > ROC_POINTS:
        # Both ends of each marked step are kept, since a tie of many rows is one long step.
        marks = np.linspace(0, 2, ROC_POINTS // 2)
        ends = points.sum(axis=1).searchsorted(marks).clip(1, len(points) - 1)
        points = points[np.union1d(ends - 1, ends)]
    return points.round(6).tolist()
