"""A tree or a forest as indented text. Nothing here recurses, so a tree may be of any depth.

A node's right child continues its parent's chain of `if`, `elif` and `else`, and only the left child is indented.
"""

import math
from collections.abc import Iterator

from bspmine.algorithms.tabular.quoting import one_line
from bspmine.algorithms.tabular.tree_picture import split_test
from bspmine.algorithms.trees.fitted import FittedTrees
from bspmine.algorithms.trees.tree import Tree
from costmodel.words import plural

MAX_INDENTS = 40
"""A line that is nested more deeply gives its depth as a number."""


def condition_of(model: FittedTrees, tree: Tree, node: int) -> tuple[str, str]:
    """Return the attribute's name and the test by which a row goes left. A threshold has all of its digits.

    Missing values are not mentioned for a column that had none in training. They go with the most rows there.
    """
    column = model.schema.columns[tree.attribute[node]]
    threshold = tree.threshold.item(node)
    missing_left = tree.missing_left.item(node)
    if math.isfinite(threshold):
        missing_left = missing_left and model.had_missing(tree.attribute.item(node))
    return one_line(column.name), split_test(column, threshold, tree.left_categories(node), missing_left)


def node_predictions(model: FittedTrees, tree: Tree) -> list[str]:
    """Return what each node predicts, with its rows, such as "High (75% of 4 rows)"."""
    node_rows = [plural(count, "row") for count in tree.rows.tolist()]
    if not model.classes:
        values = model.node_values(tree)[:, 0].tolist()
        return [f"{value:.15g} ({rows})" for value, rows in zip(values, node_rows, strict=True)]
    names = [one_line(name) for name in model.classes]
    labels, proportions = model.leading_classes(tree)
    nodes = zip(labels, proportions, node_rows, strict=True)
    return [f"{names[label]} ({proportion:.0%} of {rows})" for label, proportion, rows in nodes]


def text_lines(model: FittedTrees, tree: Tree) -> Iterator[str]:
    """Yield one tree's lines, each with its line feed."""
    predictions = node_predictions(model, tree)
    is_leaf = (tree.attribute < 0).tolist()
    stack = [(0, 0, "if")]
    while stack:
        node, depth, keyword = stack.pop()
        indent = "  " * depth if depth <= MAX_INDENTS else f"{'  ' * MAX_INDENTS}[{depth}] "
        if is_leaf[node]:
            yield f"{indent}else: {predictions[node]}\n" if keyword == "elif" else f"{indent}{predictions[node]}\n"
            continue
        name, test = condition_of(model, tree, node)
        left = tree.left.item(node)
        stack.append((left + 1, depth, "elif"))
        if is_leaf[left]:
            yield f"{indent}{keyword} {name} {test}: {predictions[left]}\n"
        else:
            yield f"{indent}{keyword} {name} {test}:\n"
            stack.append((left, depth + 1, "if"))


def forest_lines(model: FittedTrees) -> Iterator[str]:
    """Yield the lines of all trees, each under its number."""
    result = "the class with the highest mean share" if model.classes else "the mean of the values"
    yield f"a forest of {plural(len(model.trees), 'tree')}, which predicts {result} in their leaves\n"
    for number, tree in enumerate(model.trees):
        yield f"\ntree {number}\n"
        yield from text_lines(model, tree)
