"""The memory that k-means takes for its centres, which every rank holds whole, and what that leaves for the rows.

A *cell* is one feature of one centre. The budget is what a rank may fill with data. It has a limit if the user gave
--memory, and then the peak must fit. Without one, only a job that is plainly too large is refused.
"""

from bspmine.preprocessing.rows import held_bytes
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.words import plural, size

CELL_BYTES = 80
"""The iterations take so much for each cell, in sums, means and their copies."""
_PEAK_CELL_BYTES = 120
"""The start takes more for a moment, as it has eight candidates for each centre."""
SPARSE_CELL_BYTES = 48
"""Beside sparse rows, the iterations take so much for each cell: two sets of sums, and two of centres."""
_PEAK_SPARSE_CELL_BYTES = 96
"""Their start expands no candidate. Their peak comes if nearly all clusters are refilled at once."""
SPARSE_FEATURE_BYTES = 700
"""Each column of a sparse table takes so much in its name, its statistics, and the last group of centres."""
_SPARE_CENTRES = 6
"""The start's spare candidates and a search's tile of rows count as so many more centres."""
_SPARE_FEATURES = 6
"""A candidate's scores, mass and distances count as so many more features."""
_DEEP_WORD_BYTES = 32
"""Each extra word that the exact sums need for a column with far outliers takes so much, with its copies."""


def _peak_bytes(n_clusters: int, width: int, extra_sum_words: int) -> int:
    """Return the most that a rank holds at once, beside its rows and what it keeps for each of them."""
    n_cells = (n_clusters + _SPARE_CENTRES) * (width + _SPARE_FEATURES)
    return _PEAK_CELL_BYTES * n_cells + _DEEP_WORD_BYTES * n_clusters * extra_sum_words


def _bytes_for_centres_and_rows(budget: MemoryBudget) -> int:
    """Return three quarters of the budget. The table has an eighth, and so do the rows' labels and bounds."""
    return 3 * budget.bytes // 4


def shortage(n_clusters: int, width: int, budget: MemoryBudget, extra_sum_words: int = 0) -> str | None:
    """Return a sentence that says why so many centres of this width do not fit, or None if they do."""
    if budget.limit:
        needed = _peak_bytes(n_clusters, width, extra_sum_words)
        available = _bytes_for_centres_and_rows(budget)
    else:
        needed = CELL_BYTES * n_clusters * width
        available = budget.bytes // 2
    if needed <= available:
        return None
    centres = f"{plural(n_clusters, 'centre')} of {plural(width, 'feature')}"
    return f"{centres} need {size(needed)} on each rank, which has {size(available)} for them"


def sparse_shortage(
    n_clusters: int, width: int, rows_bytes: float, budget: MemoryBudget, extra_sum_words: int = 0
) -> str | None:
    """Return why the centres do not fit beside so many bytes of sparse rows, or None if they do."""
    cell_bytes = _PEAK_SPARSE_CELL_BYTES if budget.limit else SPARSE_CELL_BYTES
    needed = (cell_bytes * n_clusters + SPARSE_FEATURE_BYTES) * width + _DEEP_WORD_BYTES * n_clusters * extra_sum_words
    if needed + rows_bytes <= budget.bytes:
        return None
    centres = f"{plural(n_clusters, 'centre')} of {plural(width, 'feature')}"
    return (
        f"{centres} need {size(needed)} on each rank and its sparse rows {size(rows_bytes)}, "
        f"but it has {size(budget.bytes)} for both"
    )


def allowance_for_rows(n_clusters: int, width: int, budget: MemoryBudget, extra_sum_words: int = 0) -> int:
    """Return the most bytes of dense rows that stay in memory beside these centres."""
    if not budget.limit:
        return held_bytes(budget)
    left_by_centres = _bytes_for_centres_and_rows(budget) - _peak_bytes(n_clusters, width, extra_sum_words)
    return max(0, min(held_bytes(budget), left_by_centres))
