"""The parts of a display. Each holds plain data, and writes it as lines for the terminal and as HTML.

Any text in a part may be a user's, and is escaped here. Only a `Picture` is taken as it is.
"""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from numpy.typing import ArrayLike

from bspmine.algorithms.display import plots
from bspmine.algorithms.display.colours import BLUE, ORANGE, tint
from bspmine.algorithms.display.labels import escaped, label, terminal_width

TERMINAL_ROWS = 10
PAGE_ROWS = 30
_MOST_LINES = 200
_LINE_LETTERS = 2000
_CELL_LETTERS = 60
_NAME_LETTERS = 40
_BAR_LETTERS = 20
_HEADER_LETTERS = 110
"""A heatmap whose columns' names have more letters in all writes them upright."""
_MOST_TINT = 0.6
"""Black text can still be read on a cell of this strength."""


@dataclass(frozen=True)
class Part:
    """One titled piece of a display.

    Attributes
    ----------
    title
        A few words in lower case.
    note
        A sentence that the page has under the part.
    in_terminal, on_page
        Where it shows. A part that is a picture has no lines for the terminal anyway.
    is_wide
        Whether it takes the whole width of the page, and not a half.
    """

    title: str
    _: KW_ONLY
    note: str = ""
    in_terminal: bool = True
    on_page: bool = True
    is_wide: bool = False

    def lines(self) -> list[str]:
        """Return the lines that the terminal shows."""
        return []

    def html(self) -> str:
        """Return what the page has under the title."""
        raise NotImplementedError


@dataclass(frozen=True)
class Verbatim(Part):
    """Lines that are laid out already. The terminal shows them without the title."""

    text: Sequence[str]

    def lines(self) -> list[str]:
        shown = [label(line, _LINE_LETTERS) for line in self.text[:_MOST_LINES]]
        return shown + _more_lines(len(self.text) - len(shown))

    def html(self) -> str:
        return "<pre>" + "\n".join(escaped(line, _LINE_LETTERS) for line in self.lines()) + "</pre>"


@dataclass(frozen=True)
class Listing(Part):
    """A table of text.

    Attributes
    ----------
    header, rows
        The columns' names, and each row's cells.
    text_columns
        The numbers of the columns that are aligned left. The others hold figures.
    marked
        The number of a row that stands out on the page.
    terminal_rows
        The terminal shows so many of the first rows.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    marked: int | None = None
    terminal_rows: int = TERMINAL_ROWS

    def lines(self) -> list[str]:
        table = [self.header, *self.rows[: self.terminal_rows]]
        return [f"{label(self.title)}:", *_aligned(table, self.text_columns)]

    def html(self) -> str:
        rows = [self._row_html("th", self.header, False)]
        rows += [self._row_html("td", row, number == self.marked) for number, row in enumerate(self.rows)]
        return "<table>" + "\n".join(rows) + "</table>"

    def _row_html(self, tag: str, cells: Sequence[str], is_marked: bool) -> str:
        written = []
        for number, cell in enumerate(cells):
            opening = f'{tag} class="text"' if number in self.text_columns else tag
            written.append(f"<{opening}>{escaped(cell)}</{tag}>")
        return ('<tr class="marked">' if is_marked else "<tr>") + "".join(written) + "</tr>"


@dataclass(frozen=True)
class Bars(Part):
    """Named amounts. The largest come first, unless they are `in_order` already. `style` formats an amount.

    `name_of` turns a key into the name that is shown, and is called only for the bars that are.
    """

    amounts: Mapping[str, float]
    style: str = ".3g"
    in_order: bool = False
    name_of: Callable[[str], str] = str

    def lines(self) -> list[str]:
        table = []
        for name, amount, length in self._bars(TERMINAL_ROWS):
            table.append([label(name, _NAME_LETTERS), amount, "#" * round(_BAR_LETTERS * length)])
        return [f"{label(self.title)}:", *_aligned(table, (0, 2)), *_more_lines(len(self.amounts) - len(table))]

    def html(self) -> str:
        rows = []
        for name, amount, length in self._bars(PAGE_ROWS // 2):
            bar = f'<td class="bar"><div style="width:{length:.1%}"></div></td>'
            rows.append(f'<tr><td class="text">{escaped(name, _CELL_LETTERS)}</td><td>{amount}</td>{bar}</tr>')
        for line in _more_lines(len(self.amounts) - len(rows)):
            rows.append(f'<tr><td class="text" colspan="3">{line}</td></tr>')
        return '<table class="bars">' + "\n".join(rows) + "</table>"

    def _bars(self, n_bars: int) -> list[tuple[str, str, float]]:
        """Return the name, the written amount and the length from 0 to 1 of the first bars."""
        if self.in_order:
            names = list(self.amounts)[:n_bars]
        else:
            names = heapq.nlargest(n_bars, self.amounts, key=self.amounts.__getitem__)
        amounts = [self.amounts[name] for name in names]
        lengths = [amount if 0 < amount < math.inf else 0.0 for amount in amounts]
        longest = max(lengths, default=0) or 1
        written = [format(amount, self.style) for amount in amounts]
        return list(zip(map(self.name_of, names), written, [length / longest for length in lengths], strict=True))


@dataclass(frozen=True)
class Heatmap(Part):
    """A table whose cells are coloured. It shows on the page only.

    Attributes
    ----------
    header, rows
        The columns' names, and each row's name followed by its cells.
    shades
        For each cell after a row's name, from 1 for the strongest blue through white to -1 for the strongest orange.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    shades: Sequence[Sequence[float]]

    def html(self) -> str:
        corner, *names = (escaped(name, _NAME_LETTERS) for name in self.header)
        rows = [f'<tr><th class="text">{corner}</th>' + "".join(f"<th>{name}</th>" for name in names) + "</tr>"]
        for (name, *cells), shades in zip(self.rows, self.shades, strict=True):
            written = "".join(map(_shaded_cell, cells, shades))
            rows.append(f'<tr><td class="text">{escaped(name, _CELL_LETTERS)}</td>{written}</tr>')
        is_crowded = sum(map(len, names)) > _HEADER_LETTERS
        opening = '<table class="heatmap crowded">' if is_crowded else '<table class="heatmap">'
        return opening + "\n".join(rows) + "</table>"


@dataclass(frozen=True)
class Curves(Part):
    """Lines between two axes. A point that is not finite is left out.

    Attributes
    ----------
    series
        The x and the y of each line's points, by its name.
    may_be_log
        Whether the y axis is logarithmic if its values are positive and span a factor of 100.
    marked
        An x at which a dashed line stands, and the words beside it.
    has_diagonal
        Whether a dashed line joins the corners, as chance does in a ROC curve.
    """

    series: Mapping[str, plots.Points]
    x_label: str
    y_label: str = ""
    may_be_log: bool = False
    marked: tuple[float, str] | None = None
    has_diagonal: bool = False

    def html(self) -> str:
        return plots.curves_svg(
            self.series, self.x_label, self.y_label, self.may_be_log, self.marked, self.has_diagonal
        )


@dataclass(frozen=True)
class Scatter(Part):
    """Dots between two axes. Each has a shade from 0 to 1, and a text that shows when it is pointed at."""

    points: plots.Points
    shades: ArrayLike
    tooltips: Sequence[str]
    x_label: str
    y_label: str
    shade_label: str

    def html(self) -> str:
        return plots.scatter_svg(
            self.points, self.shades, self.tooltips, (self.x_label, self.y_label, self.shade_label)
        )


@dataclass(frozen=True)
class Picture(Part):
    """An SVG that a family has drawn, and in which it has escaped all text."""

    svg: str

    def html(self) -> str:
        return self.svg


def _aligned(table: Sequence[Sequence[str]], text_columns: Sequence[int]) -> list[str]:
    """Return a table's rows as indented lines, whose columns stand under each other."""
    cells = [[label(cell, _CELL_LETTERS * 2) for cell in row] for row in table]
    widths = [max(map(terminal_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        line = ""
        for number, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - terminal_width(cell))
            line += f"  {cell}{padding}" if number in text_columns else f"  {padding}{cell}"
        lines.append(line.rstrip())
    return lines


def _more_lines(n_left_out: int) -> list[str]:
    return [f"  and {n_left_out:,} more"] if n_left_out > 0 else []


def _shaded_cell(text: str, shade: float) -> str:
    strength = _MOST_TINT * min(abs(shade), 1) if math.isfinite(shade) else 0
    if not strength:
        return f"<td>{escaped(text)}</td>"
    return f'<td style="background:{tint(BLUE if shade > 0 else ORANGE, strength)}">{escaped(text)}</td>'
