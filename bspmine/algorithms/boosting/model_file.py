"""Write and read model.json, the file that holds boosted trees. Its format is "bspmine-boosting/1".

Compiled code walks the trees with no checks of its own, so everything that it relies on is checked here.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from bspmine.algorithms.boosting.ensemble import BoostedTrees
from bspmine.algorithms.boosting.settings import REGRESSION_LOSSES
from bspmine.backend.arrays import Array, Floats
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Column
from costmodel.files import Document, PathLike, checking, writing_text

_ARRAY_TYPES = {
    "attribute": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "left": np.int32,
    "n_listed": np.int32,
    "listed": np.int32,
    "value": np.float64,
    "rows": np.int64,
    "hessian": np.float64,
    "gain": np.float64,
}


@dataclass
class BoostingFile(Document):
    """The file's fields. `columns`, `names` and `decimals` are those of the training table's `Schema`.

    Each of `trees` has the arrays of `BoostedTrees` for one tree, but for `n_nodes`. A threshold is null at a leaf or a
    category, and "inf" above all numbers. `initial` and `trees` have no declared type, as the reader checks them.
    """

    KIND = "boosting"
    MADE_BY = "bspmine run"

    columns: list[Column]
    names: list[str]
    decimals: list[tuple[int, str]]
    classes: list[str] | None
    loss: str
    initial: Any
    trees: Any

    @classmethod
    def parse(cls, path: PathLike) -> Any:
        """Return the file's JSON. Each tree's lists become arrays as soon as they are parsed."""
        with open(path, "rb") as file:
            return json.load(file, object_hook=_with_arrays)


def write_model_file(
    path: PathLike, schema: Schema, classes: list[str] | None, loss: str, initial: Floats, trees: BoostedTrees
) -> None:
    """Write the fields of a `BoostedModel`, one tree at a time and on a line of its own."""
    stored = BoostingFile(schema.columns, schema.names, list(schema.decimals), classes, loss, initial.tolist(), [])
    with writing_text(path) as file:
        file.write(json.dumps(stored.as_stored()).removesuffix("]}"))
        for number, tree in enumerate(trees.each_tree()):
            lists = {name: getattr(tree, name).tolist() for name in _ARRAY_TYPES}
            text = json.dumps(lists, separators=(",", ":")).replace("NaN", "null").replace("Infinity", '"inf"')
            file.write(f",\n{text}" if number else f"\n{text}")
        file.write("]}\n")


def read_model_file(path: PathLike) -> tuple[Schema, list[str] | None, str, Floats, BoostedTrees]:
    """Return what `write_model_file` was given. Refuse a file whose parts do not fit together."""
    stored = BoostingFile.load(path)
    with checking(path):
        initial = np.array(stored.initial, np.float64)
        n_categories = np.array([-1 if each.categories is None else len(each.categories) for each in stored.columns])
        each_tree = [BoostedTrees(np.array([len(arrays["left"])]), **arrays) for arrays in stored.trees]
        if not (_has_right_outputs(stored, initial) and all(_is_tree(tree, n_categories[:-1]) for tree in each_tree)):
            raise ValueError
        if any(column.position >= len(stored.names) for column in stored.columns):
            raise ValueError
        trees = BoostedTrees(*map(np.concatenate, zip(*each_tree, strict=True)))
    schema = Schema(stored.columns, stored.names, decimals=tuple(stored.decimals))
    return schema, stored.classes, stored.loss, initial, trees


def _with_arrays(parsed: dict[str, Any]) -> dict[str, Any] | None:
    """Convert a JSON object if it is a tree. One whose lists are not of the right numbers becomes None."""
    if parsed.keys() != _ARRAY_TYPES.keys():
        return parsed
    try:
        return {name: np.array(parsed[name], dtype) for name, dtype in _ARRAY_TYPES.items()}
    except (TypeError, ValueError, OverflowError):
        return None


def _has_right_outputs(stored: BoostingFile, initial: Floats) -> bool:
    """Return whether the loss suits the target, and each output has an initial score and a tree in every round."""
    n_classes = len(stored.classes or ())
    n_outputs = n_classes if n_classes > 2 else 1
    has_right_loss = stored.loss == "log_loss" if n_classes else stored.loss in REGRESSION_LOSSES
    has_whole_rounds = len(stored.trees) > 0 and len(stored.trees) % n_outputs == 0
    return has_right_loss and has_whole_rounds and initial.shape == (n_outputs,) and bool(np.isfinite(initial).all())


def _is_tree(tree: BoostedTrees, n_categories: Array) -> bool:
    """Return whether one tree's arrays make sense. `n_categories` is by attribute, with -1 for numbers."""
    n_nodes = len(tree.left)
    by_node = (getattr(tree, name) for name in _ARRAY_TYPES if name != "listed")
    if any(values.shape != (n_nodes,) for values in by_node) or tree.listed.shape != (tree.n_listed.sum(),):
        return False

    inner = np.flatnonzero(tree.attribute >= 0)
    left = tree.left[inner]
    has_pairs = n_nodes % 2 == 1 and np.array_equal(np.sort(left), np.arange(1, n_nodes, 2)) and (left > inner).all()
    has_right_tests = np.array_equal(np.isnan(tree.threshold[inner]), n_categories[tree.attribute[inner]] >= 0)
    code_limits = np.repeat(n_categories[tree.attribute], tree.n_listed)
    has_known_codes = ((tree.listed >= 0) & (tree.listed < code_limits)).all()
    return bool(has_pairs and has_right_tests and has_known_codes and np.isfinite([tree.value, tree.gain]).all())
