"""Charts and typeset formulas, as images that lie inside the page."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib import mathtext
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch

from costmodel.comparison import Case
from costmodel.expressions import Expr, latex
from costmodel.records import Estimate
from costmodel.timing import Times
from costmodel.trace import ALGORITHM, Trace

_BLUE, _ORANGE, _GREEN, _GREY, _PALE = "#0072b2", "#e69f00", "#009e73", "#c4c9cf", "#8ec6e6"
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # labels are the user's text
    "svg.hashsalt": "costmodel",
}


def _as_uri(svg: io.BytesIO) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def typeset(expression: Expr) -> str:
    svg = io.BytesIO()
    with matplotlib.rc_context({"mathtext.fontset": "cm", "savefig.transparent": True}):
        mathtext.math_to_image(f"${latex(expression)}$", svg, FontProperties(size=13), format="svg")
    return _as_uri(svg)


@contextmanager
def _chart(height: float, svg: io.BytesIO) -> Iterator[Any]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9.5, height), layout="constrained")
        yield figure.add_subplot()
        figure.savefig(svg, format="svg", metadata={"Date": None})


def _legend(axes: Any, colours: dict[str, str]) -> None:
    patches = [Patch(color=colour, label=name) for name, colour in colours.items()]
    axes.figure.legend(handles=patches, loc="outside upper right", ncols=len(patches))


def phases(estimates: Sequence[Estimate]) -> str:
    """The predicted time of each phase, stacked, with the interval of the total."""
    colours, svg = {"startup": _GREY, "read": _PALE, "algorithm": _BLUE, "write": _GREEN}, io.BytesIO()
    with _chart(1.0 + 0.32 * len(estimates), svg) as axes:
        for row, estimate in enumerate(estimates):
            left = 0.0
            for phase, colour in colours.items():
                axes.barh(row, seconds := getattr(estimate.seconds, phase), 0.65, left, color=colour)
                left += seconds
            axes.plot(estimate.interval, [row, row], color="black", linewidth=1, marker="|")
        axes.set_yticks(range(len(estimates)), [str(e) for e in estimates])
        axes.invert_yaxis()
        axes.set_xlabel("seconds")
        _legend(axes, colours)
    return _as_uri(svg)


def supersteps(case: Case, labels: Sequence[str]) -> str:
    """For each label, a pale bar as predicted beside a full one as measured."""
    colours, svg = {"w": _BLUE, "hg": _ORANGE, "latency": _GREEN}, io.BytesIO()
    with _chart(2.8, svg) as axes:
        for shift, alpha, by_label in ((-0.2, 0.4, case.predicted), (0.2, 1.0, case.measured)):
            places, bottom = [i + shift for i in range(len(labels))], [0.0] * len(labels)
            for term, colour in colours.items():
                heights = [getattr(by_label.get(label, Times()), term) for label in labels]
                axes.bar(places, heights, 0.38, bottom, color=colour, alpha=alpha)
                bottom = [below + height for below, height in zip(bottom, heights, strict=True)]
        axes.set_xticks(range(len(labels)), labels, rotation=40 if len(labels) > 12 else 0)
        axes.set_ylabel("seconds")
        axes.set_title("predicted (pale, left) and measured (right)", loc="left", fontsize=9)
        _legend(axes, {"w": _BLUE, "h·g": _ORANGE, "ℓ": _GREEN})
    return _as_uri(svg)


def timeline(trace: Trace, most_ranks: int = 32) -> str:
    """Each rank's computing, waiting and exchanging, from the start of reading to the end of the algorithm."""
    ranks, svg = trace.ranks[:: -(-len(trace.ranks) // most_ranks)], io.BytesIO()
    shown = [
        (row, rank.labels[index], times)
        for row, rank in enumerate(ranks)
        for index, *times in rank.timeline
        if index < len(rank.labels) and rank.labels[index].phase in ("read", ALGORITHM)
    ]
    origin = min((times[0] for _, totals, times in shown if totals.collective), default=0.0)
    shown = [entry for entry in shown if entry[2][0] >= origin]
    span = max((times[3] for _, _, times in shown), default=0.0) - origin
    with _chart(1.1 + 0.3 * len(ranks), svg) as axes:
        bars: dict[tuple[int, str], list[tuple[float, float]]] = {}
        for row, totals, times in shown:
            colours = _BLUE if totals.phase == ALGORITHM else _PALE, _GREY, _ORANGE
            for colour, start, end in zip(colours, times, times[1:], strict=False):
                bars.setdefault((row, colour), []).append((start - origin, end - start))
            if totals.phase == ALGORITHM and times[1] - times[0] > span / 14:
                middle = (times[0] + times[1]) / 2 - origin
                axes.text(middle, row, totals.label, color="white", ha="center", va="center", fontsize=8)
        for (row, colour), stretches in bars.items():
            axes.broken_barh(stretches, (row - 0.4, 0.8), facecolor=colour, edgecolor="white", linewidth=0.3)
        axes.set_yticks(range(len(ranks)), [f"rank {rank.rank}" for rank in ranks])
        axes.invert_yaxis()
        axes.set_xlabel("seconds")
        _legend(axes, {"reading": _PALE, "computing": _BLUE, "waiting": _GREY, "exchanging": _ORANGE})
    return _as_uri(svg)
