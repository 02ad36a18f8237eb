"""Names of items, categories and columns."""

import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any

Column = str | int

MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "nan", "null"])
"""In any letter case."""
TOTALS = frozenset(["total", "totals", "total:", "grand total", "subtotal"])
"""What a spreadsheet's row of sums begins with, in any letter case."""


def name_order(name: Hashable) -> tuple[bool, int, str, str]:
    """
    >>> sorted(["b", "10", "9", "A"], key=name_order)
    ['9', '10', 'A', 'b']
    """
    text = str(name)
    digits = text.lstrip("0") if text.isascii() and text.isdigit() else None
    return digits is None, len(digits or ""), digits or "", text


def folded(name: str) -> str:
    """Without letter case, and with one spelling of accents, spaces and wide letters.

    >>> folded("Cafe\\u0301\\u00a0Noir") == folded("café noir")
    True
    """
    return unicodedata.normalize("NFKC", name).casefold().strip()


def as_text(value: Any) -> str:
    """One missing value makes pandas store a column of whole numbers as floats."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_cell(text: str) -> str:
    """A user's text for a CSV file, such that no spreadsheet takes it for a formula.

    >>> as_cell("=A1"), as_cell("-1.5"), as_cell("+")
    ("'=A1", '-1.5', '+')
    """
    return f"'{text}" if text[:1] in "=+-@\t\r" and text[1:].strip("0123456789.") else text


def find(column: Column, names: Sequence[str]) -> list[int]:
    """The columns that a name, a number from 1 or `last` may mean. A name's letter case matters only in a tie."""
    wanted = str(column).strip()
    if isinstance(column, str):
        for same in (str.__eq__, lambda a, b: a.casefold() == b.casefold()):
            if found := [i for i, name in enumerate(names) if same(name.strip(), wanted)]:
                return found
    if wanted.lower() == "last":
        return [len(names) - 1]
    return [int(wanted) - 1] if wanted.isdecimal() and 1 <= int(wanted) <= len(names) else []


def numbered_rows(name: str, first: int) -> Callable[[int], str]:
    return lambda row: f"{name}, row {first + row + 1}"


def some_of(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + ", …" * (len(names) > 12)
