"""Recognise numbers in text, and find each column's decimal sign from a file's first rows.

A number has a point or a comma as its *decimal sign*. The other of the two may then group its digits in threes, and
so may a *gap*, which is a blank or an apostrophe.
"""

import re
from collections.abc import Collection, Sequence
from itertools import filterfalse

from bspmine.data.head import Row
from bspmine.data.tables.cells import may_be_time
from bspmine.data.tables.marks import missing_marks
from bspmine.data.tables.reading import TableReading
from bspmine.errors import InputError

NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
"""A number with either decimal sign."""
OTHER_SIGN = {",": ".", ".": ","}
GAPS = " \u00a0\u202f\u2009'’"
"""The blank, the no-break space, the narrow one, the thin space, and two apostrophes."""
GAP = f"[{GAPS}]"
PHONE_DIGITS = 9
"""From so many digits on, a whole number with gaps may as well be a phone number or an account."""

_GAPPED_WHOLE = rf"[-+]?[1-9][0-9]{{0,2}}(?:{GAP}[0-9]{{3}})+"
_GAPPED = re.compile(rf"{_GAPPED_WHOLE}(?:[.,][0-9]*)?")
_CURRENCY = "[$¢£¤¥\u20a0-\u20c0]|R\\$|US\\$|CHF|EUR|USD|GBP|kr\\.?|zł|Kč"
_NUMERAL = re.compile(
    rf"(?:[-+−－(<>~\s]|{_CURRENCY})*\d[\d.,．'’\s]*(?:e[-+]?\d+)?(?:[-%‰)\s]|{_CURRENCY})*", re.IGNORECASE
)
_PLACEHOLDER = re.compile(r"[-–—.]+|#+|#[A-Z/0]+[!?]")
_NOT_PLAIN = re.compile(rf",|\.\d*\.|{GAP}\d\d\d")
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


def gapped_number(decimal: str) -> str:
    """Return the regular expression for a number with this decimal sign that has gaps, such as 1 234,5."""
    return rf"^{_GAPPED_WHOLE}(?:\{decimal}[0-9]*)?$"


def is_number(cell: str) -> bool:
    """Tell whether a cell is surely a number, with either decimal sign and perhaps with gaps.

    >>> is_number("1'234.5"), is_number("12 34"), is_number("612 345 678")
    (True, False, False)
    """
    return bool(NUMBER.fullmatch(cell) or (_GAPPED.fullmatch(cell) and not _may_be_phone(cell)))


def _may_be_phone(gapped: str) -> bool:
    return not any(sign in gapped for sign in "-.,") and sum(map(str.isdigit, gapped)) >= PHONE_DIGITS


def _may_hold_phones(rows: Sequence[Row], position: int) -> bool:
    """Tell whether a column has numbers with gaps, all of which may be phone numbers."""
    gapped = [row.cells[position] for row in rows if _GAPPED.fullmatch(row.cells[position])]
    return bool(gapped) and all(map(_may_be_phone, gapped))


def decimal_signs(
    path: str,
    rows: Sequence[Row],
    positions: Sequence[int],
    numeric: Collection[int],
    separator: str,
    reading: TableReading,
) -> dict[int, str]:
    """Return the decimal sign of each column at these `positions` whose numbers are not plain ones with a point.

    A column that shows no sign by itself takes that of the others. If they differ, or if there is only a comma or a
    semicolon to go by, the user is asked. The `numeric` columns are known to hold numbers.
    """
    is_plain = not any(_NOT_PLAIN.search("\n".join(row.cells)) for row in rows)
    if is_plain and separator != ";" and not reading.decimal:
        return {}  # This is the usual case, and a look at each cell would take as long as reading a small file.
    positions = [position for position in positions if position in numeric or not _may_hold_phones(rows, position)]
    if reading.decimal:
        return dict.fromkeys(positions, reading.decimal)

    marks = missing_marks(reading).words
    shown: dict[int, set[str]] = {}
    with_gaps = set()
    for position in positions:
        cells = [row.cells[position] for row in rows if row.cells[position].lower() not in marks]
        others = list(filterfalse(NUMBER.fullmatch, cells))
        if all(map(_GAPPED.fullmatch, others)) and not _has_dotted_dates(cells):
            shown[position] = set(filter(None, map(_sign_shown_by, cells)))
            if others:
                with_gaps.add(position)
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
        elif has_comma or position in with_gaps:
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
