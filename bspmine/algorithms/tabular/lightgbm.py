"""Write trees in LightGBM's text format, which LightGBM loads and SHAP explains.

LightGBM decides a node in its own way, so each test is translated:

- It sends a number left if it is at or below the threshold, so the threshold becomes the next float down.
- It sends a missing category right. Where that must go left, the children are swapped and the set is complemented.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from bspmine.algorithms.tabular.lightgbm_inputs import CategorySlots, category_slots
from bspmine.backend.arrays import Array, Flags, Floats, Int32s, Int64s
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Column
from bspmine.errors import warn

Objective = Literal["regression", "regression_l1", "binary", "multiclass", "average"]
"""How the trees' values become a prediction. Under "average" it is their mean, and the others are LightGBM's."""

_CATEGORICAL = 1
_DEFAULT_LEFT = 2
_MISSING_IS_NAN = 8
"""The bits of a node's `decision_type`."""

_ZERO = float(np.float32(1e-35))
"""LightGBM reads a value of this magnitude or less as 0."""

_RESERVED = re.compile(r'[\s\[\]{}":,=\\]')
"""These characters would end a name in the text, or in the JSON that LightGBM makes of it."""


class ExportedTree(NamedTuple):
    """A tree with one output, as arrays with an element for each node. Node 0 is the root.

    Attributes
    ----------
    attribute
        The attribute that a node tests, or -1 at a leaf.
    threshold
        A row goes left if its value is below this. It is NaN if the node tests a category.
    missing_left
        Whether a row whose value is missing goes left.
    left
        A node's left child. The right child is the next node.
    first, listed
        A row goes left if its category's code is among `listed[first[node]:first[node + 1]]`. The code after a column's
        last category stands for those that training never saw.
    value
        What a leaf adds to the output. A model's base score belongs in the values of its first trees.
    rows
        The training rows in a node. SHAP needs them to be positive, and a parent's to be the sum of its children's.
    weight, gain
        The weight of those rows, and how much the node's split lowered the loss.
    """

    attribute: Int32s
    threshold: Floats
    missing_left: Flags
    left: Int32s
    first: Int64s
    listed: Int32s
    value: Floats
    rows: Int64s
    weight: Floats
    gain: Floats


def lightgbm_text(schema: Schema, objective: Objective, trees: Iterable[ExportedTree], n_outputs: int = 1) -> str:
    """Return a model as the text that `lightgbm.Booster` loads.

    Parameters
    ----------
    schema
        The training table's columns.
    objective
        How the trees' values become a prediction.
    trees
        The trees, round by round. Each round has one tree for each output.
    n_outputs
        The number of classes under "multiclass", or of the values that are averaged.
    """
    columns = schema.attributes
    slots = {number: category_slots(column) for number, column in enumerate(columns) if column.categories is not None}
    trees = list(trees)
    _warn_of_tiny_thresholds(columns, trees)

    # LightGBM has a flag for averaging, but its SHAP values ignore that flag. So the values are divided here.
    divisor = len(trees) // n_outputs if objective == "average" else 1
    blocks = [_tree_text(number, tree, divisor, slots) for number, tree in enumerate(trees)]

    header = {
        "version": "v4",
        "num_class": n_outputs,
        "num_tree_per_iteration": n_outputs,
        "label_index": 0,
        "max_feature_idx": len(columns) - 1,
        **_objective_field(objective, n_outputs),
        "feature_names": " ".join(feature_names(columns)),
        "feature_infos": " ".join(_feature_info(slots.get(number)) for number in range(len(columns))),
        "tree_sizes": " ".join(str(len(block)) for block in blocks),
    }
    sections = ["tree\n", *_field_lines(header), "\n", *blocks, "end of trees\n\n"]
    if objective != "average":
        sections.append(f"parameters:\n[objective: {objective}]\n[num_class: {n_outputs}]\n\nend of parameters\n\n")
    sections.append(f"pandas_categorical:{json.dumps([column.labels for column in slots.values()])}\n")
    return "".join(sections)


def feature_names(columns: list[Column]) -> list[str]:
    """Return distinct names for the columns, with an underscore for each character that LightGBM does not take.

    >>> feature_names([Column("net pay", 0), Column("net,pay", 1)])
    ['net_pay', 'net_pay_']
    """
    names: dict[str, None] = {}
    for column in columns:
        printable = "".join(character if character.isprintable() else "_" for character in column.name)
        name = _RESERVED.sub("_", printable) or "_"
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _objective_field(objective: Objective, n_outputs: int) -> dict[str, str]:
    """Return the header's objective. Without one, LightGBM gives each output's sum as it is."""
    if objective == "average":
        return {}
    if objective == "binary":
        return {"objective": "binary sigmoid:1"}
    if objective == "multiclass":
        return {"objective": f"multiclass num_class:{n_outputs}"}
    return {"objective": objective}


def _feature_info(slots: CategorySlots | None) -> str:
    """Return the values that a column may have: a range of numbers, or each category's number."""
    if slots is None:
        return "[-inf:inf]"
    return ":".join(map(str, range(-1, len(slots.codes))))


def _warn_of_tiny_thresholds(columns: list[Column], trees: list[ExportedTree]) -> None:
    for tree in trees:
        magnitudes = np.abs(tree.threshold)
        is_tiny = (tree.attribute >= 0) & (magnitudes > 0) & (magnitudes <= _ZERO)
        if is_tiny.any():
            name = columns[tree.attribute[is_tiny][0]].name
            warn(
                f"column {name!r} is split between values that LightGBM reads as 0, as it does all within 1e-35 of 0, "
                "so some of its predictions will differ; scale the column up before training"
            )
            return


def _tree_text(number: int, tree: ExportedTree, divisor: int, slots: dict[int, CategorySlots]) -> str:
    """Return one tree's block. LightGBM numbers the inner nodes from 0, and the leaves from -1 downwards."""
    inner = np.flatnonzero(tree.attribute >= 0)
    leaves = np.flatnonzero(tree.attribute < 0)
    new_number = np.empty(len(tree.attribute), np.int64)
    new_number[inner] = np.arange(len(inner))
    new_number[leaves] = -1 - np.arange(len(leaves))

    is_categorical = np.isnan(tree.threshold[inner])
    missing_left = tree.missing_left[inner].astype(bool)
    is_swapped = is_categorical & missing_left
    decision_type = _MISSING_IS_NAN + np.where(is_categorical, _CATEGORICAL, _DEFAULT_LEFT * missing_left)

    # The threshold of a test of categories is the number of its bitset.
    bitsets = [_bitset(tree, node, slots[tree.attribute.item(node)]) for node in inner[is_categorical].tolist()]
    threshold = np.nextafter(tree.threshold[inner].astype(np.float64), -np.inf)
    threshold[is_categorical] = np.arange(len(bitsets))

    value = tree.value / divisor
    fields: dict[str, Any] = {
        "Tree": number,
        "num_leaves": len(leaves),
        "num_cat": len(bitsets),
        "split_feature": _joined(tree.attribute[inner]),
        "split_gain": _rounded(tree.gain[inner]),
        "threshold": _joined(threshold),
        "decision_type": _joined(decision_type),
        "left_child": _joined(new_number[tree.left[inner] + is_swapped]),
        "right_child": _joined(new_number[tree.left[inner] + ~is_swapped]),
        "leaf_value": _joined(value[leaves]),
        "leaf_weight": _joined(tree.weight[leaves]),
        "leaf_count": _joined(tree.rows[leaves].astype(np.int64)),
        "internal_value": _rounded(value[inner]),
        "internal_weight": _rounded(tree.weight[inner]),
        "internal_count": _joined(tree.rows[inner].astype(np.int64)),
    }
    if bitsets:
        fields["cat_boundaries"] = _joined(np.cumsum([0, *map(len, bitsets)]))
        fields["cat_threshold"] = _joined(np.concatenate(bitsets))
    fields |= {"is_linear": 0, "shrinkage": 1}
    return "".join(_field_lines(fields)) + "\n\n"


def _bitset(tree: ExportedTree, node: int, slots: CategorySlots) -> Array:
    """Return 32-bit words with a bit for each slot that does not go the way of the missing values."""
    is_listed = np.zeros(len(slots.codes), bool)
    is_listed[tree.listed[tree.first[node] : tree.first[node + 1]]] = True
    chosen = np.flatnonzero(is_listed[slots.codes] != tree.missing_left[node])
    bits = np.zeros(32 * (chosen.max(initial=0) // 32 + 1), bool)
    bits[chosen] = True
    return np.packbits(bits, bitorder="little").view("<u4")


def _field_lines(fields: dict[str, Any]) -> Iterator[str]:
    return (f"{name}={value}\n" for name, value in fields.items())


def _joined(numbers: Array) -> str:
    """Return numbers with all their digits."""
    return " ".join(map(repr, numbers.tolist()))


def _rounded(numbers: Array) -> str:
    """Return numbers that no prediction depends on, to the six digits that LightGBM itself keeps."""
    return " ".join(map("{:g}".format, numbers.tolist()))
