"""The mapping from a table's attributes to dense features, which a model learns in training and keeps.

An *attribute* is an input column of the table. A numeric one becomes one *feature*, and a categorical one becomes a
one-hot feature for each of its categories. No feature is ever missing.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Column, Table
from bspmine.errors import InputError
from bspmine.preprocessing.encoding import NO_CATEGORY, NUMERIC, EncodingPlan, encode_rows
from bspmine.preprocessing.scaling import column_scales
from bspmine.preprocessing.sparse_kernels import SparseEncoding, encode_entries
from bspmine.preprocessing.statistics import Statistics

MOST_FEATURES = 2**20
_MOST_SPARSE_OFFSET = 4.0
"""A column whose mean is more deviations from 0 is centred even in sparse rows. At most 1/17 of its values are 0."""
_CHUNK_VALUES = 2**18
_WIDE_CHUNK_ROWS = 256
_STORED_DTYPES = {"float32": np.float32, "float64": np.float64}


@dataclass(frozen=True, eq=False)
class Features:
    """How attributes become features. It does the work of scikit-learn's imputer, scaler and one-hot encoder.

    Attributes
    ----------
    attributes
        The table's input columns.
    mean : shape (n_attributes,)
        It stands in for a missing number.
    scale : shape (n_attributes,)
        If the features are `scaled`, a number x becomes (x − `shift`) / `scale`.
    has_missing : bool, shape (n_attributes,)
        Whether a training row lacked the value. If so, a categorical attribute has one more feature, for "missing".
    scaled
        Whether numbers are standardised. One-hot features never are.
    dtype
        The type of the features, float32 or float64.
    unseen
        The features of the categories that no training row had. They stay 0, as a new category is all zeros too.
    shifts : shape (n_attributes,)
        What is subtracted from the numbers, if that is not the mean.

    Examples
    --------
    >>> import pandas as pd
    >>> from bspmine.data.tables.whole import whole_table
    >>> from bspmine.preprocessing.statistics import statistics
    >>> from bspmine.runtime import run
    >>> table = whole_table(pd.DataFrame({"x": [1.0, None, 3.0], "kind": ["a", "b", "a"]}))
    >>> features = Features.of(table, run(statistics, table).result, np.float64, scaled=True)
    >>> features.names, features.encode(table, 0, 2).tolist()
    (['x', 'kind=a', 'kind=b'], [[-1.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
    """

    attributes: Sequence[Column]
    mean: Array
    scale: Array
    has_missing: Array
    scaled: bool
    dtype: np.dtype
    unseen: Sequence[int] = ()
    shifts: Array | None = None

    @classmethod
    def of(cls, table: Table, statistics: Statistics, dtype: DTypeLike, scaled: bool) -> "Features":
        """Fit the features to the training rows and their statistics."""
        n_attributes = len(table.attributes)
        features = cls(
            attributes=table.attributes,
            mean=statistics.mean[:n_attributes],
            scale=column_scales(statistics)[:n_attributes],
            has_missing=statistics.n_present[:n_attributes] < table.rows,
            scaled=scaled,
            dtype=np.dtype(dtype),
        )
        if features.width > MOST_FEATURES and table.sparse is None:
            raise InputError(f"the table makes over {MOST_FEATURES:,} features; leave out columns with --ignore")
        magnitudes = np.maximum(statistics.high, -statistics.low)[:n_attributes]
        if not scaled and magnitudes.max() > float(np.finfo(features.dtype).max):
            name = table.columns[magnitudes.argmax()].name
            raise InputError(f"column {name!r} has values too large for {features.dtype}; scale them, or use float64")
        return replace(features, unseen=features._category_features()[~statistics.is_seen].tolist())

    @property
    def shift(self) -> Array:
        """What is subtracted from each attribute's numbers, if they are scaled."""
        return self.mean if self.shifts is None else self.shifts

    @cached_property
    def _is_numeric_attribute(self) -> Array:
        return np.array([column.categories is None for column in self.attributes])

    @property
    def _category_counts(self) -> Array:
        return np.array([len(column.categories or ()) for column in self.attributes], np.int64)

    @cached_property
    def offsets(self) -> Array:
        """Each attribute's first feature, and then the number of features."""
        feature_counts = np.where(self._is_numeric_attribute, 1, self._category_counts + self.has_missing)
        return np.append(0, np.cumsum(feature_counts))

    def _category_features(self) -> Array:
        """Return the feature of each category of each attribute, in order."""
        counts = self._category_counts
        categories_before = np.cumsum(counts) - counts
        return np.repeat(self.offsets[:-1] - categories_before, counts) + np.arange(counts.sum())

    @property
    def width(self) -> int:
        """The number of features."""
        return int(self.offsets[-1])

    @property
    def names(self) -> list[str]:
        """The features' names. A category's is `column=category`, and that of the missing category is `column=`."""
        names = []
        for column, has_missing in zip(self.attributes, self.has_missing.tolist(), strict=True):
            if column.categories is None:
                names.append(column.name)
                continue
            names += [f"{column.name}={category}" for category in column.categories]
            if has_missing:
                names.append(f"{column.name}=")
        return names

    def per_feature(self, per_attribute: Array) -> Array:
        """Repeat each attribute's entry for each of its features. An entry for the target is left out."""
        return np.repeat(per_attribute[: len(self.attributes)], np.diff(self.offsets))

    @cached_property
    def is_number(self) -> Array:
        """For each feature, whether it is a number and not a category."""
        return self.per_feature(self._is_numeric_attribute)

    def _shifts_and_scales(self) -> tuple[Array, Array]:
        """Return each feature's shift and scale. They are 0 and 1 for a feature that is not standardised."""
        is_scaled = self.is_number & self.scaled
        shifts = np.where(is_scaled, self.per_feature(self.shift), 0)
        scales = np.where(is_scaled, self.per_feature(self.scale), 1)
        return shifts, scales

    def to_table_units(self, rows: Array) -> Array:
        """Undo the standardising of rows of features. The result is float64."""
        shifts, scales = self._shifts_and_scales()
        return rows * scales + shifts

    def from_table_units(self, rows: Array) -> Array:
        """Standardise rows of features that are in the table's own units."""
        shifts, scales = self._shifts_and_scales()
        return (rows - shifts) * (1 / scales)

    def view(self, table: Table) -> Array | None:
        """Return the table's own matrix if it needs no encoding, apart from any missing values. Else return None."""
        matrix = table.matrix
        if matrix is None or matrix.dtype != self.dtype or self.scaled or not self._is_numeric_attribute.all():
            return None
        return matrix

    @cached_property
    def _plan(self) -> EncodingPlan:
        n_categories = np.where(self._is_numeric_attribute, NUMERIC, self._category_counts)
        missing_codes = np.where(self.has_missing, n_categories, NO_CATEGORY)
        fill_values = np.where(self._is_numeric_attribute, self.mean, missing_codes)
        shifts = np.where(self.scaled, self.shift, 0)
        factors = np.where(self.scaled, 1 / self.scale, 1)
        is_seen = np.ones(self.width, bool)
        is_seen[list(self.unseen)] = False
        return EncodingPlan(self.offsets, n_categories, np.column_stack([fill_values, shifts, factors]), is_seen)

    def encode_into(self, table: Table, start: int, out: Array) -> None:
        """Fill `out`, of shape (n_rows, width), with the features of the table's rows from `start` on."""
        encode_rows(self._plan, table, start, out)

    def encode(self, table: Table, start: int, stop: int) -> Array:
        """Return the features of these rows, with shape (stop - start, width)."""
        out = np.empty((stop - start, self.width), self.dtype)
        self.encode_into(table, start, out)
        return out

    def keeps_sparse(self, table: Table) -> bool:
        """Tell whether `encode_sparse` can encode a table."""
        return table.sparse is not None and bool(self._is_numeric_attribute.all())

    @cached_property
    def sparse_offset(self) -> Array:
        """What the dense features have more than the rows of `encode_sparse`, as float64 with shape (width,)."""
        _, shifts, factors = self._plan.transforms.T
        offset = 0 - shifts * factors
        return np.where(abs(offset) > _MOST_SPARSE_OFFSET, 0, offset)

    @cached_property
    def _sparse_encoding(self) -> SparseEncoding:
        fill_values, shifts, factors = self._plan.transforms.T
        entry_shifts = np.where(self.sparse_offset == 0, shifts, 0)
        centred = np.flatnonzero(entry_shifts).astype(np.int32)
        return SparseEncoding(np.column_stack([fill_values, entry_shifts, factors]), centred)

    def encode_sparse(self, table: Table, start: int, stop: int) -> SparseRows:
        """Return the features of these rows of a sparse table, less `sparse_offset`, which leaves them sparse.

        The entries have the features' type, and none is missing. They may be the table's own.
        """
        assert table.sparse is not None
        rows = table.sparse.between(start, stop)
        is_as_wanted = not self.scaled and rows.data.dtype == self.dtype
        if is_as_wanted and not np.isnan(rows.data[rows.entries].min(initial=0)):
            return rows
        return encode_entries(self._sparse_encoding, rows, self.dtype)

    def chunks(
        self, table: Table, start: int, stop: int, widest: int = 0, model_values: int = 0
    ) -> Iterator[tuple[int, Array]]:
        """Yield the features of these rows a few MiB at a time, each chunk after the number of its first row.

        Parameters
        ----------
        widest
            The most values that the caller makes of each row, such as the neurons of a network's widest layer.
        model_values
            The size of the model. It is read once for each chunk, so a large one gets chunks of up to an eighth of
            its own size.
        """
        values_per_row = max(widest, self.width)
        usual_rows = _CHUNK_VALUES // values_per_row
        most_values = max(2 * _CHUNK_VALUES, model_values // 8)
        rows_if_wide = min(_WIDE_CHUNK_ROWS, most_values // values_per_row)
        chunk_rows = max(1, usual_rows, rows_if_wide)

        view = self.view(table)
        for first in range(start, stop, chunk_rows):
            last = min(stop, first + chunk_rows)
            if view is not None and not np.isnan(view[first:last].min()):
                yield first, view[first:last]
            else:
                yield first, self.encode(table, first, last)

    def stored(self) -> dict[str, Any]:
        """Return the entry `features` of a model's file."""
        stored = {
            "dtype": self.dtype.name,
            "scaled": self.scaled,
            "mean": self.mean.tolist(),
            "spread": self.scale.tolist(),
            "gaps": self.has_missing.tolist(),
        }
        if self.unseen:
            stored["unseen"] = list(self.unseen)
        if (self.shift != self.mean).any():
            stored["shift"] = self.shift.tolist()
        return stored

    @classmethod
    def restored(cls, stored: Mapping[str, Any], attributes: Sequence[Column]) -> "Features":
        """Read what `stored` gave. Raise ValueError if it is damaged."""
        try:
            mean, scale, has_missing = np.array([stored["mean"], stored["spread"], stored["gaps"]], np.float64)
            shift = np.array(stored.get("shift", mean), np.float64).reshape(mean.shape)
            dtype = np.dtype(_STORED_DTYPES[stored["dtype"]])
            scaled = bool(stored["scaled"])
        except (KeyError, TypeError, OverflowError):
            raise ValueError("the features are incomplete") from None
        if mean.shape != (len(attributes),) or not np.isfinite([mean, scale, shift]).all() or (scale <= 0).any():
            raise ValueError("the features do not fit the columns")

        unseen = stored.get("unseen", [])
        features = cls(attributes, mean, scale, has_missing > 0, scaled, dtype, unseen, shift)
        is_list_of_ints = isinstance(unseen, list) and all(type(feature) is int for feature in unseen)
        if not (is_list_of_ints and all(0 <= feature < features.width for feature in unseen)):
            raise ValueError("the features do not fit the columns")
        return features
