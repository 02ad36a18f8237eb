"""The ways in which a database may spell a column's categories, so that a model's SQL recognises all of them.

A database may turn the category "01" into 1, "True" into 1, or "2.50" into 2.5. The SQL compares a cell's text with
every such spelling, except one that could mean two categories.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

from bspmine.algorithms.tabular.quoting import ascii_lower, sql_double, sql_text
from bspmine.data.names import MISSING
from bspmine.data.tables.table import Column

BOOLEANS = {"true": "1", "false": "0"}
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_TIME = re.compile(r"\d\d:\d\d:\d\d")
_MOST_DIGITS = 100
"""A numeral of this length or more is not converted to an exact integer."""


class CategorySpellings:
    """The spellings of one column's categories. The model tests for the `listed` codes.

    A *code* is a position among them. `spellings` has the SQL strings for each listed code. A `typed` table is known to
    spell the categories as the model does, so each code then has only its own name.
    """

    def __init__(self, column: Column, listed: Sequence[int], typed: bool) -> None:
        names = column.categories or []
        self._marks = set(column.missing or MISSING)
        lowered = [name.lower() for name in names]
        is_plainly_cased = all(lower == ascii_lower(name) for lower, name in zip(lowered, names, strict=True))
        self.ignores_case = not typed and is_plainly_cased and len(set(lowered)) == len(names)
        self.has_nul = any("\0" in name for name in names)
        self.has_quotes = any('"' in name for name in names)
        self._texts = lowered if self.ignores_case else list(names)
        # These categories are numbers that SQLite prints otherwise than Python does. Each is paired with its text.
        self._long_numbers: list[tuple[float, str]] = []
        self.spellings = {code: [sql_text(self._texts[code])] for code in listed}
        if not typed:
            self._add_other_spellings(listed)

    def _add_other_spellings(self, listed: Sequence[int]) -> None:
        """Add the spellings that only one category has, and note the numbers that must be compared as numbers."""
        others = [_other_spellings(text, self.has_quotes) for text in self._texts]
        claims = Counter(spelling for spellings in others for spelling in spellings)
        claims.update(self._texts)
        numbers = [as_number(text) for text in self._texts]
        n_with_number = Counter(numbers)
        for code in listed:
            self.spellings[code] += [sql_text(spelling) for spelling in others[code] if claims[spelling] == 1]

        listed_numbers = {numbers[code] for code in listed}
        for number, text in zip(numbers, self._texts, strict=True):
            if number is None or n_with_number[number] > 1 or _is_short(number):
                continue
            if number in listed_numbers or _as_sqlite_prints(number) in listed_numbers:
                self._long_numbers.append((number, text))

    def cases(self, name: str, text: str, constant: Callable[[float], str]) -> list[str]:
        """Return the branches of a CASE that gives a cell's category, or NULL if the cell is missing.

        `name` is the column, `text` is its trimmed text, and `constant` writes a number.
        """
        lowered = text if self.ignores_case else f"lower({text})"
        quoted_marks = {f'"{mark}"' for mark in self._marks} if self.has_quotes else set()
        marks = sorted(self._marks | quoted_marks)
        cases = []
        # A *mark* is a word for a missing value. A category that is spelled like one is tested first, and so is kept.
        like_marks = [category for category in self._texts if category.lower() in marks]
        if like_marks:
            cases.append(f"WHEN {text} IN ({', '.join(map(sql_text, like_marks))}) THEN {text}")
        cases.append(f"WHEN {lowered} IN ({', '.join(map(sql_text, marks))}) THEN NULL")
        if self._long_numbers:  # The text of a float has a point, and too few digits to tell these apart.
            cases.append(f"WHEN {text} LIKE '%.%' THEN CASE {sql_double(name)}")
            cases += [f"  WHEN {constant(number)} THEN {sql_text(category)}" for number, category in self._long_numbers]
            cases.append(f"  ELSE {text} END")
        return [*cases, f"ELSE {text}"]


def as_number(text: str) -> float | None:
    """Return the finite number that the text spells, or None."""
    return float(text) if _NUMERAL.fullmatch(text) and math.isfinite(float(text)) else None


def _is_short(number: float) -> bool:
    """Tell whether SQLite spells this float as Python does."""
    return (number == 0 or 1e-4 <= abs(number) < 1e15) and _as_sqlite_prints(number) == number


def _as_sqlite_prints(number: float) -> float:
    """Round to the 15 significant digits that SQLite keeps when it casts a float to text."""
    return float(f"{number:.15g}")


def _other_spellings(text: str, has_quotes: bool) -> list[str]:
    """Return the texts that a category may have once a database holds it.

    >>> _other_spellings("01", False), _other_spellings("True", False), _other_spellings("2.50", False)
    (['1', '1.0'], ['1', '1.0'], ['2.5'])
    """
    spellings = []
    numeral = BOOLEANS.get(text.lower(), text)
    number = as_number(numeral)
    if number is not None:
        if numeral.lstrip("+-").isdigit() and len(numeral) < _MOST_DIGITS:
            spellings.append(str(int(numeral)))
        elif number.is_integer() and abs(number) < 2**63:
            spellings.append(str(int(number)))
        if _is_short(number):
            spellings.append(repr(number + 0.0))  # Adding zero turns -0.0 into 0.0.
    if _TIME.fullmatch(text):
        spellings.append(f"{text}.000000")  # pandas stores a time of day like this.
    if has_quotes:
        spellings.append('"' + text.replace('"', '""') + '"')
    return [spelling for spelling in spellings if spelling != text]
