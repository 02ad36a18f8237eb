"""The format of a tree's or a forest's model.json. `model_writer` writes it, and `model_reader` reads it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bspmine.algorithms.trees.json_arrays import parse_with_arrays
from bspmine.data.tables.table import Column
from costmodel.files import Document, PathLike

CRITERIA = ("gini", "entropy", "squared_error")
"""The criteria's names, in the order of their numbers."""
CHUNK_NUMBERS = 2**16
"""So many numbers are converted at a time, so that a large model is never held twice."""

_ARRAY_TYPES = {
    "attribute": np.int32,
    "threshold": np.float64,
    "missing_left": bool,
    "left": np.int32,
    "first": np.int64,
    "listed": np.int32,
    "sums": np.int64,
    "exponents": np.int16,
}


@dataclass
class TreeModelFile(Document):
    """The fields of the file. Each of `trees` has the arrays of a `Tree`, with the sums flattened.

    A threshold is null at a category, and "inf" above all numbers. In version 2 a sum is a whole number times 2 to the
    power of its element of the tree's `exponents`, which is exact and quick to write. Version 1 has whole sums and a
    `scale`, and is written wherever it can hold the model.

    `offset` and `trees` have no declared type, as the reader checks them itself.
    """

    KIND = "trees"
    VERSION = 2
    MADE_BY = "bspmine run"

    columns: list[Column]
    names: list[str]
    classes: list[str] | None
    criterion: str
    is_forest: bool
    offset: Any
    trees: Any
    scale: float | None = None
    decimals: list[tuple[int, str]] = field(default_factory=list)
    with_missing: list[int] | None = None

    @classmethod
    def parse(cls, path: PathLike) -> Any:
        """Return the file's JSON, with the trees' lists as arrays."""
        return parse_with_arrays(path, _ARRAY_TYPES)
