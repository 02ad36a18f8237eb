"""What the texts and pictures of all kinds of trees share: a split in words, the top of a tree, and its colours."""

import math
from collections.abc import Sequence

import numpy as np

from bspmine.algorithms.display.colours import BLUE, tint
from bspmine.algorithms.display.diagrams import MOST_CONDITION_LETTERS
from bspmine.algorithms.display.labels import column_label, label
from bspmine.algorithms.tabular.quoting import bound_text, category_text
from bspmine.backend.arrays import Floats, Int32s
from bspmine.data.tables.table import Column

NAME_LETTERS = 120
_LEAST_TINT = 0.08
_MOST_TINT = 0.5

ColourKey = list[tuple[str, str]]
"""Colours with their meanings."""


def split_test(column: Column, threshold: float, codes: Sequence[int], missing_left: bool) -> str:
    """Return the test by which a row goes left, such as "< 2.5 or missing". A threshold has all of its digits."""
    if math.isfinite(threshold):
        test = f"< {bound_text(threshold, column)}"
    elif codes:
        categories = column.categories or []
        test = "in {" + ", ".join(category_text(categories[code]) for code in codes) + "}"
    else:
        return "is missing" if missing_left else "is present"
    return f"{test} or missing" if missing_left else test


def drawn_condition(name: str, test: str, n_categories: int) -> str:
    """Return the whole condition. Only a list of very many categories is given as their number and the first few."""
    name = label(column_label(name), NAME_LETTERS)
    if len(name) + len(test) < MOST_CONDITION_LETTERS:
        return f"{name} {test}"
    categories, _, ending = test.removeprefix("in {").rpartition("}")
    first_few = categories[:NAME_LETTERS].rsplit(", ", 1)[0]
    return f"{name} in a list of {n_categories:,} {{{first_few}, …}}{ending}"


def top_nodes(attribute: Int32s, left: Int32s, max_depth: int) -> dict[int, tuple[int, ...]]:
    """Return the children that are drawn of each node down to `max_depth`. No other node is looked at."""
    children_of: dict[int, tuple[int, ...]] = {}
    queue = [(0, 0)]
    for node, depth in queue:
        child = left.item(node)
        children_of[node] = (child, child + 1) if attribute[node] >= 0 and depth < max_depth else ()
        queue += [(child, depth + 1) for child in children_of[node]]
    return children_of


def value_fills(values: Floats) -> tuple[list[str], ColourKey]:
    """Return a colour for each value, which is the stronger the higher that is, and the key to them."""
    halves = values / 2  # Their differences cannot overflow.
    levels = (halves - halves.min()) / (np.ptp(halves) or 1)
    key = [(box_fill(BLUE, 0), f"{values.min():.4g}"), (box_fill(BLUE, 1), f"{values.max():.4g}")]
    return [box_fill(BLUE, level) for level in levels], key


def box_fill(colour: str, level: float) -> str:
    """Return a tint on which black text can be read, for a level from 0 to 1."""
    return tint(colour, _LEAST_TINT + (_MOST_TINT - _LEAST_TINT) * (min(level, 1) if level > 0 else 0))
