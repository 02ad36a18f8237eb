"""The *spellings* in which text may hold times. All cells of a column must fit one of them.

A spelling fixes the order of a date's fields and the signs between them. The clock after the date may vary from cell
to cell, as spreadsheets leave it out at midnight. A *moment* is a date or a timestamp, and a *span* is a time of day or
a duration.
"""

import re
import string
from dataclasses import dataclass
from functools import lru_cache

from bspmine.data.tables.dates.formats import BLANK, MONTH_NAME, WORD_FIELDS, digits_of, fields_of, pattern_of

DAY_FIRST = "day first"
MONTH_FIRST = "month first"

_TO_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True)
class Spelling:
    """One way to write times, as a regular expression for a whole cell in lower case.

    Attributes
    ----------
    is_moment
        Whether it has a date.
    date_format
        The format that it was made from, if any. For a built-in spelling, that is the format of the date alone.
    order
        `DAY_FIRST` or `MONTH_FIRST`, if it begins with the numbers of both.
    is_standard
        Whether it is ISO 8601 or as clear, so that a model need not remember it.
    is_telling
        Whether a cell that fits can hardly be anything else. A code or a score may well look like 10.11.12 or 16:10.
    """

    pattern: str
    is_moment: bool = True
    date_format: str = ""
    order: str | None = None
    is_standard: bool = False
    is_telling: bool = True

    def match(self, cell: str) -> re.Match[str] | None:
        """Match a trimmed cell by its shape. The date may still be impossible."""
        return re.fullmatch(self.pattern, cell.translate(_TO_LOWER_CASE), re.ASCII)

    @property
    def year_first_format(self) -> str | None:
        """The format with the year and the day swapped, if both have two digits as in 13-01-31, and else None."""
        if self.order != DAY_FIRST or not self.date_format.endswith("%y"):
            return None
        return f"%y{self.date_format[2:-2]}%d"


_FRACTION = r"(?:[.,](?P<f>\d{1,9}))?"
_MINUTES_AND_SECONDS = rf":(?P<M>\d\d)(?::(?P<S>\d\d){_FRACTION})?"
_HALF_OF_DAY = f"(?:{BLANK}?{WORD_FIELDS['p']})?"
_ZONE = f"(?: ?{WORD_FIELDS['z']}(?: utc)?)?"
_CLOCK = rf"(?P<H>\d\d?)(?:{_MINUTES_AND_SECONDS})?{_HALF_OF_DAY}{_ZONE}"
_ANY_CLOCK = f"(?:(?:t|,? +(?:at )?){_CLOCK})?"
_ANY_CLOCK_AFTER_NAME = f"(?:(?:[t:]|,? +(?:at )?){_CLOCK})?"
"""Web servers and SAS put a colon after a date that has the name of its month."""

_WEEKDAY = rf"(?:{WORD_FIELDS['a']}\.?,? )?"
_DAY = r"(?P<d>\d\d?)(?P<o>st|nd|rd|th)?"
_MONTH = rf"{WORD_FIELDS['b']}\.?"
_GAP = "[-/.,]? *"
_YEARS = r"(?P<Y>\d{4})", r"(?P<y>\d\d)"
_LIKELY_YEAR = r"(?P<Y>(?:1[89]|2[01])\d\d)"
"""With no day beside it, four digits and a month may as well be a code."""

ISO = Spelling(pattern_of("%Y-%m-%d") + _ANY_CLOCK, is_standard=True)
_YEAR_FIRST = [
    ISO,
    Spelling(pattern_of("%Y/%m/%d") + _ANY_CLOCK),
    Spelling(rf"(?P<Y>\d{{4}})\.(?P<m>\d\d)\.(?P<d>\d\d){_ANY_CLOCK}"),
    Spelling(rf"{pattern_of('%Y%m%dT%H%M')}(?:(?P<S>\d\d){_FRACTION})?{_ZONE}"),
    Spelling(rf"{pattern_of('%Y%m%d')}[t ](?P<H>\d\d?){_MINUTES_AND_SECONDS}{_ZONE}"),
    Spelling(pattern_of("%Y:%m:%d %H:%M:%S")),
    Spelling(pattern_of("%Y年%m月%d日") + _ANY_CLOCK),
]
_WITH_BLANKS = Spelling(pattern_of("%d. %m. %Y") + _ANY_CLOCK)
"""The countries that put a blank after each dot all write the day first."""
_WITH_NAMES = [
    *(Spelling(f"{_WEEKDAY}{_DAY}{_GAP}{_MONTH}{_GAP}{year}{_ANY_CLOCK_AFTER_NAME}") for year in _YEARS),
    *(Spelling(f"{_WEEKDAY}{_MONTH}{_GAP}{_DAY}(?:[-/.,] *| +){year}{_ANY_CLOCK_AFTER_NAME}") for year in _YEARS),
    Spelling(rf"(?P<Y>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}{_ANY_CLOCK_AFTER_NAME}"),
    Spelling(rf"{_WEEKDAY}{_MONTH} +{_DAY} {_CLOCK} (?P<Y>\d{{4}})"),
]
_PERIODS = [
    Spelling(rf"{_LIKELY_YEAR}-(?P<m>\d\d)", is_standard=True, is_telling=False),
    Spelling(rf"{_LIKELY_YEAR}/(?P<m>\d\d?)", is_telling=False),
    Spelling(rf"(?P<m>\d\d?)[-/]{_LIKELY_YEAR}", is_telling=False),
    Spelling(f"{_MONTH}{_GAP}{_LIKELY_YEAR}"),
    Spelling(f"{_LIKELY_YEAR}{_GAP}{_MONTH}"),
    Spelling(f"{_LIKELY_YEAR}[- ]?q(?P<quarter>[1-4])", is_standard=True),
    Spelling(rf"{_LIKELY_YEAR}m(?P<m>\d\d)", is_telling=False),
    Spelling(pattern_of("%Y-%m-%d") + r"/\d{4}-\d\d-\d\d", is_standard=True),
]
"""Months, quarters and weeks, which stand for their first day."""

_DAYS = r"(?P<days_sign>[+-])?(?P<days>\d{1,9}) days?,? ?"
_LONG_CLOCK = rf"(?P<sign>[+-])?(?P<H>\d{{1,9}})(?:{_MINUTES_AND_SECONDS})?"
_ISO_DAYS = r"(?:(?P<weeks>\d{1,8})w)?(?:(?P<days_sign>-)?(?P<days>\d{1,9})d)?"
_ISO_CLOCK = rf"(?:t(?:(?P<H>\d{{1,9}})h)?(?:(?P<M>\d{{1,9}})m)?(?:(?P<S>\d{{1,12}}){_FRACTION}s)?)?"
CLOCK = Spelling(f"(?:{_DAYS})?(?:{_LONG_CLOCK})?{_HALF_OF_DAY}", is_moment=False, is_standard=True, is_telling=False)
"""A time of day, or a duration as Python and pandas print it."""
HOURS = Spelling(r"(?P<sign>[+-])?(?P<H>\d{1,9}):(?P<M>\d\d)", is_moment=False, is_standard=True, is_telling=False)
"""Hours and minutes past a day. They do not mix with `CLOCK`, since 45:30 beside 1:02:03 is minutes and seconds."""
ISO_DURATION = Spelling(f"(?P<all_sign>-)?p{_ISO_DAYS}{_ISO_CLOCK}", False, is_standard=True, is_telling=False)


def _year_last() -> list[Spelling]:
    """Return the spellings such as 31/1/2013, in pairs that differ only in the order of the day and the month."""
    spellings = []
    for sign in "/.-":
        for year in "Yy":
            for order, first, second in (DAY_FIRST, "d", "m"), (MONTH_FIRST, "m", "d"):
                date_format = f"%{first}{sign}%{second}{sign}%{year}"
                pattern = pattern_of(date_format)
                if year == "y" and sign != "/":  # 1.2.13 is a version.
                    pattern = pattern.replace("{1,2}", "{2}")
                spellings.append(Spelling(pattern + _ANY_CLOCK, True, date_format, order, is_telling=year == "Y"))
    return spellings


_BUILT_IN = *_YEAR_FIRST, *_year_last(), _WITH_BLANKS, *_WITH_NAMES, *_PERIODS, CLOCK, HOURS, ISO_DURATION

_SMALL = r"[0-3]?\d"
_YEAR = r"(?:[12]\d\d\d|0000)"
_FOREIGN_MONTH = (
    "j[aä]n|ene|gen|f[eé][bv]|m[aä]r|mrt|a[bpv]r|ma[giy]|mei|ju[iln]|giu|lug|aug|ao[uû]|ago|se[pt]|o[cktu]t|nov"
    "|d[eéi][cz]"
)
"""How the months' names begin in the languages of western Europe."""
_DATE_SHAPES = (
    rf"{_YEAR}[-/]{_SMALL}[-/]{_SMALL}",
    rf"{_YEAR}\.[0-3]\d\.[0-3]\d",
    rf"{_SMALL}[-/.]{_SMALL}[-/.]{_YEAR}",
    rf"{_SMALL}{_GAP}(?:{MONTH_NAME}){_GAP}{_YEAR}",
    rf"(?:{MONTH_NAME}){_GAP}{_SMALL},? {_YEAR}",
    rf"{_SMALL}[-. ] ?(?:de )?(?:{_FOREIGN_MONTH})[a-zéû]{{0,6}}\.?[- ](?:de )?{_YEAR}",
    r"\d\d[-/](?:0[1-9]|1[0-2])[-/][0-3]\d",
    rf"[0-3]\d [0-3]\d {_YEAR}",
    rf"{_YEAR}-w[0-5]\d(?:-[1-7])?",
    rf"{_SMALL}-(?:{MONTH_NAME})(?:-\d\d)?",
    rf"(?:{MONTH_NAME})[-/ ]'?\d\d",
)
_CLOCK_SHAPE = r"[-t _]\d\d?[-:.]\d\d[\d:.,+z-]*(?: [a-z]{2,5}){0,2}"
DATE_SHAPE = f"(?:{'|'.join(_DATE_SHAPES)})(?:{_CLOCK_SHAPE})?"
"""A cell that was surely meant as a date, even if it is not read.

It may be impossible, be a week by its number, have a zone such as EST or a month in another language, or be as
unclear as Jan-13.
"""


@dataclass(frozen=True)
class Spellings:
    """The spellings that one column is tried in, which are known by their places in `all`.

    The first `n_preferred` follow a format that was given or stored, and win if they fit. The `barred` ones have the
    opposite order to a given format, so a column that fits only them is an error. If the format is all digits, such
    as %Y%m%d, it has `n_digits`.
    """

    all: tuple[Spelling, ...]
    n_preferred: int
    barred: frozenset[int]
    n_digits: int

    def has_shape(self, cell: str) -> bool:
        """Tell whether a trimmed cell looks like a time, whether or not it is a possible one."""
        return any(spelling.match(cell) for spelling in self.all) or bool(re.fullmatch(DATE_SHAPE, cell.lower()))

    def is_from_format(self, number: int) -> bool:
        return number < self.n_preferred and self.all[number] not in _BUILT_IN


@lru_cache(maxsize=64)
def spellings_for(given: str | None, stored: str | None) -> Spellings:
    """Return the spellings for a column, given the format that the user names and that which a model has stored."""
    formats = [date_format for date_format in (given, stored) if date_format]
    own = [_spelling_of(date_format) for date_format in formats]
    given_order = own[0].order if given else None
    if given_order:
        own = [spelling for spelling in own if spelling.order in (None, given_order)]
        in_order = [spelling for spelling in _BUILT_IN if spelling.order == given_order]
    else:
        in_order = [spelling for spelling in _BUILT_IN if stored and _begins_like(stored, spelling)]

    preferred = own + in_order
    spellings = (*preferred, *(spelling for spelling in _BUILT_IN if spelling not in in_order))
    barred = [number for number, spelling in enumerate(spellings) if spelling.order not in (None, given_order)]
    n_digits = max(map(digits_of, formats), default=0)
    return Spellings(spellings, len(preferred), frozenset(barred if given_order else ()), n_digits)


def _spelling_of(date_format: str) -> Spelling:
    fields = fields_of(date_format)
    date_fields = "".join(letter for letter in fields if letter in "Yymdjb")
    order = {"dm": DAY_FIRST, "md": MONTH_FIRST}.get(date_fields[:2])
    is_telling = len(date_fields) > 2 and not digits_of(date_format)
    return Spelling(pattern_of(date_format), bool(date_fields), date_format, order, is_telling=is_telling)


def _begins_like(date_format: str, spelling: Spelling) -> bool:
    """Tell whether a format begins with the day and the month as a built-in spelling does, with the same signs."""
    if not spelling.order:
        return False
    return pattern_of(date_format).startswith(pattern_of(spelling.date_format[:-2]))
