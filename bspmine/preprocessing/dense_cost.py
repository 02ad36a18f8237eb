"""The pieces of cost formula for preprocessing, from which k-means and the networks build their strategies' costs.

A `Work` names a kernel and how many of each of its units the busiest rank does. A `Superstep` is some work and then an
exchange. `dense_counts.MEANINGS` says what each symbol counts. Min(1, x) is 1 if there is any x, and else 0.
"""

from fractions import Fraction

from sympy import Max, Min, Symbol, ceiling

from bspmine.data.tables.table import VALUES_BUDGET_DIVISOR
from bspmine.preprocessing.rows import BLOCK_BYTES, BLOCK_PART
from bspmine.preprocessing.sharding import ROUND_BYTES
from costmodel.collectives import Exchange, allgather, allreduce, alltoall
from costmodel.expressions import Expr, p
from costmodel.program import Program, Sequence, Superstep, Work
from costmodel.repetition import repeated_superstep

WORD = 8
"""The bytes of an int64 or a float64."""

n_columns = Symbol("a")
n_categories = Symbol("a_k")
n_rounds = Symbol("D_x")
moved_values = Symbol("X_x")
encoded_features = Symbol("E_f")
spilled_bytes = Symbol("F_w")
loaded_bytes = Symbol("F_r")
loaded_blocks = Symbol("B_r")

KEPT_ROWS = Superstep("kept rows", [], allgather(1, WORD))
"""The ranks tell each other how many rows they keep, when some are held out."""

_SUMMARISED = {"in_rows": Symbol("V_r"), "in_columns": Symbol("V_c")}
STATISTICS = Sequence(
    Superstep("ranges", [Work("column_ranges", **_SUMMARISED)], allreduce(3 * n_columns + n_categories, WORD)),
    Superstep("moments", [Work("column_moments", **_SUMMARISED)], allreduce(5 * n_columns, WORD)),
)
"""The supersteps of `statistics`. A column has three extremes and five sums."""

_ENCODE_ROWS = Work(
    "encode_rows", in_rows=Symbol("E_r"), in_columns=Symbol("E_n"), categories=Symbol("E_c"), features=encoded_features
)
_ENCODES_WITHOUT_MOVING = Min(1, encoded_features) * (1 - Min(1, n_rounds))
ENCODING = [
    _ENCODE_ROWS.called(_ENCODES_WITHOUT_MOVING),
    Work("write_scratch", bytes=spilled_bytes).called(ceiling(spilled_bytes / BLOCK_BYTES)),
]
"""The work of `dense_rows` that falls into the superstep after it. If rows move, `moving` has the encoding instead."""

LOADING = [Work("await_block", bytes=loaded_bytes).called(loaded_blocks)]
"""The waiting in all passes over rows that stream. A formula lists it once."""

STREAMING = [
    Work("write_scratch", bytes=spilled_bytes).called(ceiling(spilled_bytes / BLOCK_BYTES)),
    Work("await_block", bytes=loaded_bytes).called(loaded_blocks),
]
"""The work on rows that do not fit in memory: writing them, and waiting for them in all passes. List it once."""


def moving(value_bytes: int) -> Program:
    """Return the supersteps in which `dense_rows` moves rows between ranks. There are none if no rows move."""
    all_rounds = alltoall(moved_values, value_bytes)
    return repeated_superstep("rows", n_rounds, [_ENCODE_ROWS], alltoall(0, value_bytes), first_exchange=all_rounds)


def shuffling(local_rows: Expr, n_windows: Expr) -> Work:
    """Return the work of shuffling a rank's rows for one epoch of `Batches`."""
    return Work("shuffle_strata", rows=local_rows).called(n_windows)


def summing(size: Expr, n_terms: Expr) -> tuple[list[Work], Exchange]:
    """Return the work and the exchange of an `ExactSum` of `size` values, to which a rank adds so many arrays.

    The rounding is listed with the adding, though it falls into the next superstep.
    """
    work = [Work("add_exactly", values=size * n_terms).called(n_terms), Work("round_exact", values=size)]
    return work, allreduce(2 * size + 1, WORD)


def with_held_out(n_used_rows: Expr, holdout: Fraction | None) -> Expr:
    """Return all rows of a table of which so many are not held out."""
    return n_used_rows / (1 - (holdout or 0))


def encoding_for_scores(n_rows: Expr, n_features: Expr) -> Work:
    """Return the work of making the features of so many rows, for a model to score. All columns count as numbers."""
    return Work("encode_rows", in_rows=0, in_columns=n_rows * n_columns, categories=0, features=n_rows * n_features)


def memory(n_rows: Expr, dense_bytes: Expr, budget_bytes: int | None, moved_bytes: Expr = WORD * moved_values) -> Expr:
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
    streaming_buffers = is_on_disk * 3 * min(BLOCK_BYTES, budget_bytes // BLOCK_PART)
    buffers = Max(streaming_buffers, Min(exchange_buffers, 2 * budget_bytes // BLOCK_PART))
    return Min(shard_bytes, budget_bytes // VALUES_BUDGET_DIVISOR) + (1 - is_on_disk) * dense_bytes + buffers
