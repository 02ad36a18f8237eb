"""What the text of one cell stands for. `number_columns` applies the same rules to whole Arrow columns."""

import re
from collections.abc import Callable
from typing import NamedTuple

from bspmine.data.names import MISSING

BLANKS = "".join(map(chr, range(ord(" ") + 1))) + "\u00a0"
"""What is trimmed from both ends of a cell: control characters, the space and the no-break space."""
QUOTED_AFTER_SPACE = r'^ +".*" *$'
"""A CSV parser leaves the quotes on a field that has a space before them."""

_QUOTED_AFTER_SPACE = re.compile(QUOTED_AFTER_SPACE)
_C_NAN = re.compile(r"[-+]?nan\(\w*\)", re.IGNORECASE | re.ASCII)
"""A NaN such as -nan(ind), which C prints on Windows. Arrow reads it as NaN, though Python does not."""
_SIGN_OF_TIME = (
    r"\d[-/.]\d\d?[-/.]\d|\d:\d\d|^\d{4}[-/ ]?q\d$|^\d{4}[-/]\d\d?$|^\d\d?[-/]\d{4}$|^\d{8}t\d|\d days?\b|\d\W?[ap]\.?m"
    r"|^-?pt?-?[\d.,]+[wdhms]|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d|^\d{4}\W*[adfjmnos][a-z]{2}"
    r"|^\d{4}-w\d\d"
    r"|^\d{4}[m年]\d|^\d\d?\.? \d\d?\.? \d{4}|^\d\d?-[adfjmnos][a-z]{2,8}$|^\d\d?[-. ][a-zäéû. ]{3,17}[- ]\d{4}"
)
"""Something that each built-in spelling of times has, and that few other words have."""

FindPlace = Callable[[], str]
"""Finds the file and the line of a cell. That may take a pass over the file, so only a message calls it."""


class FoundCell(NamedTuple):
    """A cell that a message may have to name."""

    text: str
    place: FindPlace


def trimmed(cell: str) -> str:
    """Return a cell without the blanks around it, and without any quotes that a space has kept from being read.

    >>> trimmed(" red "), trimmed(' "dark red"')
    ('red', 'dark red')
    """
    inner = cell.strip(BLANKS)
    if inner.startswith('"') and _QUOTED_AFTER_SPACE.fullmatch(cell):
        return inner[1:-1].replace('""', '"').strip(BLANKS)
    return inner


def is_surely_word(cell: str, marks: frozenset[str] = MISSING) -> bool:
    """Tell whether a trimmed cell is certain to be neither a number nor one of the `marks` for a missing value.

    Python reads a few numbers that Arrow does not, such as 1_000, so False does not prove a number.
    """
    try:
        float(cell)
    except ValueError:
        return cell.lower() not in marks and not _C_NAN.fullmatch(cell)
    return False


def may_be_time(cell: str) -> bool:
    """Tell quickly whether a trimmed cell may be a date, a time or a duration. False is certain, and True is not.

    >>> may_be_time("31 Jan 2013"), may_be_time("10:30"), may_be_time("2.5"), may_be_time("N14228")
    (True, True, False, False)
    """
    return bool(re.search(_SIGN_OF_TIME, cell.lower()))
