"""Convert an Arrow array of cells to seconds by one spelling. Arrow finds the fields, and NumPy does the calendar."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array, Flags
from bspmine.data.arrow_buffers import ArrowArray, from_strings, to_integers
from bspmine.data.arrow_times import NANOSECONDS, seconds_of, to_seconds
from bspmine.data.tables.dates.formats import FIRST_YEAR_OF_1900S, MONTHS
from bspmine.data.tables.dates.spellings import CLOCK, HOURS, ISO, ISO_DURATION, Spelling
from bspmine.data.times import DAY_SECONDS

_EPOCH_YEAR = 1970
_FRACTION_DIGITS = 9
_MOST_ZONE_HOURS = 23
_MONTHS = from_strings(MONTHS)


class ParsedTimes(NamedTuple):
    """The `seconds` of each cell, or NaN if it does not fit, and whether some are spans that no clock shows.

    The cells `were_matched` with a regular expression unless Arrow's own parser has read them all.
    """

    seconds: Array
    has_durations: bool = False
    were_matched: bool = True


def as_flags(booleans: ArrowArray) -> Flags:
    """Return an Arrow array of booleans, which has no nulls, as a NumPy array."""
    return to_integers(booleans.cast(pa.uint8())) != 0


class _Groups:
    """The text of each group of a spelling in each cell. It is empty where the cell or the spelling lacks the group."""

    def __init__(self, cells: ArrowArray, spelling: Spelling) -> None:
        found = pc.extract_regex(pc.ascii_lower(cells), f"^(?:{spelling.pattern})$")
        self.is_match = as_flags(found.is_valid())
        self._texts = {field.name: found.field(number) for number, field in enumerate(found.type)}
        self._n_cells = len(cells)

    def __contains__(self, name: str) -> bool:
        return name in self._texts

    def has(self, name: str) -> Flags:
        if name not in self:
            return np.zeros(self._n_cells, np.bool_)
        return to_integers(pc.binary_length(self._texts[name])) > 0

    def begins(self, name: str, start: str) -> Flags:
        return as_flags(pc.starts_with(self._texts[name], start)) if name in self else self.has(name)

    def sign(self, name: str) -> Array:
        return np.where(self.begins(name, "-"), -1, 1)

    def number(self, name: str, default: int = 0) -> Array:
        """Return a group as int64. It is 0 where a cell lacks it, and the `default` if the spelling does."""
        if name not in self:
            return np.full(self._n_cells, default, np.int64)
        return to_integers(pc.ascii_lpad(self._texts[name], 1, "0").cast(pa.int64()))

    def nanoseconds(self) -> Array:
        if not self.has("f").any():
            return np.zeros(self._n_cells, np.int64)
        return to_integers(pc.ascii_rpad(self._texts["f"], _FRACTION_DIGITS, "0").cast(pa.int64()))

    def month(self) -> Array:
        """Return the month from 1, whether it is a number, a name or a quarter."""
        if "quarter" in self:
            return 3 * self.number("quarter") - 2
        if "b" not in self:
            return self.number("m", default=1)
        short_names = pc.utf8_slice_codeunits(self._texts["b"], 0, 3)
        months = np.zeros(self._n_cells, np.int64)
        months[self.has("b")] = 1 + to_integers(pc.index_in(short_names, _MONTHS).drop_null())
        return months


def parse_times(cells: ArrowArray, spelling: Spelling) -> ParsedTimes:
    """Convert trimmed strings, of which there is at least one and none is null.

    >>> parse_times(from_strings(["1970-01-02", "1970-01-01T01:00+01:00", "1970-02-30"]), ISO).seconds.tolist()
    [86400.0, 0.0, nan]
    """
    if spelling == ISO:
        for zone in None, "UTC":  # Arrow's own parser is ten times as fast, if all cells have an offset or none has.
            with suppress(pa.ArrowInvalid):
                cells[:1].cast(pa.timestamp("us", zone))
                timestamps = cells.cast(pa.timestamp("us", zone))
                return ParsedTimes(seconds_of(pa.chunked_array([timestamps])), were_matched=False)

    fields = _Groups(cells, spelling)
    if spelling.is_moment:
        return _moments(fields)
    return _spans(fields, spelling)


def _moments(fields: _Groups) -> ParsedTimes:
    days, is_date = _days(fields)
    clock, is_clock = _clock_seconds(fields)
    zone_hours = fields.number("zone_hours")
    zone_minutes = fields.number("zone_minutes")
    offset = fields.sign("zone_sign") * (3600 * zone_hours + 60 * zone_minutes)
    is_zone = (zone_hours <= _MOST_ZONE_HOURS) & (zone_minutes < 60)

    seconds = to_seconds(DAY_SECONDS * days + clock - offset, fields.nanoseconds(), is_duration=False)
    is_valid = fields.is_match & is_date & is_clock & (clock <= DAY_SECONDS) & is_zone
    return ParsedTimes(np.where(is_valid, seconds, np.nan))


def _days(fields: _Groups) -> tuple[Array, Flags]:
    """Return the days since 1970 began, and whether the calendar has each date."""
    year = fields.number("Y", default=_EPOCH_YEAR)
    if "y" in fields:
        year = 1900 + FIRST_YEAR_OF_1900S + (fields.number("y") - FIRST_YEAR_OF_1900S) % 100
    month = fields.month()
    counts_from_new_year = "j" in fields
    day = fields.number("j" if counts_from_new_year else "d", default=1)

    first_month = 12 * (year - _EPOCH_YEAR) + (0 if counts_from_new_year else month - 1)
    start = _first_days(first_month)
    end = _first_days(first_month + (12 if counts_from_new_year else 1))
    return start + day - 1, (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)


def _first_days(months: Array) -> Array:
    """Return the day on which each month begins. Both count from the start of 1970."""
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _clock_seconds(fields: _Groups) -> tuple[Array, Flags]:
    """Return the whole seconds that a clock shows, and whether it can show them. It may have a leap second."""
    hour = fields.number("H")
    minute = fields.number("M")
    second = fields.number("S")
    has_half = fields.has("p")
    is_valid = (minute < 60) & (second <= 60) & ~(has_half & (hour > 12))
    hour = np.where(has_half, hour % 12 + 12 * fields.begins("p", "p"), hour)
    return 3600 * hour + 60 * minute + second, is_valid


def _spans(fields: _Groups, spelling: Spelling) -> ParsedTimes:
    clock, is_valid = _clock_seconds(fields)
    has_days = fields.has("days") | fields.has("weeks")
    is_duration = has_days | fields.has("sign") | (clock >= DAY_SECONDS)
    if spelling == ISO_DURATION:
        is_valid = has_days | fields.has("H") | fields.has("M") | fields.has("S")
        is_duration[:] = True
    elif spelling == CLOCK:
        is_bare_number = fields.has("H") & ~fields.has("M") & ~fields.has("p")
        may_be_minutes = ~fields.has("S") & (clock > DAY_SECONDS)
        is_valid &= (has_days | fields.has("H")) & ~is_bare_number & ~may_be_minutes
    elif spelling != HOURS and "H" not in fields:  # A format such as %M:%S has no hour for the minutes to end in.
        is_valid = fields.number("S") <= 60

    # The days and the clock each have their own sign, as in "-1 days +23:59:00".
    overall_sign = fields.sign("all_sign")
    clock_sign = overall_sign * fields.sign("sign")
    days = overall_sign * (7 * fields.number("weeks") + fields.sign("days_sign") * fields.number("days"))
    borrowed, nanoseconds = np.divmod(clock_sign * fields.nanoseconds(), NANOSECONDS)
    seconds = to_seconds(DAY_SECONDS * days + clock_sign * clock + borrowed, nanoseconds, is_duration)
    is_valid &= fields.is_match
    return ParsedTimes(np.where(is_valid, seconds, np.nan), bool((is_duration & is_valid).any()))
