"""Quantities as people read them."""

import re

_TIMES = ("days", 86400, 259200), ("h", 3600, 5400), ("min", 60, 120), ("s", 1, 0.9995), ("ms", 1e-3, 9.995e-4)


def duration(seconds: float) -> str:
    """
    >>> [duration(t) for t in (0, 0.0000123, 0.25, 12.34, 7200)]
    ['0', '12.3 µs', '250 ms', '12.3 s', '2 h']
    """
    for unit, scale, least in _TIMES:
        if abs(seconds) >= least:
            return f"{float(f'{seconds / scale:.3g}'):,g} {unit}"
    return f"{seconds * 1e6:.3g} µs" if seconds else "0"


def size(count: float) -> str:
    """
    >>> size(1000), size(3 * 2**19)
    ('1,000 B', '1.5 MiB')
    """
    for unit, power in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >= 2**power:
            return f"{count / 2**power:,.1f} {unit}"
    return f"{count:,.0f} B"


def number(value: float) -> str:
    """
    >>> number(1234.5), number(0.01234), number(3), number(2.5e9)
    ('1,234', '0.0123', '3', '2.5e9')
    """
    if abs(value) >= 1e9 or 0 < abs(value) < 1e-4:
        return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.3g}")
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
