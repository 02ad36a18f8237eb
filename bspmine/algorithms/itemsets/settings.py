"""The options of `apriori`, and what follows from them alone."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from bspmine.algorithms.itemsets.rules.settings import RuleSettings
from bspmine.algorithms.settings import Settings
from bspmine.errors import InputError
from bspmine.options import Option, given_for, option
from bspmine.options.kinds import Proportion, Switch, WholeNumber
from bspmine.options.values import percent

ANY_SIZE = 2**31 - 2
"""This stands for no limit on the items of a set. It fits in the kernels' 32 bits."""

_DEFAULT_SPLIT_LEVEL = 2


@dataclass(frozen=True)
class JobPaths:
    """The ways of mining that a job's size decides. A pilot's sample is made to take the same.

    Attributes
    ----------
    lists_pairs, starts_from_bitmaps
        Whether level 2 lists the pairs that occur, and whether prefix search begins with a bitmap for each item.
    least_passes, least_rounds
        The fewest bands or batches of a level, and the fewest rounds of a ring. A dry run with two of either shows the
        work that a limit on memory multiplies.
    """

    lists_pairs: bool
    starts_from_bitmaps: bool
    least_passes: int = 1
    least_rounds: int = 1


@dataclass(frozen=True)
class AprioriSettings(Settings):
    """The options that say which itemsets and rules are wanted.

    Attributes
    ----------
    rules
        The options of association rules, or None if none are wanted.
    paths
        In a pilot, the paths that the whole job would take. In a run it is None.
    """

    min_support: Fraction | None = option(
        None,
        Proportion(may_be_zero=False, hint="--min-count takes a number of baskets"),
        "The least fraction of the baskets that an itemset is in: 0.01 or 1%.",
    )
    min_count: int | None = option(None, WholeNumber(), "The same as a number of baskets.")
    closed: bool = option(False, Switch(), "Only the sets that have no superset with the same count.")
    maximal: bool = option(False, Switch(), "Only the sets that have no frequent superset.")
    max_size: int | None = option(None, WholeNumber(), "Only the sets of up to so many items.")
    split_level: int = option(
        _DEFAULT_SPLIT_LEVEL, WholeNumber(2), "The level after which candidate-distribution splits.", "K"
    )
    rules: RuleSettings | None = None
    paths: JobPaths | None = None

    @classmethod
    def options(cls) -> tuple[Option, ...]:
        return (*super().options(), *RuleSettings.options())

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        if ("min_support" in values) == ("min_count" in values):
            raise InputError("give either --min-support (such as 1%) or --min-count (such as 50)")
        if values.get("closed") and values.get("maximal"):
            raise InputError("give --closed or --maximal, not both; the maximal sets are closed too")
        rule_values = given_for(RuleSettings.options(), values)
        values = {name: value for name, value in values.items() if name not in rule_values}
        wants_rules = any(value != () and value is not False for value in rule_values.values())
        if wants_rules:
            values["rules"] = RuleSettings(**RuleSettings.reconcile(rule_values))
        return values

    def describe(self) -> dict[str, str]:
        """Return the options that differ from their defaults, with one spelling for both 1% and 0.01."""
        described = {}
        if self.min_support:
            described["min_support"] = percent(self.min_support)
        if self.min_count:
            described["min_count"] = str(self.min_count)
        if self.kind != "frequent":
            described["kind"] = self.kind
        if self.max_size:
            described["max_size"] = str(self.max_size)
        if self.split_level != _DEFAULT_SPLIT_LEVEL:
            described["split_level"] = str(self.split_level)
        if self.rules:
            described |= self.rules.describe()
        return described

    def identity(self) -> dict[str, str]:
        """Leave the seed out. Nothing is random here, so a run may resume under any."""
        return {**self.describe(), "seed": ""}

    def threshold(self, n_rows: int) -> int:
        """Return the fewest of so many baskets that a frequent itemset is in. Unlike floats, fractions make it exact.

        >>> AprioriSettings.parse(min_support=0.07).threshold(100), math.ceil(0.07 * 100)
        (7, 8)
        """
        if self.min_support:
            return max(1, math.ceil(self.min_support * n_rows))
        return self.min_count or 1

    @property
    def kind(self) -> str:
        """The sets that are wanted: "frequent", "closed" or "maximal"."""
        if self.closed:
            return "closed"
        return "maximal" if self.maximal else "frequent"

    @property
    def max_level(self) -> int:
        """The size up to which all frequent sets are needed. Whether a set is closed shows only at the next size."""
        max_level = self.max_size or ANY_SIZE
        if self.kind != "frequent":
            max_level += 1
        return min(max_level, ANY_SIZE)

    @property
    def last_shared_level(self) -> int:
        """The last level that all ranks count together under candidate distribution."""
        return min(self.split_level, self.max_level)

    @property
    def search_kind(self) -> str:
        """The sets that a depth-first search looks for. Rules need the counts of all frequent sets."""
        return "frequent" if self.rules else self.kind

    @property
    def search_condenses(self) -> bool:
        """Whether a depth-first search finds only the closed or the maximal sets."""
        return self.search_kind != "frequent"

    @property
    def search_max_size(self) -> int:
        """The size up to which a depth-first search looks for sets."""
        if self.search_kind != self.kind:
            return self.max_level
        return min(self.max_size or ANY_SIZE, ANY_SIZE)
