"""What a kernel asks of its node beyond one core's time: the bytes that it streams, and the work that threads divide.

Both follow from a kernel's code and not from the machine. So they are declared here by the kernel's name, and hold for
every profile, however old.
"""

from collections.abc import Callable, Mapping
from functools import partial

from costmodel.interpolation import Numbers, at_least

Units = Mapping[str, Numbers]

_ENTRY = 8
"""An entry of a tree's attribute list takes so many bytes, as does a word of a bitmap."""
_ITEM = 4
_FLOAT = 4

STREAMED_BYTES: dict[str, dict[str, float]] = {
    # Files and tables
    "fetch": {"bytes": 2},
    "read_scratch": {"bytes": 2},
    "write_scratch": {"bytes": 2},
    "collect_numbers": {"cells": 2 * _FLOAT},
    "encode_rows": {"in_rows": _FLOAT, "in_columns": _FLOAT, "categories": _ITEM, "features": _FLOAT},
    "column_ranges": {"in_rows": _FLOAT, "in_columns": _FLOAT},
    "column_moments": {"in_rows": _FLOAT, "in_columns": _FLOAT},
    # Itemsets
    "count_items": {"items": _ITEM},
    "build_dense": {"items": _ITEM},
    "pack_rows": {"items": _ITEM, "cells": _ITEM},
    "unpack_rows": {"cells": 2 * _ITEM},
    "measure_visits": {"cells": _ITEM},
    "select_pairs": {"counters": _ITEM},
    # Trees
    "as_words": {"values": _FLOAT + _ENTRY},
    "find_buckets": {"values": _ENTRY},
    "distribute_values": {"values": 3 * _ENTRY},
    "unzip_pairs": {"entries": 4 * _ENTRY},
    "key_words": {"entries": 2 * _ENTRY},
    "sort_words": {"entries": 2 * _ENTRY},
    "make_list": {"entries": 2 * _ENTRY},
    "make_bucket_list": {"entries": 3 * _ENTRY},
    "sum_lists": {"entries": _ENTRY},
    "scan_lists": {"entries": _ENTRY},
    "list_runs": {"entries": _ENTRY},
    "mark_rows": {"entries": _ENTRY},
    "measure_sides": {"entries": _ENTRY},
    "partition_lists": {"entries": 2 * _ENTRY},
    "copy_segments": {"entries": 2 * _ENTRY},
    # Boosting: a row has its place in the order, a score, a target, a weight and a pair of gradients.
    "bin_rows": {"values": _FLOAT + 1},
    "transpose_bins": {"values": 2},
    "sum_histograms": {"rows": _ITEM + _ENTRY, "values": 1},
    "mark_left_rows": {"rows": _ITEM + 1},
    "move_marked_rows": {"rows": 2 * _ITEM},
    "add_leaf_values": {"rows": 2 * _ITEM + 2 * _ENTRY},
    "logistic_gradients": {"rows": 3 * _ENTRY + _FLOAT},
    "regression_gradients": {"rows": 3 * _ENTRY + _FLOAT},
    "softmax_gradients": {"rows": _ENTRY + _FLOAT, "scores": 2 * _ENTRY},
    # k-means: a row has a label and a margin, which are read, or a key, which is read and written.
    "search_rows": {"rows": _ITEM + _FLOAT, "values": _FLOAT},
    "measure_rows": {"rows": 2 * _ENTRY, "bytes": 1},
    # Networks: a step reads a gradient, and reads and writes a weight and its moments.
    "pick_rows": {"values": _FLOAT},
    "lift_rows": {"values": _FLOAT},
    "forward_layer": {"weights": _FLOAT},
    "backward_layer": {"weights": _FLOAT},
    "propagate": {"inputs": _FLOAT},
    "pass_gaussians": {"inputs": _FLOAT},
    "step_weights": {"weights": 3 * _FLOAT, "moments": 2 * _FLOAT},
    "add_parts": {"values": _FLOAT},
    # Rules
    "count_matches": {"read": _ENTRY},
}
"""The bytes that one unit of a kernel must read or write in arrays that grow with the data or the model.

They are lower bounds: a float counts as a float32, and what a kernel reads again from a tile is left out.
"""
_BY_DEFAULT = {"bytes": 1}
"""Any other kernel, such as a sketch's or a plug-in's, streams its unit `bytes` if it has one."""

PRODUCTS = "products"
LISTS = "lists"
"""Threads divide two kinds of work: BLAS's matrix products, and the passes by which trees grow."""
TYPICAL_SERIAL_FRACTIONS = {PRODUCTS: 0.06, LISTS: 0.4}
"""These stand in for the fractions that a profile lacks. They are the least that two threads were measured to have."""

LIST_KERNELS = ("sum_lists", "scan_lists", "list_runs", "partition_lists")
_BLOCK_KERNELS = (
    *("choose_edges", "choose_categories", "bin_rows", "bin_numbers", "bin_categories"),
    *("sum_histograms", "search_histograms", "mark_left_rows", "move_marked_rows", "add_leaf_values", "weigh_digits"),
    *("logistic_gradients", "softmax_gradients", "regression_gradients", "largest_residuals", "total_gradients"),
)
"""The passes of boosting are as short as those over lists, and threads are taken to divide them as well."""
_KERNELS_OF_SKETCHES = ("flops", "bytes")
LARGE_MULTIPLY_ADDS = 2**24
LARGE_SIDE = 128
"""A network's product goes to BLAS only if it has so many multiply-adds, and none of its sides is below this."""


def streamed_bytes(kernel: str, units: Units) -> Numbers:
    """Return the bytes that a kernel reads and writes for this work.

    >>> streamed_bytes("partition_lists", {"segments": 5, "entries": 1000})
    16000
    """
    bytes_per_unit = STREAMED_BYTES.get(kernel, _BY_DEFAULT)
    return sum(n_bytes * units.get(unit, 0) for unit, n_bytes in bytes_per_unit.items())


def threaded_work(kernel: str, units: Units, calls: Numbers) -> tuple[str, Units]:
    """Return the kind of a kernel's threaded work, and the amounts of the units that its rank's threads divide."""
    if kernel in LIST_KERNELS or kernel in _BLOCK_KERNELS:
        return LISTS, units
    if kernel in _KERNELS_OF_SKETCHES:
        return PRODUCTS, units
    if kernel in _HAS_LARGE_PRODUCTS and PRODUCTS in units:
        return PRODUCTS, {PRODUCTS: units[PRODUCTS] * _HAS_LARGE_PRODUCTS[kernel](units, calls)}
    return PRODUCTS, {}


def _products_per(unit: str, units: Units) -> Numbers:
    return units[PRODUCTS] / at_least(units.get(unit, 0), 1)


def _is_large_call(side_from: str, units: Units, calls: Numbers) -> Numbers:
    """Judge the average call that multiplies a batch with one layer, or with a rank's centres of an RBF network.

    The products for each of the unit `side_from` are the side that may be too short, beside the rows.
    """
    n_rows = _products_per("weights", units)
    side = _products_per(side_from, units)
    multiply_adds = units[PRODUCTS] / at_least(calls, 1)
    return (n_rows >= LARGE_SIDE) & (side >= LARGE_SIDE) & (multiply_adds >= LARGE_MULTIPLY_ADDS)


def _is_large_pass(units: Units, _calls: Numbers) -> Numbers:
    """Judge the average layer of a pass through a whole perceptron."""
    n_rows = _products_per("weights", units)
    return (n_rows >= LARGE_SIDE) & (_products_per("layers", units) >= LARGE_MULTIPLY_ADDS)


def _is_large_rbf_pass(units: Units, _calls: Numbers) -> Numbers:
    """Judge the product of a tile, which has `LARGE_SIDE` rows, with all centres. It is made forwards and backwards."""
    n_rows = _products_per("weights", units)
    n_inputs = _products_per("activations", units)
    n_neurons = _products_per("inputs", units) / 2
    multiply_adds = LARGE_SIDE * n_inputs * n_neurons
    return (n_rows >= LARGE_SIDE) & (n_inputs >= LARGE_SIDE) & (multiply_adds >= LARGE_MULTIPLY_ADDS)


_HAS_LARGE_PRODUCTS: dict[str, Callable[[Units, Numbers], Numbers]] = {
    "forward_layer": partial(_is_large_call, "inputs"),
    "backward_layer": partial(_is_large_call, "inputs"),
    "propagate": _is_large_pass,
    "forward_gaussians": partial(_is_large_call, "activations"),
    "backward_gaussians": partial(_is_large_call, "activations"),
    "pass_gaussians": _is_large_rbf_pass,
}
