"""Dates, times and durations as ordered numbers, and how those numbers are printed.

All are seconds. A *date* and a *timestamp* count from the start of 1970 in UTC, and a timestamp that has no zone is
taken as UTC. A *time* counts from midnight. A *duration* may be negative. A date is a whole number of days, a duration
of nanoseconds, and the others of microseconds.
"""

import math
from datetime import date, timedelta
from decimal import ROUND_CEILING, Context, Decimal, localcontext

DATE = "date"
TIMESTAMP = "timestamp"
TIME = "time"
DURATION = "duration"
KINDS = DATE, TIMESTAMP, TIME, DURATION
DAY_SECONDS = 86_400

_EPOCH = date(1970, 1, 1)
_MICROSECOND = Decimal("1e-6")
_MOST_SECONDS = 1e15
"""Beyond this a value is printed as a number. With fewer digits, the decimal arithmetic here is exact."""


def time_text(seconds: float, kind: str) -> str:
    """Return a value as ISO 8601 spells it, with all its digits. A duration is given in days and on a clock.

    >>> time_text(1357034400, TIMESTAMP), time_text(1356998400, DATE), time_text(3600.5, TIME)
    ('2013-01-01 10:00:00', '2013-01-01', '01:00:00.5')
    >>> time_text(-90, DURATION), time_text(176400, DURATION), time_text(-90000, DURATION)
    ('-00:01:30', '2 days 01:00:00', '-1 day -01:00:00')
    """
    if not abs(seconds) < _MOST_SECONDS:
        return f"{seconds!r} s"
    with localcontext(Context()):
        exact = Decimal(repr(float(seconds)))
        if kind in (TIME, DURATION):
            return _span_text(exact)
        days = math.floor(exact) // DAY_SECONDS
        try:
            day = (_EPOCH + timedelta(days)).isoformat()
        except OverflowError:  # Python's years run from 1 to 9999.
            return f"{seconds!r} s"
        since_midnight = exact - days * DAY_SECONDS
        return day if kind == DATE and not since_midnight else f"{day} {_clock_text(since_midnight)}"


def threshold_text(seconds: float, kind: str) -> str:
    """Return a bound for the tests < and ≥, raised to the next value that its kind can have, which tests the same.

    >>> threshold_text(1357041600, DATE), threshold_text(1357041600, TIMESTAMP), threshold_text(0.0000015, TIME)
    ('2013-01-02', '2013-01-01 12:00:00', '00:00:00.000002')
    """
    if kind == DATE:
        seconds = math.ceil(seconds / DAY_SECONDS) * DAY_SECONDS
    elif kind != DURATION and abs(seconds) < _MOST_SECONDS:
        seconds = float(Decimal(repr(float(seconds))).quantize(_MICROSECOND, ROUND_CEILING, Context()))
    return time_text(seconds, kind)


def _span_text(seconds: Decimal) -> str:
    sign = "-" if seconds < 0 else ""
    days, rest = divmod(abs(seconds), DAY_SECONDS)
    clock = sign + _clock_text(rest)
    if not days:
        return clock
    unit = "day" if days == 1 else "days"
    return f"{sign}{days} {unit} {clock}"


def _clock_text(seconds: Decimal) -> str:
    whole_seconds = int(seconds)
    minutes, second = divmod(whole_seconds, 60)
    hour, minute = divmod(minutes, 60)
    fraction = f"{seconds - whole_seconds:f}".lstrip("-0").rstrip("0").removesuffix(".")
    return f"{hour:02}:{minute:02}:{second:02}{fraction}"
