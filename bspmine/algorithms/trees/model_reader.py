"""Read model.json, in either version of the format that `model_format` describes.

Compiled code walks a tree with no checks of its own, so everything that it relies on is checked here. Within
`checking`, a ValueError or a TypeError becomes the one message that the file is damaged.
"""

from typing import Any

import numpy as np

from bspmine.algorithms.trees import model_format
from bspmine.algorithms.trees.kernels.arrays import AMOUNT, CLASS_0, NARROW, WEIGHT
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.model_format import CRITERIA, TreeModelFile
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import FloatTable, Int64Table
from bspmine.data.tables.source import Schema
from costmodel.files import PathLike, checking


def open_model(path: PathLike) -> TreeModel:
    """Open a file that `TreeModel.save` wrote, or a run's model.json. A damaged file raises `FormatError`."""
    stored = TreeModelFile.load(path)
    with checking(path):
        trees = [_tree_of(arrays, stored) for arrays in stored.trees]
        if not trees or any(column.position >= len(stored.names) for column in stored.columns):
            raise ValueError
        criterion = CRITERIA.index(stored.criterion)
        offset = float(stored.offset)
    schema = Schema(stored.columns, stored.names, decimals=tuple(stored.decimals))
    return TreeModel(schema, stored.classes, criterion, trees, stored.is_forest, offset, stored.with_missing)


def _tree_of(arrays: Any, stored: TreeModelFile) -> Tree:
    """Return a tree from its parsed JSON. The sums become floats in place, so that they are never held twice."""
    if not isinstance(arrays, dict):
        raise TypeError
    width = max(NARROW, 1 + len(stored.classes or ()))
    n_categories = [len(column.categories or ()) for column in stored.columns[:-1]]
    tree = Tree(*(arrays[name] for name in Tree._fields))
    if not (_has_right_lengths(tree, width) and _has_right_children(tree) and _has_known_tests(tree, n_categories)):
        raise ValueError

    whole_sums: Int64Table = arrays["sums"].reshape(-1, width)
    exponents = arrays.pop("exponents").reshape(whole_sums.shape) if stored.scale is None else None
    sums = whole_sums.view(np.float64)
    step = max(1, model_format.CHUNK_NUMBERS // width)
    for first in range(0, len(sums), step):
        nodes = slice(first, first + step)
        with np.errstate(all="ignore"):
            if exponents is None:
                sums[nodes] = _sums_of_version_1(whole_sums[nodes], None if stored.classes else stored.scale)
            else:
                sums[nodes] = np.ldexp(whole_sums[nodes], exponents[nodes], dtype=np.float64)
        if not _are_possible_sums(sums[nodes], is_regression=not stored.classes):
            raise ValueError
    return tree._replace(sums=sums)


def _sums_of_version_1(whole_sums: Int64Table, target_scale: float | None) -> FloatTable:
    """Convert whole sums. For regression they have the weighted targets times `target_scale`, which become means."""
    sums = whole_sums.astype(np.float64)
    if target_scale is not None:
        weights = whole_sums[:, WEIGHT]
        quotient, remainder = np.divmod(whole_sums[:, AMOUNT], weights)
        sums[:, AMOUNT] = (quotient + remainder / weights) / target_scale
    return sums


def _are_possible_sums(sums: FloatTable, is_regression: bool) -> bool:
    """Return whether all sums are finite, no weight is negative, and every node has some weight."""
    weights = sums[:, WEIGHT : WEIGHT + 1] if is_regression else sums[:, CLASS_0:]
    return bool(np.isfinite(sums).all() and weights.min() >= 0 and weights.max(axis=1).min() > 0)


def _has_right_lengths(tree: Tree, width: int) -> bool:
    """Return whether the arrays of a tree, whose sums are still flat, are all for the same nodes."""
    n_nodes = len(tree.left)
    by_node = (tree.attribute, tree.threshold, tree.missing_left, tree.left)
    return (
        all(array.shape == (n_nodes,) for array in by_node)
        and tree.first.shape == (n_nodes + 1,)
        and tree.listed.shape == (tree.first[-1],)
        and tree.sums.shape == (n_nodes * width,)
    )


def _has_right_children(tree: Tree) -> bool:
    """Return whether the nodes after the root are pairs of children, each of one earlier node."""
    n_nodes = len(tree.left)
    inner = np.flatnonzero(tree.attribute >= 0)
    left = tree.left[inner]
    return n_nodes % 2 == 1 and np.array_equal(np.sort(left), np.arange(1, n_nodes, 2)) and bool((left > inner).all())


def _has_known_tests(tree: Tree, n_categories: list[int]) -> bool:
    """Return whether every node tests an attribute that exists, and lists only categories that it has."""
    if tree.attribute.max() >= len(n_categories) or (np.diff(tree.first, prepend=0) < 0).any():
        return False
    code_limits = np.repeat(np.take(n_categories, tree.attribute), np.diff(tree.first))
    return bool(((tree.listed >= 0) & (tree.listed < code_limits)).all())
