"""Agree on the categories of each column of text, and on which of those columns are ids and are left out.

A column is known by its *index* among those that are read. A rank has *forgotten* a column's names if they grew too
many, and then has only a summary of it, with an estimate of how many there are.

A column that was meant as numbers becomes text by one *stray* word, such as a typing error. It then looks like ids, so
each decision about ids first refuses such columns. Their *mixtures*, of numbers and of words, tell them apart.
"""

import math

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.names import name_order
from bspmine.data.tables.agreement import strays
from bspmine.data.tables.agreement.merging import NamesByColumn, allgather_names, local_names, partition_names
from bspmine.data.tables.agreement.passes import TablePasses
from bspmine.data.tables.agreement.warnings import warn_of_columns
from bspmine.data.tables.categories import bytes_of
from bspmine.data.tables.collector import name_allowance
from bspmine.data.tables.messages import ColumnMessages
from bspmine.data.tables.plan import MAX_ONE_HOT_CATEGORIES, ColumnPlan
from bspmine.data.tables.summary import distinct_values
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget

ID_LIKE_FROM = 50
"""A column of text is taken for ids if it has more categories than this, and than half its rows."""
MARGIN = 1.1
"""An estimate decides that a column is ids only if it is past the threshold by this factor, or six standard errors."""
_ROWS_PER_NAME = 1.5936
"""Rows that are drawn evenly from a set of names are half distinct when there are so many rows for each name."""
_MOST_DISTINCT = 0.95
"""Even in a tiny sample, a column is ids if this fraction of its cells differ. Some ids may be missing."""


def settle_categories(passes: TablePasses, threshold: float) -> tuple[set[int], NamesByColumn]:
    """Return the indices of the columns of ids, and the sorted categories of every other column of text.

    All ranks call this together. A column that has more names than the `threshold` is taken for ids.
    """
    if not passes.types.text:
        return set(), {}
    world = passes.world
    plan = passes.plan
    forgotten, with_numbers = passes.on_any_rank(
        [column.is_forgotten for column in passes.columns],
        [strays.has_undeclared_numbers(passes, index) for index in range(len(plan.wanted))],
    )
    mixtures = strays.gather_mixtures(passes, sorted(with_numbers))

    # Estimates decide about the forgotten columns that are plainly ids. The names of the others are needed after all.
    estimates = {index: _estimate_categories(passes, index) for index in sorted(forgotten)}
    like_ids = {index for index, estimate in estimates.items() if estimate > MARGIN * threshold}
    strays.refuse_strays(passes, mixtures, like_ids)
    ids = {index for index in like_ids if _may_be_left_out(plan, index)}
    if forgotten - ids:
        passes.read_again(passes.types._replace(need_names=passes.types.text, skipped=passes.positions(ids)))

    # Exact counts decide about the rest. They are taken before any rank holds all names, which may not fit.
    owned = partition_names(world, _names_to_merge(passes, ids), "categories")
    counts, sizes = _count_names(passes, owned)
    ids |= {index for index in np.flatnonzero(counts > threshold).tolist() if _may_be_left_out(plan, index)}
    strays.refuse_strays(passes, mixtures, ids)
    # The warning is given each count of ids. A column that was never counted has an upper bound instead.
    id_counts = {index: counts[index] or MARGIN * estimates[index] for index in sorted(ids)}
    counts[list(ids)] = 0
    sizes[list(ids)] = 0
    _check_limits(passes, counts, sizes)

    owned = {index: names for index, names in owned.items() if index not in ids}
    categories = allgather_names(world, owned, "all categories")
    for names in categories.values():
        names.sort(key=name_order)
    strays.refuse_target_with_units(passes, categories)  # Values such as "12 kg" were not meant as classes.
    strays.refuse_target_of_times(passes, categories)
    warn_of_columns(passes, id_counts, categories)
    return ids, categories


def id_threshold(plan: ColumnPlan, n_rows: int, fraction: float) -> float:
    """Return the most categories that a column can have without being taken for ids.

    All ranks have `n_rows` rows, which are a `fraction` of the source.
    """
    expected: float = n_rows // 2
    if fraction < 1:
        # A sample repeats its names less often than all rows do. This is how many distinct names it is expected to
        # have, if all rows are half distinct.
        rows_per_name = _ROWS_PER_NAME * fraction
        expected = n_rows * min(_MOST_DISTINCT, -math.expm1(-rows_per_name) / rows_per_name)
    threshold = max(ID_LIKE_FROM, expected)
    return min(threshold, MAX_ONE_HOT_CATEGORIES) if plan.is_one_hot else threshold


def _may_be_left_out(plan: ColumnPlan, index: int) -> bool:
    return plan.wanted[index] not in plan.categorical_by_user and not plan.is_target(index)


def _estimate_categories(passes: TablePasses, index: int) -> float:
    """Estimate a column's distinct names by HyperLogLog, whose registers merge by their maximum."""
    registers = passes.collector.summary_of(index).registers
    return distinct_values(passes.world.allreduce(registers, "max", label="distinct values"))


def _names_to_merge(passes: TablePasses, ids: set[int]) -> NamesByColumn:
    names = {index: local_names(column) for index, column in enumerate(passes.columns) if index not in ids}
    return {index: column_names for index, column_names in names.items() if column_names}


def _count_names(passes: TablePasses, owned: NamesByColumn) -> tuple[Array, Array]:
    """Return the number of each column's names on all ranks, and their bytes. Each name is `owned` by one rank."""
    totals = np.zeros((2, len(passes.columns)), np.int64)
    for index, names in owned.items():
        totals[:, index] = len(names), bytes_of(names)
    counts, sizes = passes.world.allreduce(totals, label="category counts")
    return counts, sizes


def _check_limits(passes: TablePasses, counts: Array, sizes: Array) -> None:
    """Refuse a column with too many categories, and names that take more bytes than a rank may spend on them."""
    for index in np.flatnonzero(counts).tolist():
        if counts[index] > passes.plan.max_categories(index):
            raise InputError(passes.messages.too_many_categories(index))
    check_names_fit(sizes, passes.world.budget, passes.messages)


def check_names_fit(sizes: Array, budget: MemoryBudget, messages: ColumnMessages) -> None:
    """Refuse a table if the names of its categories, which take these bytes in each column, exceed their allowance."""
    if sizes.sum() > name_allowance(budget):
        raise InputError(messages.names_too_large(int(sizes.argmax()), budget))
