"""A table's attributes as dense numbers: scaled, one-hot, and with nothing missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bspmine.data.tables.table import Column, Table
from bspmine.device.arrays import Array
from bspmine.device.kernel import kernel
from bspmine.errors import InputError
from bspmine.parts.exact import WORKLOAD
from bspmine.parts.statistics import Statistics

MOST_FEATURES = 2**20
_CHUNK_VALUES, _LEAST_ROWS = 2**16, 512


@dataclass(frozen=True, eq=False)
class Features:
    """The arrays have an entry for each of the `attributes`.

    A number is its `mean` if it is missing; if the features are `scaled`, it then becomes (x − mean) / `spread`.
    A category is a 1 among 0s, and all 0s if training never saw it. If training had `gaps` in a column of
    categories, to be missing is one more.
    """

    attributes: Sequence[Column]
    mean: Array
    spread: Array
    gaps: Array
    scaled: bool
    dtype: Any

    @classmethod
    def of(cls, table: Table, statistics: Statistics, dtype: Any, scaled: bool) -> "Features":
        low, high, mean, deviation, present = (each[: len(table.attributes)] for each in statistics)
        spread = np.where(deviation > 0, deviation, 1.0)
        features = cls(table.attributes, mean, spread, present < table.rows, scaled, np.dtype(dtype))
        if features.width > MOST_FEATURES:
            raise InputError(f"the table makes over {MOST_FEATURES:,} features; leave out columns with --ignore")
        if not scaled and (sizes := np.maximum(high, -low)).max() > float(np.finfo(dtype).max) / 2:
            name = table.columns[sizes.argmax()].name
            raise InputError(f"column {name!r} has values too large for {features.dtype}; scale them, or use float64")
        return features

    @cached_property
    def _numeric(self) -> Array:
        return np.array([column.categories is None for column in self.attributes])

    @cached_property
    def places(self) -> Array:
        """Where each attribute's features begin, and then the width."""
        sizes = np.array([len(column.categories or ()) for column in self.attributes]) + self.gaps
        return np.append(0, np.cumsum(np.where(self._numeric, 1, sizes)))

    @property
    def width(self) -> int:
        return int(self.places[-1])

    @property
    def names(self) -> list[str]:
        """A category's is `column=category`, with nothing after the sign for the missing."""
        return [
            column.name + ending
            for column, gap in zip(self.attributes, self.gaps.tolist(), strict=True)
            for ending in ([""] if column.categories is None else [f"={c}" for c in column.categories + [""] * gap])
        ]

    @cached_property
    def is_number(self) -> Array:
        """For each feature, whether it is a number and not a category."""
        return np.repeat(self._numeric, np.diff(self.places))

    def _by_feature(self, values: Array, otherwise: float) -> Array:
        return np.where(self.is_number & self.scaled, np.repeat(values, np.diff(self.places)), otherwise)

    def unscaled(self, values: Array) -> Array:
        """Rows of features in the table's own units, as float64."""
        return values * self._by_feature(self.spread, 1) + self._by_feature(self.mean, 0)

    def rescaled(self, values: Array) -> Array:
        """The reverse of that."""
        return (values - self._by_feature(self.mean, 0)) * (1 / self._by_feature(self.spread, 1))

    def view(self, table: Table) -> Array | None:
        """The table's own array, if that is its features as long as none of its values is missing."""
        matrix = table.matrix
        is_fit = matrix is not None and matrix.dtype == self.dtype and not self.scaled and self._numeric.all()
        return matrix if is_fit else None

    def encode(self, table: Table, start: int, stop: int, columns: range | None = None) -> Array:
        """A new array of these rows, and of a range of the features or all."""
        columns = range(self.width) if columns is None else columns
        encode_rows(self, table, start, out := np.zeros((stop - start, len(columns)), self.dtype), columns.start)
        return out

    def stored(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("mean", "spread", "gaps")}
        return {"dtype": self.dtype.name, "scaled": self.scaled, **arrays}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], attributes: Sequence[Column]) -> "Features":
        """Raises ValueError if it is not as `stored` gave it."""
        try:
            mean, spread, gaps = np.array([stored[name] for name in ("mean", "spread", "gaps")], np.float64)
            dtype, scaled = {"float32": np.float32, "float64": np.float64}[stored["dtype"]], bool(stored["scaled"])
        except (KeyError, TypeError, OverflowError):
            raise ValueError("the features are incomplete") from None
        if mean.shape != (len(attributes),) or not np.isfinite([mean, spread]).all() or (spread <= 0).any():
            raise ValueError("the features do not fit the columns")
        return cls(attributes, mean, spread, gaps > 0, scaled, np.dtype(dtype))


@kernel("in_rows", "in_columns", "categories", "features", workload=WORKLOAD)
def encode_rows(
    features: Features, table: Table, start: int, out: Array, first_feature: int
) -> tuple[None, tuple[int, int, int, int]]:
    """Fill `out`, which is zero. Units are the values that are read, in each of three ways, and those written."""
    places = features.places - first_feature
    wanted = np.flatnonzero((places[1:] > 0) & (places[:-1] < out.shape[1]))
    numbers, categories = wanted[features._numeric[wanted]], wanted[~features._numeric[wanted]]
    mean, factor, matrix = features.mean[numbers], 1 / features.spread[numbers], table.matrix
    source, target = _as_slice(numbers), _as_slice(places[numbers])
    step = max(_CHUNK_VALUES // max(1, len(numbers)), _LEAST_ROWS * (matrix is None), 1)
    for first in range(0, len(out) if len(numbers) else 0, step):
        rows = start + first, start + min(len(out), first + step)
        if matrix is None:
            values = np.array([table.values[column].between(*rows) for column in numbers.tolist()], np.float64).T
        else:
            values = matrix[rows[0] : rows[1], source].astype(np.float64)
        if np.isnan(values.min()):
            np.copyto(values, mean, where=np.isnan(values))
        if features.scaled:
            values -= mean
            values *= factor
        out[first : first + step, target] = values
    for column in categories.tolist():
        known = len(features.attributes[column].categories or ())
        for first in range(0, len(out), _CHUNK_VALUES):
            codes = table.values[column].between(start + first, start + min(len(out), first + _CHUNK_VALUES))
            is_known = (codes < known) | (np.isnan(codes) & features.gaps[column])
            ones = places[column] + np.fmin(codes, known).astype(np.int64)
            marked = np.flatnonzero(is_known & (ones >= 0) & (ones < out.shape[1]))
            out[first + marked, ones[marked]] = 1
    read = len(out) * len(numbers)
    return None, (read * (matrix is not None), read * (matrix is None), len(out) * len(categories), out.size)


def _as_slice(rising: Array) -> Array | slice:
    """Consecutive positions as a slice, which NumPy copies much faster."""
    is_run = len(rising) and rising[-1] - rising[0] == len(rising) - 1
    return slice(rising[0], rising[-1] + 1) if is_run else rising
