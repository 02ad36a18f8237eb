"""Refuse a sparse table that does not fit in a rank's memory, as it is or once it is expanded."""

import shutil
import tempfile

from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.words import size

COLUMN_BYTES = 400
"""The memory that a column takes on every rank, in its name and its objects, whatever its entries are."""


def sparse_allowance(budget: MemoryBudget) -> int:
    """Return the bytes that a rank's sparse table may take. Under the user's limit, half is left for the algorithm."""
    return budget.bytes // 2 if budget.limit and not budget.is_implied else budget.bytes


def check_fits(where: str, row_bytes: float, n_columns: int, budget: MemoryBudget) -> None:
    """Refuse a table whose sparse rows take so many bytes on some rank, if they and its columns do not fit there."""
    column_bytes = COLUMN_BYTES * n_columns
    if column_bytes > sparse_allowance(budget):
        raise InputError(
            f"{where}: its {n_columns:,} columns take {size(column_bytes)} on every rank, which is too much for "
            f"{budget}; give more memory, or number the features without gaps"
        )
    if row_bytes + column_bytes > sparse_allowance(budget):
        raise InputError(
            f"{where}: its sparse rows must stay in memory, and are too many for {budget}; give more ranks or memory"
        )


def check_expansion_fits(
    table: Table, value_bytes: int, n_ranks: int, budget: MemoryBudget, n_columns: int | None = None
) -> None:
    """Refuse a sparse table for a family that holds at least so many bytes for each value, 0 or not.

    A small input may expand to far more than the machine has, which would otherwise show only after a long time.
    A family that expands only some columns gives their number.
    """
    if table.sparse is None:
        return
    n_columns = n_columns or table.sparse.n_columns
    rank_bytes = value_bytes * table.rows * n_columns // n_ranks
    if rank_bytes <= budget.bytes:
        return
    room = str(budget)
    remedy = "give more ranks, fewer columns, or --memory to keep them on the disk"
    if budget.limit:
        folder = budget.scratch or tempfile.gettempdir()
        if rank_bytes <= shutil.disk_usage(folder).free:
            return
        room = f"{budget} and for the disk of {folder}"
        remedy = "give fewer columns, or a larger --scratch"
    raise InputError(
        f"this algorithm expands the {table.rows:,} sparse rows of {n_columns:,} columns to "
        f"{size(rank_bytes)} a rank, which is too much for {room}; {remedy}"
    )
