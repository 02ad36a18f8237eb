"""The top of a tree as an SVG picture. A box has its class's colour, which is stronger the purer the node is."""

import numpy as np

from bspmine.algorithms.display.colours import PALETTE, colour_of
from bspmine.algorithms.display.diagrams import DrawnNode, tree_diagram
from bspmine.algorithms.display.labels import label
from bspmine.algorithms.tabular.tree_picture import (
    NAME_LETTERS,
    ColourKey,
    box_fill,
    drawn_condition,
    top_nodes,
    value_fills,
)
from bspmine.algorithms.trees.export import condition_of
from bspmine.algorithms.trees.fitted import FittedTrees
from bspmine.algorithms.trees.kernels.arrays import N_ROWS
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import FloatTable
from costmodel.words import plural

_OTHER_CLASSES = "#777777"
"""The colour of the classes that the palette does not reach."""


def tree_svg(model: FittedTrees, tree: Tree, max_depth: int, caption: str = "") -> str:
    """Return the nodes down to `max_depth` as SVG, under a caption if there is one. No other node is looked at."""
    children_of = top_nodes(tree.attribute, tree.left, max_depth)
    values = np.concatenate([model.node_values(tree, slice(node, node + 1)) for node in children_of])
    fills, key = _class_fills(values, model.classes) if model.classes else value_fills(values[:, 0])
    nodes = {}
    for (node, children), of_node, fill in zip(children_of.items(), values, fills, strict=True):
        outcome = _outcome(model, of_node, int(tree.sums[node, N_ROWS]))
        if children:
            name, test = condition_of(model, tree, node)
            condition = drawn_condition(name, test, len(tree.left_categories(node)))
            nodes[node] = DrawnNode(condition, outcome, fill, children, tooltip=f"{name} {test}: {outcome}")
        else:
            has_hidden_children = tree.attribute[node] >= 0
            nodes[node] = DrawnNode("", f"{outcome}…" if has_hidden_children else outcome, fill)
    return tree_diagram(nodes, caption, key)


def _outcome(model: FittedTrees, values: FloatTable, n_rows: int) -> str:
    rows = plural(n_rows, "row")
    if not model.classes:
        value = values.item()
        return f"{value:.15g} ({rows})" if abs(value) >= 1e5 else f"{value:.6g} ({rows})"
    return f"{label(model.classes[values.argmax()], NAME_LETTERS)} ({values.max():.0%} of {rows})"


def _class_fills(proportions: FloatTable, classes: list[str]) -> tuple[list[str], ColourKey]:
    """If there are more classes than colours, the colours go to those that the picture has first."""
    labels = proportions.argmax(axis=1).tolist()
    named = list(range(len(classes))) if len(classes) <= len(PALETTE) else list(dict.fromkeys(labels))
    colours = {number: colour_of(place) for place, number in enumerate(named[: len(PALETTE)])}
    chance = 1 / len(classes)
    purities = (proportions.max(axis=1) - chance) / (1 - chance or 1)
    fills = [
        box_fill(colours.get(number, _OTHER_CLASSES), purity) for number, purity in zip(labels, purities, strict=True)
    ]
    key = [(box_fill(colour, 1), classes[number]) for number, colour in colours.items()]
    if len(named) > len(colours):
        key.append((box_fill(_OTHER_CLASSES, 1), "other classes"))
    return fills, key
