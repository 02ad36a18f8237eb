"""Quantities as people write them: 512M, 2 ms, 100Gbit/s."""

import re
from fractions import Fraction
from typing import NamedTuple

from costmodel.files import FormatError


class Unit(NamedTuple):
    """The powers of the three things that are told apart. Rows, weights and the like are plain counts."""

    bytes: Fraction | int = 0
    flops: Fraction | int = 0
    seconds: Fraction | int = 0

    def times(self, other: "Unit", power: Fraction | int = 1) -> "Unit":
        return Unit(*(mine + power * theirs for mine, theirs in zip(self, other, strict=True)))

    def __str__(self) -> str:
        """
        >>> str(BYTES.times(SECONDS, -1)), str(BYTES.times(BYTES)), str(COUNT)
        ('bytes/seconds', 'bytes^2', 'a plain count')
        """
        above, below = (
            [
                name + f"^{sign * power}" * (sign * power != 1)
                for name, power in self._asdict().items()
                if sign * power > 0
            ]
            for sign in (1, -1)
        )
        return "/".join(["·".join(above) or "1", *below]) if any(self) else "a plain count"


COUNT, BYTES, FLOPS, SECONDS = Unit(), Unit(bytes=1), Unit(flops=1), Unit(seconds=1)
NUMBER = r"(?:\d[\d_]{0,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][-+]?\d{1,2})?"

_TIMES = {"ns": "1e-9", "us": "1e-6", "µs": "1e-6", "ms": "1e-3", "min": 60, "minutes": 60, "d": 86400, "days": 86400}
_TIMES |= dict.fromkeys(("s", "second", "seconds"), 1) | dict.fromkeys(("h", "hour", "hours"), 3600)
UNITS: dict[str, tuple[Fraction, Unit]] = {
    **{name: (Fraction(str(scale)), SECONDS) for name, scale in _TIMES.items()},
    **dict.fromkeys(("byte", "bytes"), (Fraction(1), BYTES)),
    **{
        prefix + suffix: (scale, unit)
        for power, prefix in enumerate(("", "k", "m", "g", "t", "p"))
        for suffixes, scale, unit in (
            (("b", "ib"), Fraction(1024**power), BYTES),
            (("bit",), Fraction(1000**power, 8), BYTES),
            (("flop", "flops"), Fraction(1000**power), FLOPS),
        )
        for suffix in suffixes
    },
}
"""In lower case. A GB is 2³⁰ bytes, as it is to SLURM and to --memory, and a Gbit is 10⁹ bits."""

_EXAMPLES = {
    COUNT: "a number, such as 16 or 1e6",
    BYTES: "a size with its unit, such as 64G",
    SECONDS: "a time with its unit, such as 2us, 90s, 30min or 2h, or H:MM:SS",
    BYTES.times(SECONDS, -1): "a rate, such as 2GB/s or 100Gbit/s",
    FLOPS.times(SECONDS, -1): "a rate, such as 50Gflop/s",
    SECONDS.times(BYTES, -1): "a time a byte, such as 0.4ns/B",
}


def quantity(name: str, given: object, unit: Unit) -> float:
    """A number stands for itself in bytes, flops and seconds, and so does text that has no unit.

    >>> quantity("x", "1:30:00", SECONDS), quantity("x", "30m", SECONDS), quantity("x", "1.5K", BYTES)
    (5400.0, 1800.0, 1536.0)
    >>> quantity("x", "8 Gbit/s", BYTES.times(SECONDS, -1))
    1000000000.0
    """
    if re.search(r"\d ?[KMGTk]b(/s|ps)", str(given)):
        raise FormatError(f"{name}: {given!r} could be bits or bytes; write Gbit/s or GB/s")
    text = str(given).strip().lower()
    if unit == SECONDS and (clock := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}):([0-5]\d):([0-5]\d)", text)):
        return float(
            sum(int(part or 0) * scale for part, scale in zip(clock.groups(), (86400, 3600, 60, 1), strict=True))
        )
    if found := re.fullmatch(rf"({NUMBER}) ?([a-zµ]*)(?:/([a-z]+))?", text):
        number, above, below = found.groups()
        above = "min" if (above, unit) == ("m", SECONDS) else above + "b" * (above in ("k", "m", "g", "t"))
        known, below = {**UNITS, "": (Fraction(1), unit), "1": (Fraction(1), COUNT)}, below or "1"
        if above in known and below in known and known[above][1].times(known[below][1], -1) == unit:
            return float(Fraction(number.replace("_", "")) * known[above][0] / known[below][0])
    raise FormatError(f"{name} takes {_EXAMPLES[unit]}, not {given!r}")
