"""Dates, times and durations as ordered numbers, and how those numbers are printed.

All are seconds. A *date* and a *timestamp* count from the start of 1970 in UTC, and a timestamp that has no zone is
taken as UTC. A *time* counts from midnight. A *duration* may be negative.
"""

import math
from datetime import datetime, timedelta

DATE = "date"
TIMESTAMP = "timestamp"
TIME = "time"
DURATION = "duration"
KINDS = DATE, TIMESTAMP, TIME, DURATION
DAY_SECONDS = 86_400

_EPOCH = datetime(1970, 1, 1)


def time_text(seconds: float, kind: str) -> str:
    """Return a value as ISO 8601 spells it, to the microsecond. A duration is given in days and on a clock.

    >>> time_text(1357034400, TIMESTAMP), time_text(1356998400, DATE), time_text(3600.5, TIME)
    ('2013-01-01 10:00:00', '2013-01-01', '01:00:00.5')
    >>> time_text(-90, DURATION), time_text(176400, DURATION)
    ('-00:01:30', '2 days 01:00:00')
    """
    try:
        span = timedelta(seconds=abs(seconds))
        moment = _EPOCH + (timedelta(seconds=seconds) if kind in (DATE, TIMESTAMP) else span % timedelta(days=1))
    except OverflowError:  # Python's years run from 1 to 9999.
        return f"{seconds:.17g} s"
    clock = moment.time().isoformat()
    if moment.microsecond:
        clock = clock.rstrip("0")
    if kind == DATE and seconds % DAY_SECONDS == 0:
        return moment.date().isoformat()
    if kind in (DATE, TIMESTAMP):
        return f"{moment.date().isoformat()} {clock}"

    sign = "-" if seconds < 0 else ""
    if not span.days:
        return f"{sign}{clock}"
    unit = "day" if span.days == 1 else "days"
    return f"{sign}{span.days} {unit} {clock}"


def threshold_text(seconds: float, kind: str) -> str:
    """Return a bound for the tests < and ≥. A bound between two dates becomes the later one, which tests the same.

    >>> threshold_text(1357041600, DATE), threshold_text(1357041600, TIMESTAMP)
    ('2013-01-02', '2013-01-01 12:00:00')
    """
    if kind == DATE:
        seconds = math.ceil(seconds / DAY_SECONDS) * DAY_SECONDS
    return time_text(seconds, kind)
