"""Number the names of a column's categories with integer *codes*, in training and in new data."""

import sys
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from functools import cached_property
from heapq import nsmallest

import numpy as np

from bspmine.backend.arrays import Int32s
from bspmine.data.names import MISSING, as_text, folded, name_order

MISSING_CODE = -1
NAME_BYTES = 220
"""What a name takes beside its text, in the dictionaries and lists that code it and put it in order."""
SHOWN_NAMES = 13
"""A message lists one name fewer than this, and an ellipsis if there are more."""
_STRING_HEADER_BYTES = 40
"""About how much of `sys.getsizeof` of a string is not its text, and is counted in `NAME_BYTES`."""
_FLOAT_DIGITS = 17
_BOOLEANS = {"true": "1", "false": "0"}


def bytes_of(names: Iterable[str]) -> int:
    """Return the memory that these names take while a table is read. The text of each may be held twice."""
    return sum(NAME_BYTES + 2 * (sys.getsizeof(name) - _STRING_HEADER_BYTES) for name in names)


class Categories:
    """The names that one rank has met in a column, with `codes` in the order of meeting. They take so many `bytes`.

    The `marks` are the names, in lower case, that stand for a missing value.
    """

    def __init__(self, marks: frozenset[str] = MISSING) -> None:
        self._marks = marks
        self.codes: dict[str, int] = {}
        self.bytes = 0

    def encode(self, names: Iterable[str]) -> Int32s:
        """Return the code of each name, or -1 for one that marks a missing value. A new name gets the next code.

        >>> Categories().encode(["b", "a", "NA", "b"]).tolist()
        [0, 1, -1, 0]
        """
        codes = self.codes
        encoded = []
        new_names = []
        for name in names:
            code = codes.get(name, MISSING_CODE)
            if code == MISSING_CODE and name.lower() not in self._marks:
                code = len(codes)
                codes[name] = code
                new_names.append(name)
            encoded.append(code)
        self.bytes += bytes_of(new_names)
        return np.array(encoded, np.int32)


class KnownCategories:
    """The `names` that a model knows. In new data all other names share the next code, so they take no memory.

    `unknown` holds the first few of those others in their natural order, for a warning. The `marks` are as in
    `Categories`.
    """

    def __init__(self, names: list[str], marks: frozenset[str] = MISSING) -> None:
        self._marks = marks
        self.names = names
        self.unknown: list[str] = []
        self._codes = {name: code for code, name in enumerate(names)}

    @cached_property
    def _codes_by_meaning(self) -> dict[object, int]:
        """The codes by meaning. Two known names that mean the same are left out, and match by their spelling only."""
        meanings = [meaning(name) for name in self.names]
        counts = Counter(meanings)
        return {value: code for code, value in enumerate(meanings) if counts[value] == 1}

    def code_of(self, name: str) -> int | None:
        """Return the code of a known name, also in another spelling, or None if the name is unknown."""
        if name in self._codes:
            return self._codes[name]
        return self._codes_by_meaning.get(meaning(name))

    def encode(self, names: Iterable[str]) -> Int32s:
        """Return the code of each name, or -1 for one that marks a missing value."""
        encoded = []
        unknown = set(self.unknown)
        for name in names:
            code = MISSING_CODE if name.lower() in self._marks else self.code_of(name)
            if code is None:
                code = len(self.names)
                unknown.add(name)
            encoded.append(code)
        self.unknown = nsmallest(SHOWN_NAMES, unknown, key=name_order)
        return np.array(encoded, np.int32)


def exact_number(name: str) -> Decimal | None:
    """Return the finite number that a name spells, with all its digits, or None if it spells none."""
    try:
        number = Decimal(name)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def meaning(name: str) -> object:
    """Return what stays of a category through a spreadsheet or a DataFrame: TRUE is True, and 2.0 is 2.

    A fraction that a float may have printed is that float. All other numbers are exact.

    >>> meaning("2.0") == meaning("2"), meaning("1152921504606846977") == meaning("1152921504606846976")
    (True, False)
    """
    number = exact_number(_BOOLEANS.get(name.casefold(), name))
    if number is None:
        return folded(name)
    is_whole = number == number.to_integral_value()
    significant_digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    if is_whole or len(significant_digits) > _FLOAT_DIGITS:
        return number
    return float(number)


def label_of(name: str) -> str:
    """Return the one spelling of a class that is a number.

    >>> label_of("1.152921504606846977e18"), label_of("+0.50"), label_of("0.12345678901234567890")
    ('1152921504606846977', '0.5', '0.1234567890123456789')
    """
    number = meaning(name)
    if isinstance(number, float):
        return as_text(number)
    if not isinstance(number, Decimal):
        return name
    if number == number.to_integral_value():
        return str(int(number))
    return f"{number:f}".rstrip("0")
