"""Write model.json, in the format that `model_format` describes.

A model may have millions of nodes, so its arrays are turned into text a chunk at a time, and whole numbers by compiled
code. A sum that is not whole is written exactly, as a mantissa and an exponent.
"""

import json
from collections.abc import Iterator
from typing import TextIO

import numpy as np
from numba import uint64

from bspmine.algorithms.trees import model_format
from bspmine.algorithms.trees.fitted import FittedTrees
from bspmine.algorithms.trees.kernels import WORKLOAD
from bspmine.algorithms.trees.model_format import CRITERIA, TreeModelFile
from bspmine.algorithms.trees.tree import NODE_WORDS, Tree
from bspmine.backend.arrays import Array, Bytes, Floats, Int64s
from bspmine.backend.intrinsics import trailing_zeros
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from costmodel.files import PathLike, writing_text

_ZERO = ord("0")
_MINUS = ord("-")
_COMMA = ord(",")
_MAX_NUMBER_LETTERS = 21
"""An int64 has at most 19 digits, a sign and a comma."""

_MANTISSA_BITS = 52
_MANTISSA_MASK = 2**_MANTISSA_BITS - 1
_EXPONENT_BIAS = 1023 + _MANTISSA_BITS
"""A float64 is its mantissa, read as a whole number, times 2 to the power of its stored exponent less this."""
_MAX_EXACT_WHOLE = 2.0**53


@kernel("cells", workload=WORKLOAD)
def write_model(model: FittedTrees, path: PathLike) -> tuple[None, tuple[int]]:
    """Write a model's file. It counts the numbers of all nodes."""
    are_whole = (is_whole for tree in model.trees for _, _, is_whole in _decomposed_sums(tree))
    has_exponents = not model.classes or not all(are_whole)
    with writing_text(path) as file:
        file.write(_header(model, has_exponents))
        for number, tree in enumerate(model.trees):
            file.write(",\n" if number else "\n")
            _write_tree(file, tree, has_exponents)
        file.write("]}\n")
    n_cells = sum(NODE_WORDS * len(tree.left) + tree.sums.size for tree in model.trees)
    return None, (n_cells,)


def _header(model: FittedTrees, has_exponents: bool) -> str:
    """Return a file's text up to its first tree."""
    schema = model.schema
    criterion = CRITERIA[model.criterion]
    document = TreeModelFile(schema.columns, schema.names, model.classes, criterion, model.is_forest, model.offset, [])
    fields = document.as_stored()
    del fields["trees"], fields["scale"], fields["decimals"], fields["with_missing"]
    if not has_exponents:
        fields["format"] = f"bspmine-{TreeModelFile.KIND}/1"
        fields["scale"] = 1.0
    if schema.decimals:
        fields["decimals"] = schema.decimals
    if model.with_missing is not None:
        fields["with_missing"] = model.with_missing
    fields["trees"] = []
    return json.dumps(fields).removesuffix("]}")


def _write_tree(file: TextIO, tree: Tree, has_exponents: bool) -> None:
    chunks_by_name = {name: _chunks(array) for name, array in tree._asdict().items()}
    if has_exponents:
        chunks_by_name["sums"] = (mantissas for mantissas, _, _ in _decomposed_sums(tree))
        chunks_by_name["exponents"] = (exponents for _, exponents, _ in _decomposed_sums(tree))
    else:
        chunks_by_name["sums"] = (sums.astype(np.int64) for sums in _chunks(tree.sums))
    opening = "{"
    for name, chunks in chunks_by_name.items():
        file.write(f'{opening}"{name}":[')
        for index, chunk in enumerate(chunks):
            if index:
                file.write(",")
            file.write(_as_json(chunk))
        opening = "],\n"
    file.write("]}")


def _chunks(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1)
    step = model_format.CHUNK_NUMBERS
    return (flat[first : first + step] for first in range(0, len(flat), step))


def _decomposed_sums(tree: Tree) -> Iterator[tuple[Int64s, Int64s, bool]]:
    """Yield the mantissas and the exponents of each chunk of a tree's sums, and whether all of those are whole."""
    for sums in _chunks(tree.sums):
        mantissas, exponents = np.empty((2, len(sums)), np.int64)
        are_whole = _decompose(sums, mantissas, exponents)
        yield mantissas, exponents, are_whole


def _as_json(numbers: Array) -> str:
    """Return some numbers as JSON, with commas between them and no brackets."""
    if numbers.dtype.kind == "f":
        text = json.dumps(numbers.tolist(), separators=(",", ":"))
        return text[1:-1].replace("NaN", "null").replace("Infinity", '"inf"')
    letters = np.empty(_MAX_NUMBER_LETTERS * len(numbers), np.uint8)
    first_comma = _format_integers(numbers.astype(np.int64, copy=False), letters)
    return str(letters[first_comma + 1 :].data, "ascii")


@compiled
def _format_integers(numbers: Int64s, out: Bytes) -> int:
    """Write each number with a comma before it, from the end of `out` backwards. Return where the text begins."""
    start = len(out)
    for i in range(len(numbers) - 1, -1, -1):
        magnitude = uint64(abs(numbers[i]))
        end = start
        while magnitude or start == end:
            start -= 1
            out[unsigned(start)] = uint64(_ZERO) + magnitude % uint64(10)
            magnitude //= uint64(10)
        if numbers[i] < 0:
            start -= 1
            out[unsigned(start)] = _MINUS
        start -= 1
        out[unsigned(start)] = _COMMA
    return start


@compiled
def _decompose(values: Floats, mantissas: Int64s, exponents: Int64s) -> bool:
    """Write each value as mantissa × 2**exponent. Return whether all are whole, and so have an exponent of 0."""
    are_whole = True
    for i in range(len(values)):
        if abs(values[i]) < _MAX_EXACT_WHOLE and np.int64(values[i]) == values[i]:
            mantissas[i] = np.int64(values[i])
            exponents[i] = 0
            continue
        bits = np.float64(abs(values[i])).view(np.int64)
        stored_exponent = bits >> _MANTISSA_BITS
        mantissa = bits & _MANTISSA_MASK
        if stored_exponent > 0:
            mantissa |= 1 << _MANTISSA_BITS
        else:
            stored_exponent += 1  # A subnormal number has no leading 1, and the exponent of the least normal one.
        n_zeros = np.int64(trailing_zeros(uint64(mantissa)))
        mantissas[i] = mantissa >> n_zeros if values[i] > 0 else -(mantissa >> n_zeros)
        exponents[i] = stored_exponent - _EXPONENT_BIAS + n_zeros
        are_whole = False
    return are_whole
