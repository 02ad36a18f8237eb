"""One classification rule and its conditions, in terms of a table's own values. model.json stores their fields."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bspmine.algorithms.genetic.kernels.coding import AttributeCoding
from bspmine.algorithms.tabular.quoting import bound_text, category_text, one_line
from bspmine.backend.arrays import Flags, Floats
from bspmine.data.tables.table import Column


@dataclass
class RuleCondition:
    """A test of one attribute.

    Attributes
    ----------
    attribute
        The attribute's position among the table's columns.
    missing
        Whether a missing value meets the condition.
    only_missing
        For numbers: whether no number meets it.
    low, high
        For numbers: a number meets it from `low` up to but not including `high`. Each is a float, or None for no bound.
        A file is checked for that after it is read.
    listed
        For categories: the numbers of those that meet it, or, if `missing` is true, of those that do not.
    """

    attribute: int
    missing: bool
    only_missing: bool = False
    low: Any = None
    high: Any = None
    listed: list[int] | None = None

    @classmethod
    def from_mask(cls, attribute: int, mask: int, coding: AttributeCoding) -> Self:
        """Return the condition that a genome holds as a mask, with a bit for each of the attribute's codes."""
        is_met = [bool((mask >> code) & 1) for code in range(coding.n_codes)]
        missing = bool((mask >> coding.n_codes) & 1)
        if not coding.is_ordered:
            listed = [int(category) for category, met in zip(coding.levels, is_met, strict=True) if met != missing]
            return cls(attribute, missing, listed=listed)
        if not any(is_met):
            return cls(attribute, missing=True, only_missing=True)
        cuts = [None, *coding.levels.tolist(), None]
        first_code = is_met.index(True)
        return cls(attribute, missing, low=cuts[first_code], high=cuts[first_code + sum(is_met)])

    def met_by(self, values: Floats) -> Flags:
        """Tell for each value whether it meets the condition. A category is its number, and NaN is missing."""
        if self.listed is not None:
            return np.isin(values, self.listed, invert=self.missing)
        if self.only_missing:
            is_met = np.zeros(len(values), bool)
        else:
            is_met = values >= (-np.inf if self.low is None else self.low)
        if self.high is not None:
            is_met &= values < self.high
        if self.missing:
            is_met |= np.isnan(values)
        return is_met

    def text(self, column: Column) -> str:
        """Return the condition as it is printed, given its attribute's column."""
        name = f"column {column.name}" if column.name.isdecimal() else one_line(column.name)
        if self.listed is None:
            return self._range_text(name, column)
        categories = [category_text((column.categories or [])[number]) for number in self.listed]
        if len(categories) == 1:
            operator = "≠" if self.missing else "="
            return f"{name} {operator} {categories[0]}"
        operator = "not in" if self.missing else "in"
        return f"{name} {operator} {{{', '.join(categories)}}}"

    def _range_text(self, name: str, column: Column) -> str:
        if self.low is None and self.high is None:
            return f"{name} is missing" if self.missing else f"{name} is present"
        if self.high is None:
            test = f"{name} ≥ {bound_text(self.low, column)}"
        elif self.low is None:
            test = f"{name} < {bound_text(self.high, column)}"
        else:
            test = f"{bound_text(self.low, column)} ≤ {name} < {bound_text(self.high, column)}"
        return f"({test} or missing)" if self.missing else test


@dataclass
class DecisionRule:
    """A rule *takes* the rows that meet its conditions and no earlier rule's. `counts` has them by class."""

    conditions: list[RuleCondition]
    counts: list[int]

    @property
    def label(self) -> int:
        """The class that the rule predicts, which is the commonest among the rows that it takes."""
        return self.counts.index(max(self.counts))
