"""Draw the top of a binary tree as SVG, for any family that has one. Lengths are in pixels.

The root is at the left, and each level is a column. So five levels fit across a page, and a box is as tall as its
text needs. A node's *span* is the height that it takes together with all the nodes under it.
"""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bspmine.algorithms.display.colours import FAINT_TEXT, GREY
from bspmine.algorithms.display.labels import escaped, label, terminal_width

_BOX_WIDTH = 196
_COLUMN_WIDTH = 230
_PADDING = 5
_GAP = 8
_LINE_HEIGHT = 14
_BASELINE = 11
"""A line's letters stand so far below its top."""
_CONDITION_LETTERS = 24
"""Any float fits on a line of so many letters, so a threshold is never broken."""
_OUTCOME_LETTERS = 29
_LETTER_WIDTH = 6.5
_HEADING_HEIGHT = 22
_KEY_LETTERS = 24
MOST_CONDITION_LETTERS = 400
_MOST_TOOLTIP_LETTERS = 2000


@dataclass(frozen=True)
class DrawnNode:
    """One box of a diagram.

    Attributes
    ----------
    condition
        The test, which is wrapped and shown whole up to `MOST_CONDITION_LETTERS`. It is empty at a leaf.
    outcome
        What the node predicts.
    fill
        The box's colour.
    children
        The keys of the nodes for "yes" and for "no", or nothing if they are not drawn.
    tooltip
        What shows when the box is pointed at, if that is more than its text.
    """

    condition: str
    outcome: str
    fill: str
    children: tuple[int, ...] = ()
    tooltip: str = ""


def tree_diagram(nodes: Mapping[int, DrawnNode], caption: str = "", key: Sequence[tuple[str, str]] = ()) -> str:
    """Return the picture of some nodes, which are listed with every parent before its children.

    Above them stand the `caption`, and the `key` of colours, in which each entry is a colour and its meaning.
    """
    lines = {}
    for number, node in nodes.items():
        lines[number] = _wrapped(node.condition, _CONDITION_LETTERS), _wrapped(node.outcome, _OUTCOME_LETTERS)
    heights = {number: _LINE_HEIGHT * sum(map(len, lines[number])) + 2 * _PADDING for number in nodes}
    top = 1 + _HEADING_HEIGHT * (bool(caption) + bool(key))
    columns, middles, bottom = _layout(nodes, heights, top)

    elements = []
    if caption:
        elements.append(f'<text x="1" y="{_LINE_HEIGHT}" fill="{FAINT_TEXT}">{escaped(caption)}</text>')
    key_width = 1
    for colour, meaning in key:
        y = top - _HEADING_HEIGHT
        elements.append(f'<rect x="{key_width}" y="{y}" width="12" height="12" fill="{colour}" stroke="{GREY}"/>')
        elements.append(f'<text x="{key_width + 17}" y="{y + 10}">{escaped(meaning, _KEY_LETTERS)}</text>')
        key_width += 36 + round(_LETTER_WIDTH * terminal_width(label(meaning, _KEY_LETTERS)))
    for number, node in nodes.items():
        x = 1 + columns[number] * _COLUMN_WIDTH
        for child, answer in zip(node.children, ("yes", "no"), strict=False):
            elements += _edge(x + _BOX_WIDTH, middles[number], middles[child], answer)
        elements += _box(x, middles[number] - heights[number] / 2, heights[number], node, *lines[number])

    width = max(max(columns.values()) * _COLUMN_WIDTH + _BOX_WIDTH + 2, key_width, round(_LETTER_WIDTH * len(caption)))
    size = f'viewBox="0 0 {width} {bottom + 1}" width="{width}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, f'<rect width="{width}" height="{bottom + 1}" fill="#fff"/>', *elements, "</svg>\n"])


def _layout(
    nodes: Mapping[int, DrawnNode], heights: dict[int, int], top: int
) -> tuple[dict[int, int], dict[int, float], int]:
    """Return each node's column and the y of its middle, and the y of the bottom. No two spans of a column overlap."""
    spans: dict[int, int] = {}
    children_spans: dict[int, int] = {}
    for number in reversed(list(nodes)):
        children_spans[number] = sum(spans[child] + _GAP for child in nodes[number].children) - _GAP
        spans[number] = max(heights[number], children_spans[number])

    root = next(iter(nodes))
    columns = {root: 0}
    tops: dict[int, float] = {root: top}
    for number, node in nodes.items():
        y = tops[number] + (spans[number] - children_spans[number]) / 2
        for child in node.children:
            columns[child] = columns[number] + 1
            tops[child] = y
            y += spans[child] + _GAP

    middles: dict[int, float] = {}
    for number in reversed(list(nodes)):
        children = nodes[number].children
        highest = tops[number] + heights[number] / 2
        lowest = highest + spans[number] - heights[number]
        between_children = sum(middles[child] for child in children) / len(children) if children else highest
        middles[number] = min(max(between_children, highest), lowest)
    return columns, middles, top + spans[root]


def _wrapped(text: str, line_letters: int) -> list[str]:
    shown = label(text, MOST_CONDITION_LETTERS)
    has_wide_letters = terminal_width(shown) > len(shown)
    return textwrap.wrap(shown, line_letters // 2 if has_wide_letters else line_letters, break_on_hyphens=False)


def _edge(x: int, y: float, child_y: float, answer: str) -> Iterator[str]:
    """Yield the line from the right side of a box to its child, with the answer that leads there."""
    child_x = x + _COLUMN_WIDTH - _BOX_WIDTH
    yield f'<path d="M{x} {y:.1f}h7V{child_y:.1f}H{child_x}" fill="none" stroke="{GREY}"/>'
    yield f'<text x="{x + 11}" y="{child_y - 4:.1f}" fill="{FAINT_TEXT}">{answer}</text>'


def _box(x: int, y: float, height: int, node: DrawnNode, condition: list[str], outcome: list[str]) -> Iterator[str]:
    tooltip = node.tooltip or f"{node.condition} {node.outcome}".strip()
    yield f"<g><title>{escaped(tooltip, _MOST_TOOLTIP_LETTERS)}</title>"
    shape = f'x="{x}" y="{y:.1f}" width="{_BOX_WIDTH}" height="{height}" rx="4"'
    yield f'<rect {shape} fill="{node.fill}" stroke="{GREY}"/>'
    for index, line in enumerate([*condition, *outcome]):
        style = ' font-weight="bold"' if index < len(condition) else ""
        baseline = y + _PADDING + _BASELINE + _LINE_HEIGHT * index
        yield f'<text x="{x + _PADDING}" y="{baseline:.1f}"{style}>{escaped(line)}</text>'
    yield "</g>"
