"""What all figures share: their style, their axes, and their files."""

import base64
import io
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, NullLocator

from costmodel.words import duration, number

BLUE, ORANGE, GREEN, GREY, PALE, RED = "#0072b2", "#e69f00", "#009e73", "#c4c9cf", "#8ec6e6", "#d55e00"
_LINES = BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", "#555555"
_MARKERS = "osD^vPX"
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
    "lines.markersize": 4,
    "text.parse_math": False,  # labels are the user's text
    "svg.hashsalt": "costmodel",
    "pdf.fonttype": 42,
}
WIDTH = 9.5
_TIMES = [10.0**power for power in range(-6, 2)] + [60, 600, 3600, 36000] + [864000 * 10.0**power for power in range(9)]


@dataclass
class Chart:
    """`draw` fills a figure, the first time that one of its files is asked for. `name` names that file."""

    name: str
    caption: str
    height: float
    draw: Callable[[Figure], None]
    _files: dict[str, bytes] = field(default_factory=dict)

    def file(self, kind: str = "svg") -> bytes:
        if kind not in self._files:
            with matplotlib.rc_context(_STYLE):
                self.draw(figure := Figure(figsize=(WIDTH, self.height)))
                undated = {"Date" if kind == "svg" else "CreationDate": None}
                figure.savefig(content := io.BytesIO(), format=kind, metadata=undated)
            self._files[kind] = content.getvalue()
        return self._files[kind]

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.file()).decode()


def panels(figure: Figure, rows: int, columns: int, left: float = 0.85, bottom: float = 0.5) -> list[Any]:
    """With margins in inches. A layout engine would draw everything twice."""
    height = figure.get_figheight()
    margins = {"left": left / WIDTH, "right": 0.98, "bottom": bottom / height, "top": 1 - 0.62 / height}
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw={**margins, "wspace": 0.24, "hspace": 0.42})
    return list(grid.flat)


def look(index: int) -> dict[str, str]:
    return {"color": _LINES[index % len(_LINES)], "marker": _MARKERS[index % len(_MARKERS)]}


def logarithmic(axes: Any, name: str, words: Callable[[float], str] = number, ticks: Sequence[float] = ()) -> None:
    """Call it once all is drawn."""
    getattr(axes, f"set_{name}scale")("log")
    axis = getattr(axes, f"{name}axis")
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    if words is duration and decades > 1.5:
        ticks = [tick for tick in _TIMES if low <= tick <= high]
    chosen = LogLocator(subs=(1,) if decades > 2.5 else (1, 2, 5) if decades > 0.8 else "all", numticks=8)
    axis.set_major_locator(FixedLocator(ticks[:: -(-len(ticks) // 8)]) if ticks else chosen)
    axis.set_major_formatter(FuncFormatter(lambda value, _: words(value)))
    axis.set_minor_locator(NullLocator())


def legend(figure: Figure, entries: Mapping[str, Any]) -> None:
    """An entry is a line that was drawn, or a colour."""
    handles = [Patch(color=each) if isinstance(each, str) else each for each in entries.values()]
    names = [f"\N{ZERO WIDTH SPACE}{name}" if name.startswith("_") else name for name in entries]
    figure.legend(handles, names, loc="upper right", ncols=min(6, len(handles)))
