"""Recognise numbers in text, and find each column's decimal sign from a file's first rows.

A number has a point or a comma as its *decimal sign*. The other of the two may then group its digits in threes.
"""

import re
from collections.abc import Sequence

from bspmine.data.head import Row
from bspmine.data.tables.cells import may_be_time
from bspmine.data.tables.marks import missing_marks
from bspmine.data.tables.reading import TableReading
from bspmine.errors import InputError

NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
"""A number with either decimal sign."""
OTHER_SIGN = {",": ".", ".": ","}

_NUMERAL = re.compile(r"[-+−－(<>~$€£¥\s]*\d[\d.,．'’\s]*(e[-+]?\d+)?[-%)$€£¥\s]*", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"[-–—.]+|#+|#[A-Z/0]+[!?]")
_COMMA_OR_TWO_POINTS = re.compile(r",|\.\d*\.")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A number such as 1,234, whose one sign may be either decimal or grouping."""


def is_numeral(cell: str) -> bool:
    """Tell whether a cell is a number, perhaps with a unit, or with a sign or digits that are not read.

    >>> is_numeral("$1 200"), is_numeral("12%"), is_numeral("many")
    (True, True, False)
    """
    return bool(_NUMERAL.fullmatch(cell))


def is_flawed_number(cell: str) -> bool:
    """Tell whether a cell is a numeral or a placeholder for one: a dash, or a spreadsheet's error such as #DIV/0!."""
    return is_numeral(cell) or bool(_PLACEHOLDER.fullmatch(cell))


def grouped_number(decimal: str) -> str:
    """Return the regular expression for a number with this decimal sign whose digits are grouped, such as 1,234.5."""
    return rf"^[-+]?[1-9]\d{{0,2}}(\{OTHER_SIGN[decimal]}\d{{3}})+(\{decimal}\d*)?$"


def decimal_signs(
    path: str, rows: Sequence[Row], positions: Sequence[int], separator: str, reading: TableReading
) -> dict[int, str]:
    """Return the decimal sign of each column at these `positions` whose numbers are not plain ones with a point.

    A column that shows no sign by itself takes that of the others. If they differ, or if there is only a comma or a
    semicolon to go by, the user is asked.
    """
    if separator != ";" and not any(_COMMA_OR_TWO_POINTS.search(" ".join(row.cells)) for row in rows):
        return {}  # This is the usual case, and a look at each cell would take as long as reading a small file.

    marks = missing_marks(reading).words
    shown: dict[int, set[str]] = {}
    for position in positions:
        cells = [row.cells[position] for row in rows if row.cells[position].lower() not in marks]
        if all(map(NUMBER.fullmatch, cells)) and not _has_dotted_dates(cells):
            shown[position] = set(filter(None, map(_sign_shown_by, cells)))
    shown_anywhere = set().union(*shown.values())

    signs = {}
    for position, shown_by_column in shown.items():
        candidates = shown_by_column or shown_anywhere
        has_comma = any("," in row.cells[position] for row in rows)
        may_be_either = len(candidates) > 1 or (not candidates and (has_comma or separator == ";"))
        if may_be_either:
            _refuse_ambiguous(path, rows, position, reading)
        if "," in candidates:
            signs[position] = ","
        elif has_comma:
            signs[position] = "."
    return signs


def _has_dotted_dates(cells: Sequence[str]) -> bool:
    """Tell whether cells of digits and points have a date such as 31.01.2013, whose points group no thousands."""
    return any(cell.count(".") == 2 and may_be_time(cell) for cell in cells)


def _sign_shown_by(number: str) -> str | None:
    """Return the decimal sign that a number shows by itself, if any.

    >>> _sign_shown_by("2,5"), _sign_shown_by("1.234.567"), _sign_shown_by("1,234")
    (',', ',', None)
    """
    signs = [character for character in number if character in OTHER_SIGN]
    if not signs or _AMBIGUOUS.fullmatch(number):
        return None
    last = signs[-1]
    return last if signs.count(last) == 1 else OTHER_SIGN[last]


def _refuse_ambiguous(path: str, rows: Sequence[Row], position: int, reading: TableReading) -> None:
    for row in rows:
        cell = row.cells[position]
        if _AMBIGUOUS.fullmatch(cell):
            options = f"{reading.spelled('decimal', ',')} or {reading.spelled('decimal', '.')}"
            raise InputError(f"{path}, line {row.line}: cannot tell what {cell} is; give {options}")
