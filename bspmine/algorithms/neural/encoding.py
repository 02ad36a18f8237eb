"""How a table's rows become a network's inputs and targets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bspmine.algorithms.tabular.targets import fill_targets
from bspmine.backend.arrays import Array
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.scaling import is_constant
from bspmine.preprocessing.statistics import Statistics

MAX_INPUT = float(np.finfo(np.float32).max)
"""Scoring cuts inputs off here, so that a value far beyond those of training does not turn the outputs into NaN."""


def raw_targets(table: Table, classes: list[str] | None, start: int, stop: int) -> Array:
    """Return the targets of the rows from `start` to `stop`.

    With `classes`, they are int32 indices into that list, and −1 where the target is missing. Otherwise they are the
    float64 numbers, and NaN where it is missing.
    """
    class_numbers = None
    if classes and table.columns[-1].categories is None:  # The column holds numbers that stand for classes.
        class_numbers = np.array(classes, np.float64)
    targets = np.empty(stop - start, np.int32 if classes else np.float64)
    fill_targets(table, classes, class_numbers, start, targets)
    return targets


@dataclass(frozen=True)
class NetworkEncoding:
    """The encoding that was fitted to the training rows. A model keeps it, to encode new rows in the same way.

    Attributes
    ----------
    schema
        The training table's columns.
    classes
        The target's classes, or None for regression.
    features
        Turns the other columns into inputs: standardised numbers, and one-hot categories.
    offset, scale
        A regression network learns (target − offset) ÷ scale. A constant target has the scale 0, so that the model
        predicts that constant.
    """

    schema: Schema
    classes: list[str] | None
    features: Features
    offset: float
    scale: float

    @classmethod
    def of(cls, table: Table, classes: list[str] | None, statistics: Statistics, dtype: str) -> Self:
        """Fit the encoding to a table, given the statistics of its columns. The last column is the target."""
        offset = 0.0
        scale = 1.0
        if not classes:
            offset = float(statistics.mean[-1])
            scale = 0.0 if is_constant(statistics)[-1] else float(statistics.deviation[-1])
        features = Features.of(table, statistics, dtype, scaled=True)
        return cls(Schema(table.columns, table.names), classes, features, offset, scale)

    @property
    def n_inputs(self) -> int:
        return self.features.width

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if self.classes else 1

    def targets(self, table: Table, start: int, stop: int, outlier_bound: float | None = None) -> Array:
        """Return the encoded targets of the rows from `start` to `stop`, as float64 of shape (rows, 1).

        A number that is more than `outlier_bound` standard deviations from the mean is replaced by the mean.
        """
        divisor = self.scale or np.inf  # A constant target becomes 0.
        targets = (raw_targets(table, self.classes, start, stop) - self.offset) / divisor
        if outlier_bound is not None and not self.classes:
            targets[np.abs(targets) > outlier_bound] = 0
        return targets[:, None]
