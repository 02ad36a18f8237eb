"""Agree on which columns of numbers hold *codes*, whose leading zeros are a part of their names.

A number is *padded* if it begins with a zero and another digit. A column is *evenly* padded if all its numbers have at
least some width, which the padded ones have exactly. No two of its spellings are then the same number.
docs/tables.md has these rules as a table. All ranks call these functions together.
"""

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.agreement.categories import MARGIN
from bspmine.data.tables.agreement.passes import TablePasses
from bspmine.data.tables.labels import FEW_CLASSES
from bspmine.data.tables.summary import PackedCells, TextSummary, distinct_values
from bspmine.runtime.doubling import merge_arrays

_CODE_WIDTH = 5
"""Evenly padded numbers of this width are postal or account codes. Narrower ones are months, days or clock times."""
_MOST_DIGITS = 308
"""A float64 holds no higher power of ten."""
_NO_WIDTH = 2**62


def holds_codes(passes: TablePasses, index: int, id_threshold: float) -> bool:
    """Tell whether a column that has padded numbers holds codes. With over `id_threshold` values it would be ids."""
    plan = passes.plan
    if plan.is_target(index) and plan.task == "classify":
        return True

    world = passes.world
    padding = passes.columns[index].padding
    widths = [-padding.least_width, padding.most_width] if padding else [-_NO_WIDTH, 0]
    negated_least, width = world.allreduce(np.array(widths, np.int64), "max", label="padded widths").tolist()

    local_counts = np.array([padding.n_padded if padding else 0, 0, 0, 0], np.int64)
    for numbers in passes.collector.numbers_so_far(index):
        needs_padding = (numbers >= 0) & (numbers < 10.0 ** min(width - 1, _MOST_DIGITS))
        local_counts[1:] += needs_padding.sum(), (np.floor(numbers) < numbers).sum(), (numbers < 0).sum()
    n_padded, n_narrow, n_fractions, n_negative = world.allreduce(local_counts, label="padded numbers").tolist()

    if n_fractions:
        return False
    is_even = -negated_least == width and n_narrow <= n_padded
    if not is_even:
        return True
    if plan.is_target(index) and _has_few_values(passes, index):
        return True
    # Codes that hardly repeat would be left out as ids. They stay numbers, as ids without zeros do.
    return width >= _CODE_WIDTH and not n_negative and MARGIN * _estimate_values(passes, index) <= id_threshold


def _has_few_values(passes: TablePasses, index: int) -> bool:
    def merge(first: Array, second: Array) -> Array:
        return np.union1d(first, second)[: FEW_CLASSES + 1]

    distinct = np.empty(0)
    for numbers in passes.collector.numbers_so_far(index):
        distinct = merge(distinct, numbers[~np.isnan(numbers)])
    return len(merge_arrays(passes.world, distinct, merge, "padded labels")) <= FEW_CLASSES


def _estimate_values(passes: TablePasses, index: int) -> float:
    """Estimate a column's distinct numbers from the hashes of their bytes."""
    summary = TextSummary()
    for numbers in passes.collector.numbers_so_far(index):
        distinct = np.unique(numbers[~np.isnan(numbers)]).astype(np.float64)
        edges = distinct.itemsize * np.arange(len(distinct) + 1)
        summary.add(PackedCells.from_buffer(distinct.tobytes(), edges))
    return distinct_values(passes.world.allreduce(summary.registers, "max", label="distinct values"))
