"""Understand the units of time of the CF conventions, such as "days since 1970-01-01", which NetCDF and xarray use."""

import re
from typing import NamedTuple

from bspmine.data.times import DAY_SECONDS

_UNIT_SECONDS = {
    **dict.fromkeys(("week", "weeks"), 7.0 * DAY_SECONDS),
    **dict.fromkeys(("d", "day", "days"), float(DAY_SECONDS)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond", "nanoseconds"), 1e-9),
}
_SINCE = re.compile(
    r"""(?P<unit>\w+) \s+ since \s+ (?P<year>\d{1,4}) - (?P<month>\d\d?) - (?P<day>\d\d?)
    ( [T\s]+ (?P<hour>\d\d?) (: (?P<minute>\d\d?) (: (?P<second>\d\d?(\.\d*)?) )? )? )?
    \s* ( Z | UTC | GMT | (?P<sign>[-+\s]) (?P<zone_hours>\d\d?) (:? (?P<zone_minutes>\d\d) )? )?""",
    re.VERBOSE | re.IGNORECASE,
)
_MIXED_CALENDARS = "", "standard", "gregorian"
"""In these, dates before the `_REFORM` are Julian."""
_REFORM = 1582, 10, 15
_JULIAN_DAY_OF_1970 = 2_440_588


class TimeUnits(NamedTuple):
    """A stored number counts steps of so many `seconds`, from the `epoch` in microseconds since 1970.

    A duration has no epoch.
    """

    seconds: float
    epoch: int | None = None

    @property
    def counts_days(self) -> bool:
        """Whether whole numbers are dates."""
        return self.epoch is not None and self.seconds >= DAY_SECONDS and self.epoch % (DAY_SECONDS * 10**6) == 0


def time_units(units: str, calendar: str) -> TimeUnits | None:
    """Return what units such as "hours since 1970-01-02" mean, or None if they do not count real time.

    Months and years do not, nor does a model's calendar such as noleap.

    >>> time_units("hours since 1970-01-02 00:00 +01:00", "")
    TimeUnits(seconds=3600.0, epoch=82800000000)
    """
    found = _SINCE.fullmatch(units)
    calendar = calendar.lower()
    if not found or found["unit"].lower() not in _UNIT_SECONDS:
        return None
    if calendar not in (*_MIXED_CALENDARS, "proleptic_gregorian"):
        return None
    date = int(found["year"]), int(found["month"]), int(found["day"])
    days = _julian_day(*date, is_julian=calendar in _MIXED_CALENDARS and date < _REFORM) - _JULIAN_DAY_OF_1970

    zone_minutes = 60 * int(found["zone_hours"] or 0) + int(found["zone_minutes"] or 0)
    minutes = 60 * int(found["hour"] or 0) + int(found["minute"] or 0)
    minutes += zone_minutes if found["sign"] == "-" else -zone_minutes
    epoch = (days * DAY_SECONDS + 60 * minutes) * 10**6 + round(float(found["second"] or 0) * 10**6)
    return TimeUnits(_UNIT_SECONDS[found["unit"].lower()], epoch)


def duration_units(units: str) -> TimeUnits | None:
    """Return what units such as "hours" mean, or None if they are not a unit of time."""
    seconds = _UNIT_SECONDS.get(units.lower())
    return None if seconds is None else TimeUnits(seconds)


def _julian_day(year: int, month: int, day: int, is_julian: bool) -> int:
    """Return the Julian day number of a date in the Julian or the Gregorian calendar."""
    years = year + 4800 - (month <= 2)  # These years begin in March, so that a leap day comes last.
    months = (month + 9) % 12
    days = day + (153 * months + 2) // 5 + 365 * years + years // 4
    if is_julian:
        return days - 32083
    return days - years // 100 + years // 400 - 32045
