"""Read a table's target in a model's terms: as the index of one of its classes, or as a number."""

from collections.abc import Mapping

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.names import as_text
from bspmine.data.tables.table import Table

MISSING = -1
"""A row with no target has this in place of a class's index."""
UNSEEN = -2
"""A row whose label training never saw has this."""


class TrueClasses:
    """The target of a table as indices of a model's `classes`. The `label_map` has labels that are read as others."""

    def __init__(self, table: Table, classes: list[str], label_map: Mapping[str, str]) -> None:
        self._values = table.values[-1]
        self._categories = table.columns[-1].categories
        self._index_of = {name: index for index, name in enumerate(classes)}
        self._label_map = {old: self._as_meant(new) for old, new in label_map.items()}

    def between(self, start: int, stop: int) -> Array:
        """Return the class of each of these rows, or `MISSING` or `UNSEEN`."""
        values = self._values.between(start, stop)
        distinct = np.unique(values)
        distinct = distinct[~np.isnan(distinct)]
        indices = [self._index_of.get(self._label(value), UNSEEN) for value in distinct.tolist()]
        return np.array([*indices, MISSING])[distinct.searchsorted(values)]  # NaN sorts last.

    def labels_of(self, start: int, is_chosen: Array) -> list[tuple[str, int]]:
        """Return the labels of the chosen ones among the rows from `start` on, each with its number of rows."""
        values, counts = np.unique(self._values.between(start, start + len(is_chosen))[is_chosen], return_counts=True)
        return list(zip(map(self._label, values.tolist()), counts.tolist(), strict=True))

    def _as_meant(self, new: str) -> str:
        """Return a new label with its ">" again, if that was taken for the arrow of OLD=>NEW, as in >50K.=>50K."""
        return f">{new}" if new not in self._index_of and f">{new}" in self._index_of else new

    def _label(self, value: float) -> str:
        label = as_text(value) if self._categories is None else self._categories[int(value)]
        return self._label_map.get(label, label)


class TrueNumbers:
    """The target of a table as numbers. Very large ones may have been read as categories, to keep all their digits."""

    def __init__(self, table: Table) -> None:
        self._values = table.values[-1]
        categories = table.columns[-1].categories
        self._numbers = None if categories is None else np.array([*categories, "nan"], np.float64)

    def between(self, start: int, stop: int) -> Array:
        """Return the target of each of these rows as float64, or NaN if it has none."""
        values = self._values.between(start, stop).astype(np.float64)
        if self._numbers is None:
            return values
        return self._numbers[np.fmax(values, MISSING).astype(np.int64)]
