"""How a model's SQL reads dates, times and durations in SQLite, which holds them as text.

A date, a timestamp or a time becomes ISO 8601 text in UTC with all its digits, which sorts as the times do. So a test
compares it with a date that a reader knows. A duration becomes its seconds. A cell's text is in lower case.
"""

import re
from decimal import Decimal

from bspmine.algorithms.tabular.quoting import sql_number, sql_text
from bspmine.data import times
from bspmine.data.tables.dates.formats import FIRST_YEAR_OF_1900S, MONTHS
from bspmine.data.tables.table import Column

_DIGITS = "'0123456789'"
_BETWEEN_FIELDS = " ./-:,_abcdefghijklmnopqrstuvwxyz"
_ISO_DATE = "%Y-%m-%d"
_ISO_START = "'[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*'"
_ALIASES = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M", "%e": "%d", "%I": "%H", "%%": "-"}
_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2, "f": 6}
"""The directives of a format that stand for digits, and the most digits of each."""
_CLOCK_FIELDS = "HMSf"


def time_threshold(seconds: float, kind: str, typed: bool) -> str:
    """Return a bound for the tests < and >=.

    >>> print(time_threshold(1357041600, "date", False), time_threshold(90, "duration", True))
    '2013-01-02' INTERVAL '90.0 seconds'
    """
    text = times.threshold_text(seconds, kind)
    if kind != times.DURATION:
        return sql_text(text)
    if typed:
        return f"INTERVAL '{Decimal(repr(float(seconds))):f} seconds'"
    return f"{sql_number(seconds)} /* {text} */"


def time_cases(column: Column, text: str) -> list[str]:
    """Return the branches of a CASE that gives the value of a cell, whose trimmed text is the column `text`."""
    cases = [f"WHEN {text} NOT GLOB '*[0-9]*' THEN NULL"]
    if column.time == times.DURATION:
        return [*cases, *_duration_cases(text)]

    if column.time != times.TIME:  # A quarter and a week stand for their first days.
        clock = "" if column.time == times.DATE else " || ' 00:00:00.000000'"
        quarter_start = f"printf('%04d-%02d-01', {text}, 3 * substr({text}, -1) - 2)"
        cases.append(f"WHEN {text} GLOB '*q[1-4]' THEN {quarter_start}{clock}")
        cases.append(f"WHEN {text} GLOB '????-??-??/????-??-??' THEN substr({text}, 1, 10){clock}")

    iso_format = "" if column.time == times.TIME else _ISO_DATE
    own_format = column.date_format or iso_format
    for alias, meaning in _ALIASES.items():
        own_format = own_format.replace(alias, meaning)
    # A program that loaded the table may have rewritten its dates. Only a format such as %Y-%d-%m looks like those.
    if iso_format and not own_format.startswith("%Y-"):
        cases.append(f"WHEN {text} GLOB {_ISO_START} THEN {_moment(text, iso_format, column.time)}")
    return [*cases, f"ELSE {_moment(text, own_format, column.time)}"]


def _moment(text: str, date_format: str, kind: str | None) -> str:
    """Return a subquery for the ISO text of a cell that is written in this format."""
    letters = [letter for letter in re.findall("%(.)", date_format) if letter in _WIDTHS]
    has_clock_first = "H" in letters and letters[-1] not in _CLOCK_FIELDS
    may_have_zone = "%z" in date_format or not has_clock_first
    cell = _split_at_zone(text, "t" if "T%H%M" in date_format else ":", may_have_zone)
    fields = _fields("without_zone", date_format)

    hour = f"CAST({fields['H']} AS INTEGER)"
    afternoon = "12 * (cell GLOB '*pm*')"
    seconds = [
        f"3600 * CASE WHEN cell GLOB '*[0-9 ][ap]m*' THEN {hour} % 12 + {afternoon} ELSE {hour} END",
        f"60 * CAST({fields['M']} AS INTEGER)",
        f"CAST({fields['S']} AS INTEGER)",
        "-3600 * CAST(substr(zone, 1, 3) AS INTEGER)",
        "-60 * CAST(substr(zone, 1, 1) || ltrim(substr(zone, 4), ':') AS INTEGER)",
    ]
    day = fields.get("d") or fields.get("j")
    if day:
        seconds.append(f"{times.DAY_SECONDS} * max(CAST({day} AS INTEGER) - 1, 0)")

    function = {times.DATE: "date", times.TIME: "time"}.get(kind or "", "datetime")
    month_start = f"printf('%04d-%02d-01', {_year(fields)}, {_month(fields, date_format)})"
    total_seconds = "\n        + ".join(seconds)
    value = f"{function}({month_start},\n      ({total_seconds}) || ' seconds')"
    if kind != times.DATE:
        value += f"\n      || '.' || {_fraction(fields['f'], _WIDTHS['f'])}"
    return f"(SELECT {value}\n      FROM ({cell}))"


def _split_at_zone(text: str, sign_of_clock: str, may_have_zone: bool) -> str:
    """Return a query for the `cell`, its `zone` as an offset with a sign or as nothing, and the cell `without_zone`."""
    from_zone = "''"
    if may_have_zone:
        clock_start = f"instr({text}, '{sign_of_clock}')"
        after_clock = f"ltrim(substr({text}, {clock_start}), ':.,0123456789 acgmptu')"
        from_zone = f"CASE WHEN {clock_start} AND {after_clock} GLOB '[+-]*' THEN {after_clock} ELSE '' END"
    after_zone = "ltrim(substr(from_zone, 2), ':0123456789')"
    return (
        f"SELECT cell, substr(from_zone, 1, length(from_zone) - length({after_zone})) AS zone,\n"
        f"        substr(cell, 1, length(cell) - length(from_zone)) || {after_zone} AS without_zone\n"
        f"        FROM (SELECT {text} AS cell, {from_zone} AS from_zone)"
    )


def _fields(text: str, date_format: str) -> dict[str, str]:
    """Return, for each directive, text that begins with its digits. Those of a clock may follow any format."""
    absent = "".join(f" %{letter}" for letter in _CLOCK_FIELDS if f"%{letter}" not in date_format)
    other_signs = set(re.sub("%.", "", date_format).lower()).difference(_BETWEEN_FIELDS, "0123456789")
    between_fields = sql_text(_BETWEEN_FIELDS + "".join(sorted(other_signs)))
    fields = {}
    rest = text
    for letter, following in re.findall("%(.)(?=(%.)?)", date_format + absent):
        if letter not in _WIDTHS:
            continue
        rest = f"ltrim({rest}, {between_fields})"
        width = _WIDTHS[letter]
        runs_into_next = following[1:] in _WIDTHS
        fields[letter] = f"substr({rest}, 1, {width})" if runs_into_next else rest
        rest = f"substr({rest}, {width + 1})" if runs_into_next else f"ltrim({rest}, {_DIGITS})"
    return fields


def _year(fields: dict[str, str]) -> str:
    if "y" in fields:
        years_from_first = f"(CAST({fields['y']} AS INTEGER) + {100 - FIRST_YEAR_OF_1900S}) % 100"
        return f"{1900 + FIRST_YEAR_OF_1900S} + {years_from_first}"
    return fields.get("Y", "1970")


def _month(fields: dict[str, str], date_format: str) -> str:
    if "%b" not in date_format.lower():
        return fields.get("m", "1")
    branches = " ".join(f"WHEN instr(cell, '{name}') THEN {number}" for number, name in enumerate(MONTHS, start=1))
    return f"CASE {branches} END"


def _fraction(text: str, n_digits: int) -> str:
    """Return so many digits of the decimal fraction with which the text begins."""
    with_leading_one = f"CAST('1' || substr({text}, 1, {n_digits}) AS INTEGER)"  # The 1 keeps leading zeros.
    return f"substr({with_leading_one} || '{'0' * n_digits}', 2, {n_digits})"


def _duration_cases(text: str) -> list[str]:
    """Return the branches for ISO's P2DT1H, for days and a clock as in "-1 days +23:59:00", and for plain seconds."""
    sign = f"(1 - 2 * ({text} GLOB '-*'))"
    units = {"w": 7 * times.DAY_SECONDS, "d": times.DAY_SECONDS, "h": 3600, "m": 60, "s": 1}
    iso_seconds = " + ".join(f"{seconds} * {_number_before(text, letter)}" for letter, seconds in units.items())

    clock = f"CASE WHEN instr({text}, ':') THEN substr({text}, instr({text}, ':') + 1) ELSE '' END"
    whole_seconds = (
        f"3600 * {_number_before(text, ':')} + 60 * CAST(clock AS INTEGER) + CAST(substr(clock, 4) AS INTEGER)"
    )
    clock_seconds = f"(1e9 * ({whole_seconds}) + {_fraction('substr(clock, 7)', 9)})"
    is_clock_negative = f"({text} GLOB '* -*' OR {text} GLOB '-*' AND NOT instr({text}, 'd'))"
    days = f"{sign} * {_number_before(text, 'd')}"
    nanoseconds = f"{times.DAY_SECONDS}e9 * {days} + (1 - 2 * {is_clock_negative}) * {clock_seconds}"
    return [
        f"WHEN ltrim({text}, '+-') GLOB 'p*' THEN {sign} * ({iso_seconds})",
        f"WHEN {text} GLOB '*[d:]*' THEN (SELECT ({nanoseconds}) / 1e9 FROM (SELECT {clock} AS clock))",
        f"ELSE CAST({text} AS REAL)",
    ]


def _number_before(text: str, sign: str) -> str:
    """Return the number that stands before the first such sign, or 0 if the text has none."""
    before = f"rtrim(substr({text}, 1, instr({text}, '{sign}') - 1))"
    return f"CAST(substr({before}, length(rtrim({before}, '0123456789.')) + 1) AS REAL)"
