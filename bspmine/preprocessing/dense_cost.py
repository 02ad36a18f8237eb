"""The formulas for dense rows that no dry run shows: their memory, their streaming from disk, and their scoring.

k-means and the networks share them. `dense_counts` has the symbols of streaming. Min(1, x) is 1 if there is any x.
"""

from fractions import Fraction

from sympy import Max, Min, Symbol, ceiling

from bspmine.data.tables.table import VALUES_BUDGET_DIVISOR
from bspmine.preprocessing.rows import BLOCK_BYTES, BLOCK_PART
from bspmine.preprocessing.sharding import ROUND_BYTES
from costmodel.collectives import allgather
from costmodel.expressions import Expr, p
from costmodel.program import Superstep, Work

WORD = 8
"""The bytes of an int64 or a float64."""

n_columns = Symbol("a")
spilled_bytes = Symbol("F_w")
loaded_bytes = Symbol("F_r")
loaded_blocks = Symbol("B_r")

KEPT_ROWS = Superstep("kept rows", [], allgather(1, WORD))
"""The ranks tell each other how many rows they keep, when some are held out."""

STREAMING = [
    Work("write_scratch", bytes=spilled_bytes).called(ceiling(spilled_bytes / BLOCK_BYTES)),
    Work("await_block", bytes=loaded_bytes).called(loaded_blocks),
]
"""The work on rows that do not fit in memory: writing them, and waiting for them in all passes. List it once."""


def with_held_out(n_used_rows: Expr, holdout: Fraction | None) -> Expr:
    """Return all rows of a table of which so many are not held out."""
    return n_used_rows / (1 - (holdout or 0))


def encoding_for_scores(n_rows: Expr, n_features: Expr) -> Work:
    """Return the work of making the features of so many rows, for a model to score. All columns count as numbers."""
    return Work("encode_rows", in_rows=0, in_columns=n_rows * n_columns, categories=0, features=n_rows * n_features)


def memory(n_rows: Expr, dense_bytes: Expr, budget_bytes: Expr | None, moved_bytes: Expr) -> Expr:
    """Return the bytes of a rank's shard of the table, of its dense rows, and of the buffers that those pass through.

    The table has `n_rows` in all, with any that are held out. A rank's dense rows take `dense_bytes` if they are in
    memory. `budget_bytes` is None if there is no memory limit. The limit itself is a good enough value for it.
    `moved_bytes` are those of the rows that a rank receives from the others.
    """
    shard_bytes = WORD * n_columns * n_rows / p
    exchange_buffers = 2 * Min(ROUND_BYTES, moved_bytes)
    if budget_bytes is None:
        return shard_bytes + dense_bytes + exchange_buffers
    is_on_disk = Min(1, loaded_blocks)
    # Streaming is allowed three blocks.
    streaming_buffers = is_on_disk * 3 * Min(BLOCK_BYTES, budget_bytes // BLOCK_PART)
    buffers = Max(streaming_buffers, Min(exchange_buffers, 2 * budget_bytes // BLOCK_PART))
    return Min(shard_bytes, budget_bytes // VALUES_BUDGET_DIVISOR) + (1 - is_on_disk) * dense_bytes + buffers
