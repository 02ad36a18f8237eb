"""Read times that are spelled by a pattern of Java's SimpleDateFormat, as ARFF declares them.

A pattern's *fields* are runs of one letter, such as `yyyy`. Arrow takes them out of the cells by a regular expression.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.arrow_buffers import ArrowArray
from bspmine.data.chunks import TEXT_WORKLOAD
from bspmine.data.times import DAY_SECONDS

_TOKEN = re.compile(r"'(?:[^']|'')*'|(?P<letter>[A-Za-z])(?P=letter)*|.")
_NUMBER_FIELDS = {"y": "year", "Y": "year", "M": "month", "L": "month", "d": "day", "D": "day_of_year"}
_NUMBER_FIELDS |= {"H": "hour", "k": "hour", "h": "half_day_hour", "K": "half_day_hour"}
_NUMBER_FIELDS |= {"m": "minute", "s": "second", "S": "fraction"}
_ZONE = r"(?:Z|UTC|GMT)?(?:(?P<zone_sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
_WORD_FIELDS = {"E": r"\pL+", "u": r"\d", "G": "AD", "a": "(?P<half_day>[AP])M", "z": _ZONE, "Z": _ZONE, "X": _ZONE}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH_NAME = f"(?P<month_name>{'|'.join(_MONTHS)})[a-z]*"
_DATE_FIELDS = frozenset(["year", "month", "month_name", "day", "day_of_year"])
_CLOCK_FIELDS = frozenset(["hour", "half_day_hour", "minute", "second", "fraction"])
_FIRST_SHORT_YEAR = 1969
"""A year of two digits is the first from this one on that ends in them, as in POSIX."""
_MICROSECONDS = 10**6


class JavaFormat(NamedTuple):
    """A pattern as a regular `expression`, whose groups have the names of the `fields`."""

    expression: str
    fields: frozenset[str]
    has_short_years: bool


@cache
def java_format(pattern: str) -> JavaFormat | None:
    """Translate a pattern, or return None if it has no field, or one that is not read, such as the week."""
    tokens = list(_TOKEN.finditer(pattern))
    pieces = []
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        is_adjacent = following is not None and following["letter"] in _NUMBER_FIELDS
        piece = _field_expression(token[0], is_adjacent) if token["letter"] else _literal_expression(token[0])
        if piece is None:
            return None
        pieces.append(piece)
    expression = rf"(?i)^\s*{''.join(pieces)}\s*$"
    names = re.findall(r"\(\?P<(\w+)>", expression)
    if not names or len(set(names)) < len(names):
        return None
    return JavaFormat(expression, frozenset(names), any(token[0] in ("y", "yy") for token in tokens))


def _field_expression(field: str, is_adjacent: bool) -> str | None:
    """Return the expression for a field. A number has any length, unless another `is_adjacent` to it."""
    name = _NUMBER_FIELDS.get(field[0])
    if name is None:
        return _WORD_FIELDS.get(field[0])
    if name == "month" and len(field) >= len("MMM"):
        return _MONTH_NAME
    n_digits = len(field) if is_adjacent else "1,9" if name == "fraction" else "1,4"
    return rf"(?P<{name}>\d{{{n_digits}}})"


def _literal_expression(token: str) -> str:
    is_quoted = len(token) > len("''")
    literal = (token[1:-1] if is_quoted else token).replace("''", "'")
    return re.escape(literal).replace(r"\ ", " +")


@kernel("cells", workload=TEXT_WORKLOAD)
def parse_java_times(
    cells: ArrowArray, form: JavaFormat, fault: Callable[[int], Exception]
) -> tuple[ArrowArray, tuple[int]]:
    """Return strings as Arrow's dates, times or timestamps in UTC. Nulls stay, and an empty string is the time 0.

    `fault` gives the error for the first row that does not fit.
    """
    parts = _Parts(pc.extract_regex(cells, form.expression), form)
    days, is_valid_date = _days(parts, form.has_short_years)
    microseconds, is_valid_clock = _since_midnight(parts)
    is_written = pc.greater(pc.binary_length(cells), 0).fill_null(False).to_numpy(zero_copy_only=False)
    is_faulty = is_written & ~(parts.has_matched & is_valid_date & is_valid_clock)
    if is_faulty.any():
        raise fault(int(is_faulty.argmax()))

    is_null = cells.is_null().to_numpy(zero_copy_only=False)
    day_microseconds = DAY_SECONDS * _MICROSECONDS
    if form.fields.isdisjoint(_CLOCK_FIELDS):
        times = pa.array(days.astype(np.int32), pa.date32(), mask=is_null)
    elif form.fields.isdisjoint(_DATE_FIELDS):
        times = pa.array(microseconds % day_microseconds, pa.time64("us"), mask=is_null)
    else:
        times = pa.array(days * day_microseconds + microseconds, pa.timestamp("us"), mask=is_null)
    return times, (len(cells),)


class _Parts:
    """The fields that a format's expression has found in each cell. Those of a cell that it misses have defaults."""

    def __init__(self, groups: ArrowArray, form: JavaFormat) -> None:
        self.has_matched = groups.is_valid().to_numpy(zero_copy_only=False)
        self._texts = {field.name: texts for field, texts in zip(groups.type, groups.flatten(), strict=True)}
        self._absent = pa.nulls(len(groups), pa.string())
        self.fields = form.fields

    def text(self, name: str) -> ArrowArray:
        return self._texts.get(name, self._absent)

    def number(self, name: str, default: int = 0) -> Array:
        texts = self.text(name)
        return pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.int64()).fill_null(default).to_numpy()

    def length(self, name: str) -> Array:
        return pc.binary_length(self.text(name)).fill_null(0).to_numpy().astype(np.int64)

    def index(self, name: str, words: list[str]) -> Array:
        """Return the place of each cell's field among some words in lower case, or 0 if it is none of them."""
        return pc.index_in(pc.ascii_lower(self.text(name)), pa.array(words)).fill_null(0).to_numpy().astype(np.int64)


def _days(parts: _Parts, has_short_years: bool) -> tuple[Array, Array]:
    """Return each cell's day since the start of 1970, and whether the calendar has it."""
    year = parts.number("year", 1970)
    if has_short_years:
        year = np.where(parts.length("year") == 2, _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100, year)
    month = parts.number("month", 1) - 1 + parts.index("month_name", _MONTHS)
    day_field, n_months = ("day_of_year", 12) if "day_of_year" in parts.fields else ("day", 1)
    day = parts.number(day_field, 1) - 1

    first_month = (12 * (year - 1970) + month).astype("datetime64[M]")
    first_day = first_month.astype("datetime64[D]").astype(np.int64)
    end_day = (first_month + n_months).astype("datetime64[D]").astype(np.int64)
    return first_day + day, (month >= 0) & (month < 12) & (day >= 0) & (first_day + day < end_day)


def _since_midnight(parts: _Parts) -> tuple[Array, Array]:
    """Return each cell's microseconds since midnight in UTC, and whether a clock shows that time."""
    hour = parts.number("hour")
    half_day_hour = parts.number("half_day_hour")
    minute = parts.number("minute")
    second = parts.number("second")
    is_valid = (hour <= 24) & (minute < 60) & (second <= 60)
    if "half_day" in parts.fields:
        is_valid &= half_day_hour <= 12
        half_day_hour = half_day_hour % 12 + 12 * parts.index("half_day", ["a", "p"])
    else:  # Writers often declare `hh` for a clock of 24 hours.
        is_valid &= half_day_hour < 24

    zone_minutes = 60 * parts.number("zone_hour") + parts.number("zone_minute")
    zone_minutes *= 1 - 2 * parts.index("zone_sign", ["+", "-"])
    seconds = 60 * (60 * (hour % 24 + half_day_hour) + minute - zone_minutes) + second
    # Java counts milliseconds, so "5" is 0.005. More than three digits can only be meant as a fraction.
    fraction = parts.number("fraction") * _MICROSECONDS // 10 ** np.maximum(parts.length("fraction"), 3)
    return seconds * _MICROSECONDS + fraction, is_valid
