"""Boosted trees in LightGBM's text format."""

import numpy as np

from bspmine.algorithms.boosting.ensemble import BoostedTrees
from bspmine.algorithms.tabular.lightgbm import ExportedTree, Objective, lightgbm_text
from bspmine.backend.arrays import Floats
from bspmine.data.tables.source import Schema


def model_text(schema: Schema, classes: list[str] | None, loss: str, initial: Floats, trees: BoostedTrees) -> str:
    """Return the text of a `BoostedModel` that has these fields. The initial scores go into the first round's trees."""
    exported = []
    for number, tree in enumerate(trees.each_tree()):
        value = tree.value + initial[number] if number < len(initial) else tree.value
        splits = tree.attribute, tree.threshold, tree.missing_left, tree.left, tree.first, tree.listed
        rows = np.maximum(1, tree.rows)  # A small --subsample may draw no row for a tree.
        exported.append(ExportedTree(*splits, value, rows, tree.hessian, tree.gain))
    return lightgbm_text(schema, _objective(classes, loss), exported, len(initial))


def _objective(classes: list[str] | None, loss: str) -> Objective:
    if classes:
        return "binary" if len(classes) == 2 else "multiclass"
    return "regression_l1" if loss == "absolute_error" else "regression"
