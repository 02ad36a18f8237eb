"""Draw curves and points between two axes, as SVG. Lengths are in pixels.

Every run draws some. Importing matplotlib would take longer than a small job does, so the few elements are written
here.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bspmine.algorithms.display.colours import BLUE, FAINT_TEXT, GREY, colour_of, tint
from bspmine.algorithms.display.labels import escaped
from bspmine.backend.arrays import Array

# The picture's size, and the edges of the plot within it.
_WIDTH = 520
_HEIGHT = 330
_LEFT = 76
_RIGHT = 496
_TOP = 34
_BOTTOM = 286

_LETTER_WIDTH = 7
_LEGEND_LETTERS = 28
_MOST_SERIES = 8
_MOST_POINTS = 1000
_MOST_DOTS = 30
"""A curve of up to so many points has a dot at each."""
_LOG_SPAN = 100
_SCATTER_LOG_SPAN = 8
"""An axis of curves, or one of dots, is logarithmic only if its values span this factor."""
_MOST_TICKS = 9

Points = tuple[ArrayLike, ArrayLike]
"""The x and the y of a curve's points."""


@dataclass(frozen=True)
class _Axis:
    """The first of the `ticks` is at the pixel `start`, and the last at `end`. Logarithmic ticks are exponents."""

    ticks: list[float]
    start: int
    end: int
    is_log: bool

    @classmethod
    def spanning(cls, values: Array, start: int, end: int, log_span: float = math.inf) -> "_Axis":
        finite = values[np.isfinite(values)]
        if len(finite) > 0 and 0 < finite.min() < finite.max() / log_span:
            return cls(_log_ticks(np.log10(finite)), start, end, True)
        are_whole = bool((finite == finite.round()).all()) and len(finite) > 0 and finite.max() > 1
        return cls(_ticks(finite, least_step=int(are_whole)), start, end, False)

    def pixels(self, values: Array) -> Array:
        return self._placed(np.log10(values) if self.is_log else values)

    def labelled_ticks(self) -> Iterator[tuple[str, float]]:
        """Yield each tick's label with its pixel."""
        for tick, pixel in zip(self.ticks, self._placed(np.array(self.ticks)), strict=True):
            yield _power_of_ten(tick) if self.is_log else f"{tick:,.8g}", pixel

    def _placed(self, values: Array) -> Array:
        low = self.ticks[0]
        high = self.ticks[-1]
        return self.start + (self.end - self.start) * ((values.clip(low, high) - low) / (high - low))


def curves_svg(
    series: Mapping[str, Points],
    x_label: str,
    y_label: str = "",
    may_be_log: bool = False,
    marked: tuple[float, str] | None = None,
    has_diagonal: bool = False,
) -> str:
    """Return a plot of the series as lines. `parts.Curves` describes the parameters."""
    curves = {name: _thinned(*points) for name, points in list(series.items())[:_MOST_SERIES]}
    x_axis = _Axis.spanning(np.concatenate([[], *(xs for xs, _ in curves.values())]), _LEFT, _RIGHT)
    log_span = _LOG_SPAN if may_be_log else math.inf
    y_axis = _Axis.spanning(np.concatenate([[], *(ys for _, ys in curves.values())]), _BOTTOM, _TOP, log_span)

    elements = list(_axes(x_axis, y_axis, x_label, y_label))
    dashed = f'stroke="{GREY}" stroke-dasharray="4 4"'
    if has_diagonal:
        elements.append(f'<path d="M{_LEFT} {_BOTTOM}L{_RIGHT} {_TOP}" {dashed}/>')
    if marked:
        x = float(x_axis.pixels(np.array(marked[0], np.float64)))
        anchor, shift = ("end", -5) if x > (_LEFT + _RIGHT) / 2 else ("start", 5)
        elements.append(f'<path d="M{x:.1f} {_TOP}V{_BOTTOM}" {dashed}/>')
        elements.append(_text(x + shift, _TOP + 14, marked[1], anchor, FAINT_TEXT))

    legend_x = _LEFT
    for number, (name, (xs, ys)) in enumerate(curves.items()):
        is_known = np.isfinite(xs) & np.isfinite(ys)
        elements += _line(x_axis.pixels(xs[is_known]), y_axis.pixels(ys[is_known]), colour_of(number))
        entry = f"— {name}"[:_LEGEND_LETTERS]
        elements.append(_text(legend_x, 18, entry, "start", colour_of(number)))
        legend_x += _LETTER_WIDTH * (len(entry) + 2)
    return _picture(elements)


def scatter_svg(points: Points, shades: ArrayLike, tooltips: Sequence[str], labels: tuple[str, str, str]) -> str:
    """Return a plot of dots. `parts.Scatter` describes the parameters, and `labels` are those of x, y and the shade."""
    xs, ys, strengths = (np.asarray(values, np.float64)[:_MOST_POINTS] for values in (*points, shades))
    x_label, y_label, shade_label = labels
    x_axis = _Axis.spanning(xs, _LEFT, _RIGHT, _SCATTER_LOG_SPAN)
    y_axis = _Axis.spanning(ys, _BOTTOM, _TOP, _SCATTER_LOG_SPAN)

    elements = list(_axes(x_axis, y_axis, x_label, y_label))
    elements.append(_text(_LEFT, 18, shade_label, "start", FAINT_TEXT))
    dots = zip(x_axis.pixels(xs).tolist(), y_axis.pixels(ys).tolist(), strengths.tolist(), tooltips, strict=False)
    elements.append(f'<g stroke="{BLUE}" stroke-width=".5" fill-opacity=".85">')
    for x, y, strength, tooltip in reversed(list(dots)):  # The first lie on top.
        shape = f'cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{tint(BLUE, strength)}"'
        elements.append(f"<circle {shape}><title>{escaped(tooltip)}</title></circle>")
    return _picture([*elements, "</g>"])


def _thinned(xs: ArrayLike, ys: ArrayLike) -> tuple[Array, Array]:
    """Return at most `_MOST_POINTS` evenly spaced points of a curve, with its first and its last."""
    all_xs = np.asarray(xs, np.float64)
    shown = np.linspace(0, len(all_xs) - 1, min(len(all_xs), _MOST_POINTS)).round().astype(np.intp)
    return all_xs[shown], np.asarray(ys, np.float64)[shown]


def _picture(elements: list[str]) -> str:
    size = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>', *elements, "</svg>\n"])


def _text(x: float, y: float, text: str, anchor: str, colour: str = "#222") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{escaped(text)}</text>'


def _axes(x_axis: _Axis, y_axis: _Axis, x_label: str, y_label: str) -> Iterator[str]:
    """Yield the grid lines, the ticks' labels, and the axes' titles."""
    for tick, y in y_axis.labelled_ticks():
        yield f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#e2e5e9"/>'
        yield _text(_LEFT - 8, y + 4, tick, "end", FAINT_TEXT)
    for tick, x in x_axis.labelled_ticks():
        yield _text(x, _BOTTOM + 18, tick, "middle", FAINT_TEXT)
    yield _text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, x_label, "middle")
    if y_label:
        yield f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 20, y_label, "middle")}</g>'


def _line(xs: Array, ys: Array, colour: str) -> Iterator[str]:
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
    yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2" stroke-linejoin="round"/>'
    if len(xs) <= _MOST_DOTS:
        for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>'


def _power_of_ten(exponent: float) -> str:
    if -4 <= exponent < 6:
        return f"{10.0**exponent:,g}"
    whole = math.floor(exponent)
    return f"{10 ** (exponent - whole):.0f}e{whole}"


def _log_ticks(exponents: Array) -> list[float]:
    """Return the exponents of round numbers that span those given: 1, 2 and 5 times a power of ten, if they are few.

    >>> [_power_of_ten(tick) for tick in _log_ticks(np.log10([0.7, 12]))]
    ['0.5', '1', '2', '5', '10', '20']
    """
    decades = np.arange(math.floor(exponents.min()), math.ceil(exponents.max()) + 1)
    candidates = (decades[:, None] + np.log10([1, 2, 5])).ravel()
    first = candidates.searchsorted(exponents.min(), "right") - 1
    last = candidates.searchsorted(exponents.max())
    return candidates[first : last + 1].tolist() if last - first < _MOST_TICKS else _ticks(exponents, least_step=1)


def _ticks(values: Array, least_step: int) -> list[float]:
    """Return two or more round numbers that span the values, with about six steps between them.

    >>> _ticks(np.array([0.5, 93.0]), 0)
    [0.0, 20.0, 40.0, 60.0, 80.0, 100.0]
    """
    low = max(-1e300, min(float(values.min()), 1e300)) if len(values) else 0.0
    high = max(-1e300, min(float(values.max()), 1e300)) if len(values) else 1.0
    wanted_step = (high - low) / 6 or abs(high) / 10 or 1
    printable_step = max(abs(high) * 1e-7, 1e-300)
    rough_step = max(wanted_step, printable_step, least_step)

    unit = 10.0 ** math.floor(math.log10(rough_step))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough_step)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [step * multiple for multiple in range(first, last + 1)]
