"""The target and the weight of each row, and the part that it plays: training, validation or none."""

import math
from collections.abc import Iterator

import numpy as np

from bspmine.algorithms.boosting.kernels.layout import Float32s
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.tabular.class_weights import balanced_factors, named_factors
from bspmine.algorithms.tabular.targets import classes_of, fill_targets, is_trained_on, warn_of_missing_targets
from bspmine.backend.arrays import Array, Floats, Int64s
from bspmine.data.tables.table import CHUNK_ROWS, Table
from bspmine.errors import InputError
from bspmine.numerics.splitmix import drawn
from bspmine.runtime import World

_LARGEST = 1e100
"""The gains could overflow with larger targets or weights."""
_WEIGHT_ONE = 2.0**30
"""Weights are added up as whole numbers, and this one stands for the `weight_scale`."""


class TrainingRows:
    """What all ranks agree on about a table's rows. Making it takes two supersteps, which count as reading.

    Attributes
    ----------
    classes
        The names of the classes, or None for regression.
    weight_scale
        The power of 2 by which the weights are divided, so that none is above 1.
    n_training
        The rows that are trained on.
    class_weights, validation_weight
        The sum of the divided weights of the training rows of each class, or of all for regression, and of the
        validation rows.
    """

    def __init__(self, world: World, table: Table, settings: BoostingSettings) -> None:
        self.table = table
        self._settings = settings
        self._shard = table.local_range(world.rank)
        self._first_held_row = table.first_held_row(world.rank)
        with world.phase("read"):
            self.classes, self._class_numbers = classes_of(world, table, settings.asked_task)
            self._class_factors: Floats | None = None  # Balancing counts the rows before there are any factors.
            self._class_factors = self._factors(world)
            largest_weight, largest_target = world.allreduce(self._extremes(), "max", label="extremes").tolist()
            self._check_sizes(largest_weight, largest_target)
            self.weight_scale = power_of_two_above(largest_weight)
            sums = world.allreduce(self._local_sums(), label="training rows")

        n_unknown, self.n_training, validation_weight = sums[:3].tolist()
        self.validation_weight = validation_weight / _WEIGHT_ONE
        self.class_weights = sums[3:] / _WEIGHT_ONE
        warn_of_missing_targets(world, table, n_unknown)
        self._check_rows()

    @property
    def training_weight(self) -> float:
        return math.fsum(self.class_weights)

    @property
    def mean_weight(self) -> float:
        return self.training_weight / self.n_training

    def between(self, start: int, stop: int) -> tuple[Floats, Float32s]:
        """Return the targets and the weights of these rows of the shard, as the kernels of the gradients take them."""
        targets, weights, _ = self._unscaled(start, stop)
        return targets, (weights / self.weight_scale).astype(np.float32)

    def chunk_ranges(self) -> Iterator[tuple[int, int]]:
        """Yield the start and the stop of each chunk of the shard."""
        start, stop = self._shard
        for first in range(start, stop, CHUNK_ROWS):
            yield first, min(first + CHUNK_ROWS, stop)

    def _unscaled(self, start: int, stop: int) -> tuple[Floats, Floats, int]:
        """Return the targets, the weights with their signs, and how many targets are missing."""
        settings = self._settings
        raw: Array = np.empty(stop - start, np.float64 if self.classes is None else np.int32)
        fill_targets(self.table, self.classes, self._class_numbers, start, raw)
        is_missing = np.isnan(raw) if self.classes is None else raw < 0
        is_used = is_trained_on(settings, self.table, raw, start)

        weights = is_used.astype(np.float64)
        if self.table.weights is not None:
            weights *= self.table.weights[start - self._first_held_row : stop - self._first_held_row]
        if self._class_factors is not None:
            weights *= self._class_factors[raw]
        if settings.validation_fraction:
            fraction = np.array([float(settings.validation_fraction)])
            weights *= 2 * drawn(settings.seed, ("validation",), start, stop, fraction) - 1
        return np.where(is_used, raw, 0.0), weights, int(np.count_nonzero(is_missing))

    def _factors(self, world: World) -> Floats | None:
        """Return each class's weight under --class-weight. Balancing them takes a further superstep."""
        class_weight = self._settings.class_weight
        if not class_weight or not self.classes:
            return None
        if isinstance(class_weight, dict):
            return np.array(named_factors(class_weight, self.classes))
        class_rows = np.zeros(len(self.classes), np.int64)
        for start, stop in self.chunk_ranges():
            targets, weights, _ = self._unscaled(start, stop)
            class_rows += np.bincount(targets[weights > 0].astype(np.int64), minlength=len(class_rows))
        return np.array(balanced_factors(world.allreduce(class_rows, label="class rows").tolist()))

    def _extremes(self) -> Floats:
        """Return the largest magnitude of a weight, and of a target, in the shard."""
        largest = np.zeros(2)
        for start, stop in self.chunk_ranges():
            targets, weights, _ = self._unscaled(start, stop)
            largest = np.maximum(largest, [np.abs(weights).max(), np.abs(targets).max()])
        return largest

    def _local_sums(self) -> Int64s:
        """Return the shard's missing targets, training rows and validation weight, and then each class's weight."""
        n_classes = len(self.classes) if self.classes else 1
        sums = np.zeros(3 + n_classes, np.int64)
        for start, stop in self.chunk_ranges():
            targets, weights, n_unknown = self._unscaled(start, stop)
            whole_weights = np.rint(weights / self.weight_scale * _WEIGHT_ONE)
            training_weights = whole_weights.clip(0)
            labels = targets.astype(np.int64) if self.classes else np.zeros(len(targets), np.int64)
            validation_weight = (training_weights - whole_weights).sum()
            sums[:3] += np.array([n_unknown, np.count_nonzero(training_weights), validation_weight], np.int64)
            sums[3:] += np.bincount(labels, training_weights, n_classes).astype(np.int64)
        return sums

    def _check_rows(self) -> None:
        name = self.table.columns[-1].name
        if not self.n_training:
            raise InputError(
                f"every row has a weight of zero, no {name!r}, or is held out or set aside for validation; "
                "give some to train on"
            )
        if self._settings.validation_fraction and not self.validation_weight:
            raise InputError("no row was drawn for validation; give more rows, or a larger --validation")

    def _check_sizes(self, largest_weight: float, largest_target: float) -> None:
        name = self.table.columns[-1].name
        if largest_weight > _LARGEST:
            raise InputError("a row's weight is beyond 1e100, too large for boosting; scale the weights down")
        if largest_target > _LARGEST:
            raise InputError(f"column {name!r} has a number beyond ±1e100, too large for boosting; scale it down")


def power_of_two_above(value: float) -> float:
    """Return the least power of 2 that is at least this value. It is never below 2**−600.

    >>> power_of_two_above(1.0), power_of_two_above(3.0)
    (1.0, 4.0)
    """
    mantissa, exponent = math.frexp(max(value, 2.0**-600))
    return 2.0 ** (exponent - (mantissa == 0.5))
