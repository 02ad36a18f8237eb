"""The top of a tree as an SVG picture. A box has its class's colour, which is stronger the purer the node is."""

import numpy as np

from bspmine.algorithms.display.colours import BLUE, PALETTE, colour_of, tint
from bspmine.algorithms.display.diagrams import MOST_CONDITION_LETTERS, DrawnNode, tree_diagram
from bspmine.algorithms.display.labels import column_label, label
from bspmine.algorithms.trees.export import condition_of
from bspmine.algorithms.trees.fitted import FittedTrees
from bspmine.algorithms.trees.kernels.arrays import N_ROWS
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import FloatTable
from costmodel.words import plural

_LEAST_TINT = 0.08
_MOST_TINT = 0.5
_NAME_LETTERS = 120
_OTHER_CLASSES = "#777777"
"""The colour of the classes that the palette does not reach."""

Key = list[tuple[str, str]]
"""Colours with their meanings."""


def tree_svg(model: FittedTrees, tree: Tree, max_depth: int, caption: str = "") -> str:
    """Return the nodes down to `max_depth` as SVG, under a caption if there is one. No other node is looked at."""
    children_of: dict[int, tuple[int, ...]] = {}
    queue = [(0, 0)]
    for node, depth in queue:
        left = tree.left.item(node)
        children_of[node] = (left, left + 1) if tree.attribute[node] >= 0 and depth < max_depth else ()
        queue += [(child, depth + 1) for child in children_of[node]]

    values = np.concatenate([model.node_values(tree, slice(node, node + 1)) for node in children_of])
    fills, key = _class_fills(values, model.classes) if model.classes else _value_fills(values)
    nodes = {}
    for (node, children), of_node, fill in zip(children_of.items(), values, fills, strict=True):
        outcome = _outcome(model, of_node, int(tree.sums[node, N_ROWS]))
        if children:
            name, test = condition_of(model, tree, node)
            condition = _condition(label(column_label(name), _NAME_LETTERS), test, len(tree.left_categories(node)))
            nodes[node] = DrawnNode(condition, outcome, fill, children, tooltip=f"{name} {test}: {outcome}")
        else:
            has_hidden_children = tree.attribute[node] >= 0
            nodes[node] = DrawnNode("", f"{outcome}…" if has_hidden_children else outcome, fill)
    return tree_diagram(nodes, caption, key)


def _condition(name: str, test: str, n_categories: int) -> str:
    """Return the whole condition. Only a list of very many categories is given as their number and the first few."""
    if len(name) + len(test) < MOST_CONDITION_LETTERS:
        return f"{name} {test}"
    categories, _, ending = test.removeprefix("in {").rpartition("}")
    first_few = categories[:_NAME_LETTERS].rsplit(", ", 1)[0]
    return f"{name} in a list of {n_categories:,} {{{first_few}, …}}{ending}"


def _outcome(model: FittedTrees, values: FloatTable, n_rows: int) -> str:
    rows = plural(n_rows, "row")
    if not model.classes:
        value = values.item()
        return f"{value:.15g} ({rows})" if abs(value) >= 1e5 else f"{value:.6g} ({rows})"
    return f"{label(model.classes[values.argmax()], _NAME_LETTERS)} ({values.max():.0%} of {rows})"


def _class_fills(proportions: FloatTable, classes: list[str]) -> tuple[list[str], Key]:
    """If there are more classes than colours, the colours go to those that the picture has first."""
    labels = proportions.argmax(axis=1).tolist()
    named = list(range(len(classes))) if len(classes) <= len(PALETTE) else list(dict.fromkeys(labels))
    colours = {number: colour_of(place) for place, number in enumerate(named[: len(PALETTE)])}
    chance = 1 / len(classes)
    purities = (proportions.max(axis=1) - chance) / (1 - chance or 1)
    fills = [
        _fill(colours.get(number, _OTHER_CLASSES), purity) for number, purity in zip(labels, purities, strict=True)
    ]
    key = [(_fill(colour, 1), classes[number]) for number, colour in colours.items()]
    if len(named) > len(colours):
        key.append((_fill(_OTHER_CLASSES, 1), "other classes"))
    return fills, key


def _value_fills(values: FloatTable) -> tuple[list[str], Key]:
    halves = values[:, 0] / 2  # Their differences cannot overflow.
    levels = (halves - halves.min()) / (np.ptp(halves) or 1)
    key = [(_fill(BLUE, 0), f"{values.min():.4g}"), (_fill(BLUE, 1), f"{values.max():.4g}")]
    return [_fill(BLUE, level) for level in levels], key


def _fill(colour: str, level: float) -> str:
    """Return a tint on which black text can be read, for a level from 0 to 1."""
    return tint(colour, _LEAST_TINT + (_MOST_TINT - _LEAST_TINT) * (min(level, 1) if level > 0 else 0))
