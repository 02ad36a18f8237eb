"""A tree or a forest as one SQL expression.

A tree is a CASE expression. SQLite allows about 16 nested CASEs, and 1,000 terms in a sum, and the expression keeps
well within both. The table's cells are read through `tabular.sql`, which cleans them unless they are known to be typed.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bspmine.algorithms.tabular.quoting import sql_number, sql_text
from bspmine.algorithms.tabular.sql import NO_FLATTENING, ModelTests, SqlCells
from bspmine.algorithms.trees.fitted import FittedTrees
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Floats

MAX_NESTING = 6
"""The most CASEs of a tree that lie within each other."""

LEAVES_PER_NESTING = 16
"""Each further level of nesting that is left may hold so many times the leaves."""

TREES_PER_SUM = 400
"""A larger forest is added up in stages of so many trees."""

CLASSES_PER_CASE = 32
"""One CASE looks up the proportions of at most so many classes."""

LeafValue = Callable[[int], str]
"""A function that returns the SQL for a leaf, given its node."""


def tree_lines(model: FittedTrees, tree: Tree, typed: bool = False) -> Iterator[str]:
    """Yield the lines of an expression for one tree's class or value."""
    cells = SqlCells(model.schema, _tests_of([tree]), typed)
    return cells.around(_TreeCase(cells, tree, _leaf_prediction(model, tree)).lines())


def forest_lines(model: FittedTrees, typed: bool = False) -> Iterator[str]:
    """Yield the lines of an expression for the mean of the trees' values, or the most probable class.

    For classes, a subquery has a row for each class. The trees are added in their order and then divided, as the model
    does it, so that the sums round alike and the same class wins a tie.
    """
    cells = SqlCells(model.schema, _tests_of(model.trees), typed)
    class_column = cells.unused_name("class")
    label_column = cells.unused_name("label")
    total_column = cells.unused_name("total")

    sources = []
    carried_columns = []
    yield "(WITH\n"
    if cells.names and not typed:
        yield f"{cells.subqueries()},\n"
        sources.append("cells")
        carried_columns += cells.names
    if model.classes:
        rows = ", ".join(f"({code}, {sql_text(name)})" for code, name in enumerate(model.classes))
        yield f"classes ({class_column}, {label_column}) AS (VALUES {rows}),\n"
        sources.append("classes")
        carried_columns += [class_column, label_column]

    source = " CROSS JOIN ".join(sources)
    earlier_total = "CAST(0 AS DOUBLE PRECISION)"
    for first in range(0, len(model.trees), TREES_PER_SUM):
        last = min(first + TREES_PER_SUM, len(model.trees))
        stage = f"trees_to_{last}"
        yield f"{stage} AS (SELECT {', '.join([*carried_columns, earlier_total])}\n"
        for index in range(first, last):
            tree = model.trees[index]
            yield f"/* tree {index} */ + "
            yield from _TreeCase(cells, tree, _leaf_vote(model, tree, class_column)).lines()
        yield f"AS {total_column}\n"
        if source:
            yield f"FROM {source}\n"
        separator = "," if last < len(model.trees) else ""
        yield f"{NO_FLATTENING.format(rows=model.n_outputs)}){separator}\n"
        source = stage
        earlier_total = total_column

    mean = f"{total_column} / {len(model.trees)}"
    if model.classes:
        yield f"SELECT {label_column} FROM {source} ORDER BY {mean} DESC, {class_column} LIMIT 1)\n"
    else:
        yield f"SELECT {mean} FROM {source})\n"


def _tests_of(trees: Sequence[Tree]) -> ModelTests:
    """Return what the trees test: each attribute's categories, and how many lists and constants the SQL will have."""
    codes_by_attribute: dict[int, set[int]] = {}
    thresholds = []
    n_lists = 0
    n_constants = 0
    for tree in trees:
        is_inner = tree.attribute >= 0
        lengths = np.diff(tree.first)
        for attribute in np.unique(tree.attribute[is_inner]).tolist():
            codes_by_attribute.setdefault(attribute, set())
        for attribute, code in zip(np.repeat(tree.attribute, lengths).tolist(), tree.listed.tolist(), strict=True):
            codes_by_attribute[attribute].add(code)
        thresholds.append(tree.threshold[is_inner & np.isfinite(tree.threshold)])
        n_lists += int(np.count_nonzero(lengths))
        n_constants += len(thresholds[-1]) + len(tree.listed)
    n_distinct_thresholds = len(np.unique(np.concatenate(thresholds)))
    return ModelTests(codes_by_attribute, n_lists, n_constants, n_distinct_thresholds)


def _leaf_prediction(model: FittedTrees, tree: Tree) -> LeafValue:
    """Return the function that writes a leaf's class or value."""
    if not model.classes:
        values = model.node_values(tree)
        return lambda leaf: sql_number(values.item(leaf, 0))
    names = [sql_text(name) for name in model.classes]
    labels, _ = model.leading_classes(tree)
    return lambda leaf: names[labels[leaf]]


def _leaf_vote(model: FittedTrees, tree: Tree, class_column: str) -> LeafValue:
    """Return the function that writes a leaf's value, or its proportion of the class in `class_column`."""
    if not model.classes:
        return _leaf_prediction(model, tree)
    values = model.node_values(tree)
    return lambda leaf: _proportion_of_class(values[leaf], class_column)


def _proportion_of_class(proportions: Floats, class_column: str) -> str:
    """Return a CASE that looks up a class. Many classes take two steps, as a CASE tries its branches one by one."""
    present = proportions.nonzero()[0].tolist()
    groups = [present[start : start + CLASSES_PER_CASE] for start in range(0, len(present), CLASSES_PER_CASE)]
    lookups = []
    for group in groups:
        branches = " ".join(f"WHEN {code} THEN {sql_number(float(proportions[code]))}" for code in group)
        lookups.append(f"CASE {class_column} {branches} ELSE 0 END")
    if len(groups) == 1:
        return lookups[0]
    branches = " ".join(
        f"WHEN {class_column} <= {group[-1]} THEN {lookup}" for group, lookup in zip(groups, lookups, strict=True)
    )
    return f"CASE {branches} ELSE 0 END"


class _TreeCase:
    """One tree as a CASE expression.

    A node's larger side goes on in the same CASE, and only the smaller is nested, so a tree may be of any depth. Where
    too little nesting is left for the smaller side, its branches stay in the same CASE and repeat the test before them.
    """

    def __init__(self, cells: SqlCells, tree: Tree, leaf_value: LeafValue) -> None:
        self._cells = cells
        self._tree = tree
        self._leaf_value = leaf_value
        self._left = tree.left.tolist()
        self._n_leaves = [1] * len(self._left)
        for node in np.flatnonzero(tree.attribute >= 0)[::-1].tolist():
            left = self._left[node]
            self._n_leaves[node] = self._n_leaves[left] + self._n_leaves[left + 1]

    def lines(self) -> Iterator[str]:
        """Yield the lines of the expression."""
        if self._n_leaves[0] == 1:
            yield f"{self._leaf_value(0)}\n"
        else:
            yield "CASE\n"
            yield from self._branches(0, 1, [])

    def _branches(self, node: int, nesting: int, tests: list[str]) -> Iterator[str]:
        """Yield the branches for the rows that pass the `tests` and reach this node. With no tests, they end the CASE.

        It recurses only into a smaller side, and so by at most the logarithm of the leaves.
        """
        indent = "  " * nesting
        max_nested_leaves = LEAVES_PER_NESTING ** (MAX_NESTING - nesting)
        while self._n_leaves[node] > 1:
            left = self._left[node]
            is_left_smaller = self._n_leaves[left] <= self._n_leaves[left + 1]
            smaller = left if is_left_smaller else left + 1
            larger = left + 1 if is_left_smaller else left
            path = [*tests, self._test(node, is_left_smaller)]
            if self._n_leaves[smaller] == 1:
                yield f"{indent}WHEN {' AND '.join(path)} THEN {self._leaf_value(smaller)}\n"
            elif self._n_leaves[smaller] <= max_nested_leaves:
                yield f"{indent}WHEN {' AND '.join(path)} THEN CASE\n"
                yield from self._branches(smaller, nesting + 1, [])
            else:
                yield from self._branches(smaller, nesting, path)
            node = larger
        if tests:
            yield f"{indent}WHEN {' AND '.join(tests)} THEN {self._leaf_value(node)}\n"
        else:
            yield f"{indent}ELSE {self._leaf_value(node)}\n{indent[2:]}END\n"

    def _test(self, node: int, goes_left: bool) -> str:
        """Return the condition under which a row goes to this side of a node."""
        tree = self._tree
        attribute = tree.attribute.item(node)
        threshold = tree.threshold.item(node)
        name = self._cells.name(attribute)
        takes_missing = tree.missing_left.item(node) == goes_left
        if math.isfinite(threshold):
            test = f"{name} {'<' if goes_left else '>='} {self._cells.threshold(attribute, threshold)}"
        else:
            codes = tree.left_categories(node)
            if not codes:
                return f"{name} IS NULL" if takes_missing else f"{name} IS NOT NULL"
            test = self._cells.among(attribute, codes, is_negated=not goes_left)
        return f"({test} OR {name} IS NULL)" if takes_missing else test
