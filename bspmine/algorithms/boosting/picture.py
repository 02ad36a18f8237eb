"""The top of one boosted tree as an SVG picture. A box has what its rows add to the score."""

from itertools import islice

from bspmine.algorithms.boosting.ensemble import BoostedTrees
from bspmine.algorithms.display.diagrams import DrawnNode, tree_diagram
from bspmine.algorithms.display.labels import label
from bspmine.algorithms.tabular.tree_picture import NAME_LETTERS, drawn_condition, split_test, top_nodes, value_fills
from bspmine.data.tables.source import Schema
from costmodel.words import plural


def tree_svg(schema: Schema, classes: list[str] | None, trees: BoostedTrees, number: int, max_depth: int) -> str:
    """Return the nodes of the tree with this number, down to `max_depth`."""
    tree = next(islice(trees.each_tree(), number, None))
    children_of = top_nodes(tree.attribute, tree.left, max_depth)
    fills, key = value_fills(tree.value[list(children_of)])
    first = tree.first
    nodes = {}
    for (node, children), fill in zip(children_of.items(), fills, strict=True):
        outcome = f"{tree.value[node]:+.4g} ({plural(tree.rows.item(node), 'row')})"
        if not children:
            has_hidden_children = tree.attribute[node] >= 0
            nodes[node] = DrawnNode("", f"{outcome}…" if has_hidden_children else outcome, fill)
            continue

        column = schema.columns[tree.attribute[node]]
        codes = tree.listed[first[node] : first[node + 1]].tolist()
        threshold = tree.threshold.item(node)
        missing_left = tree.missing_left.item(node)
        # Where no value was missing, one would go with most rows. Only the tooltip spells that out.
        is_left_larger = tree.rows[children[0]] > tree.rows[children[1]]
        short_threshold = threshold if column.time else float(f"{threshold:.15g}")
        test = split_test(column, short_threshold, codes, missing_left and not is_left_larger)
        tooltip = f"{column.name} {split_test(column, threshold, codes, missing_left)}: {outcome}"
        nodes[node] = DrawnNode(drawn_condition(column.name, test, len(codes)), outcome, fill, children, tooltip)
    caption = f"Only tree {number} of {len(trees.n_nodes):,}, which adds to {_score_words(classes, number)}"
    return tree_diagram(nodes, caption, key)


def _score_words(classes: list[str] | None, number: int) -> str:
    if not classes:
        return "the prediction"
    if len(classes) == 2:
        return f"the log odds of {label(classes[1], NAME_LETTERS)}"
    return f"the score of {label(classes[number % len(classes)], NAME_LETTERS)}"
