"""A model's files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numba import uint64

from bspmine.algorithms.trees import EXPORTS, export, sql
from bspmine.algorithms.trees.kernels import WORKLOAD
from bspmine.algorithms.trees.model import Model
from bspmine.algorithms.trees.tree import Tree
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Column
from bspmine.device.arrays import Array, Bytes, Int64s
from bspmine.device.jit import at, compiled
from bspmine.device.kernel import kernel
from costmodel.files import Document, PathLike, checking, writing_text

CRITERIA = "gini", "entropy", "squared_error"
_ZERO, _MINUS, _COMMA = b"0-,"
_TYPES = np.int32, np.float64, bool, np.int32, np.int64, np.int32, np.int64


@dataclass
class Stored(Document):
    """Each of `trees` has the arrays of a `Tree`. A threshold is null at a category, and "inf" above all numbers."""

    KIND = "trees"
    MADE_BY = "bspmine run"

    columns: list[Column]
    names: list[str]
    classes: list[str] | None
    criterion: str
    is_forest: bool
    offset: Any
    scale: float
    trees: Any
    decimals: list[tuple[int, str]] = field(default_factory=list)


@compiled
def _spell(numbers: Int64s, out: Bytes) -> int:
    """Each with a comma before it, from the end of `out` backwards. Returns where they begin."""
    place = len(out)
    for i in range(len(numbers) - 1, -1, -1):
        rest, end = uint64(abs(numbers[i])), place
        while rest or place == end:
            out[at(place - 1)] = uint64(_ZERO) + rest % uint64(10)
            place, rest = place - 1, rest // uint64(10)
        if numbers[i] < 0:
            out[at(place - 1)], place = _MINUS, place - 1
        out[at(place - 1)], place = _COMMA, place - 1
    return place


def _as_json(array: Array) -> str:
    if array.dtype.kind == "f":
        return json.dumps(array.tolist(), separators=(",", ":")).replace("NaN", "null").replace("Infinity", '"inf"')
    out = np.empty(21 * len(array), np.uint8)
    return f"[{str(out[_spell(array.astype(np.int64), out) + 1 :].data, 'ascii')}]"


@kernel("cells", workload=WORKLOAD)
def write_model(model: Model, path: PathLike) -> tuple[None, tuple[int]]:
    schema, criterion = model.schema, CRITERIA[model.criterion]
    stored = Stored(
        schema.columns, schema.names, model.classes, criterion, model.is_forest, model.offset, model.scale, []
    )
    fields = stored.as_stored()
    del fields["decimals"], fields["trees"]
    if schema.decimals:
        fields["decimals"] = schema.decimals
    head = json.dumps(fields | {"trees": []}).removesuffix("]}")
    with writing_text(path) as file:
        file.write(head)
        for number, tree in enumerate(model.trees):
            arrays = tree._replace(missing_left=tree.missing_left.view(np.uint8), sums=tree.sums.ravel())._asdict()
            text = ",\n".join(f'"{name}":{_as_json(array)}' for name, array in arrays.items())
            file.write(f"{',' * (number > 0)}\n{{{text}}}")
        file.write("]}\n")
    return None, (sum(5 * len(tree.left) + tree.sums.size for tree in model.trees),)


@kernel("nodes", workload=WORKLOAD)
def write_exports(model: Model, folder: Path) -> tuple[None, tuple[int]]:
    tree = model.trees[0]
    for name, lines in zip(
        EXPORTS, (export.text_lines(model, tree), sql.tree_lines(model, tree), [model.to_svg()]), strict=True
    ):
        with writing_text(folder / name) as file:
            file.writelines(lines)
    return None, (model.n_nodes,)


def save(model: Model, folder: Path) -> dict[str, Any]:
    """Write the model's files, and return its summary for run.json."""
    write_model(model, folder / "model.json")
    if not model.is_forest:
        write_exports(model, folder)
    return {
        "task": "classify" if model.classes else "regress",
        "classes": model.classes,
        "trees": len(model.trees),
        "nodes": model.n_nodes,
        "leaves": (model.n_nodes + len(model.trees)) // 2,
        "depth": model.depth,
        "importances": model.importances,
        **model.scores,
    }


def load(folder: Path, summary: dict[str, Any]) -> Model:
    model = open_model(folder / "model.json")
    model.take_scores(summary)
    return model


def open_model(path: PathLike) -> Model:
    """Open a file that `Model.save` wrote, or a run's model.json. A damaged file raises `FormatError`."""
    stored = Stored.load(path)
    with checking(path):
        width, kinds = 1 + max(2, len(stored.classes or ())), [len(c.categories or ()) for c in stored.columns[:-1]]
        trees = [
            _checked(
                Tree(*(np.array(each[name], kind) for name, kind in zip(Tree._fields, _TYPES, strict=True))),
                width,
                kinds,
            )
            for each in stored.trees
        ]
        if not trees or not stored.scale or any(column.position >= len(stored.names) for column in stored.columns):
            raise ValueError
        criterion, offset = CRITERIA.index(stored.criterion), float(stored.offset)
    schema = Schema(stored.columns, stored.names, decimals=tuple(stored.decimals))
    return Model(schema, stored.classes, criterion, trees, stored.is_forest, offset, stored.scale)


def _checked(tree: Tree, width: int, kinds: list[int]) -> Tree:
    """Compiled code walks a tree with no checks of its own."""
    nodes, inner = len(tree.left), np.flatnonzero(tree.attribute >= 0)
    shapes = [array.shape for array in tree]
    if not (
        shapes == [*[(nodes,)] * 4, (nodes + 1,), (tree.first[-1],), (nodes * width,)]
        and np.array_equal(np.sort(tree.left[inner]), np.arange(1, nodes, 2))
        and nodes % 2
        and (tree.left[inner] > inner).all()
        and tree.attribute.max() < len(kinds)
        and (np.diff(tree.first, prepend=0) >= 0).all()
        and ((tree.listed >= 0) & (tree.listed < np.repeat(np.take(kinds, tree.attribute), np.diff(tree.first)))).all()
    ):
        raise ValueError
    return tree._replace(sums=tree.sums.reshape(nodes, width))
