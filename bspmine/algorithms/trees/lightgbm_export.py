"""A tree or a forest in LightGBM's text format, in which a tree has only one output.

A model of two classes becomes that of the second class's probability. With more classes, each tree becomes one tree for
each class.
"""

from collections.abc import Iterator

from bspmine.algorithms.tabular.lightgbm import ExportedTree, lightgbm_text
from bspmine.algorithms.trees.fitted import FittedTrees
from bspmine.algorithms.trees.impurity import node_weights, split_gains
from bspmine.algorithms.trees.kernels.arrays import CLASS_0
from bspmine.algorithms.trees.pruning import cut_below
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Floats


def model_text(model: FittedTrees) -> str:
    """Return the text of a model whose outputs are the mean of the trees' probabilities or values."""
    outputs = [1] if model.n_outputs == 2 else list(range(model.n_outputs))
    trees = (exported for tree in model.trees for exported in _trees_by_output(model, tree, outputs))
    return lightgbm_text(model.schema, "average", trees, len(outputs))


def _trees_by_output(model: FittedTrees, tree: Tree, outputs: list[int]) -> Iterator[ExportedTree]:
    """Yield a tree for each output. That of a class ends at the nodes that lack the class, where all values are 0."""
    for output in outputs:
        own = tree
        if len(outputs) > 1:
            own = cut_below(tree, tree.sums[:, CLASS_0 + output] == 0)
        yield ExportedTree(
            attribute=own.attribute,
            threshold=own.threshold,
            missing_left=own.missing_left,
            left=own.left,
            first=own.first,
            listed=own.listed,
            value=model.node_values(own)[:, output].copy(),
            rows=own.rows,
            weight=node_weights(own.sums, model.criterion),
            gain=split_gains(own, model.criterion) * _parts_of_gain(own, output, len(outputs)),
        )


def _parts_of_gain(tree: Tree, output: int, n_outputs: int) -> Floats | float:
    """Return the part of each split's gain that one output's tree gets. The classes share it by their weights."""
    if n_outputs == 1:
        return 1.0
    return tree.sums[:, CLASS_0 + output] / tree.sums[:, CLASS_0:].sum(axis=1)
