"""Apriori's settings: the support threshold, in exact arithmetic."""

import math
import numbers
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from bspmine.errors import InputError

_NUMBER = re.compile(r"(\d{1,30}(\.\d{0,30})?|\.\d{1,30})(e[-+]?\d{1,2})?|\d{1,30}/0*[1-9]\d{0,30}", re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    """A fraction of the rows, or a count of them.

    >>> Settings.parse(min_support=0.07).min_count(rows=100), math.ceil(0.07 * 100)
    (7, 8)
    """

    support: Fraction | None = None
    count: int | None = None

    @classmethod
    def parse(cls, min_support: Any = None, min_count: Any = None) -> "Settings":
        if (min_support is None) == (min_count is None):
            raise InputError("give either --min-support (such as 1%) or --min-count (such as 50)")
        if min_count is not None:
            if (
                isinstance(min_count, bool)
                or not isinstance(min_count, numbers.Integral)
                or not 0 < int(min_count) < 2**63
            ):
                raise InputError(f"--min-count must be a whole number from 1 to 2**63 - 1, not {min_count!r}")
            return cls(count=int(min_count))
        text = str(min_support).strip()
        number = text.removesuffix("%").rstrip()
        support = Fraction(number) / (1 if number == text else 100) if _NUMBER.fullmatch(number) else 0
        if not 0 < support <= 1:
            raise InputError(
                f"--min-support must be above 0 and at most 100%, written like 0.01 or 1%, not {text}; "
                "--min-count takes a number of baskets"
            )
        if isinstance(min_support, float):
            support = _intended(min_support, support)
        return cls(support=Fraction(support))

    def describe(self) -> dict[str, str]:
        """One spelling for 1% and 0.01."""
        return {"min_support": f"{float(100 * self.support):.15g}%"} if self.support else {"min_count": str(self.count)}

    def min_count(self, rows: int) -> int:
        """The fewest rows that a frequent itemset is in."""
        return max(1, math.ceil(self.support * rows)) if self.support else self.count or 1


def _intended(value: float, printed: Fraction | int) -> Fraction | int:
    """A float such as 5 / 6 prints as a decimal above it; take the simple ratio that rounds to it.

    >>> Settings.parse(5 / 6).min_count(rows=6)
    5
    """
    ratio = Fraction(value).limit_denominator(2**31 if len(str(value)) > 15 else 1)
    return ratio if float(ratio) == value else printed
