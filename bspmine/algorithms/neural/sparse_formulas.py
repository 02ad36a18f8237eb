"""What changes in a network's cost if the table is sparse, with z entries in an average row.

The pilot sees what kind of table it has, and asks each strategy's `cost` for the formulas of that kind.
"""

from sympy import Min, Symbol

from bspmine.algorithms.neural.settings import NetworkSettings
from bspmine.algorithms.tabular.scoring_cost import array_operations
from bspmine.data.tables.sparse_budget import COLUMN_BYTES
from bspmine.preprocessing.dense_cost import WORD
from bspmine.preprocessing.sparse_shards import INDEX_BYTES, POINTER_BYTES, shard_bytes
from costmodel.collectives import alltoall
from costmodel.expressions import Expr, p
from costmodel.program import Program, Repeat, Sequence, Superstep, Work

z = Symbol("z")

SUMMARY_BYTES = 400
"""Beside the table's own, a column takes so many bytes in its statistics and scaling, and in the model's document."""
_WRITTEN_COLUMN_FLOPS = 1_000_000
"""Writing a column's name and scaling as JSON takes as long as so many flops of a matrix product."""
_MOVED_ARRAYS = 4
"""Sparse rows move as their lengths, their targets, and their entries' columns and values."""
_ROUNDING_OPERATIONS = 8
"""Scoring takes so many operations on an entry to round it as a dense row's feature is."""


def moving_rows(itemsize: int) -> Program:
    """Return the supersteps in which a set of sparse rows moves, if few of them change their rank."""
    counts = Superstep("entry counts", [], alltoall(p - 1, WORD))
    return Sequence(counts, Repeat(Superstep("rows", [], alltoall(0, itemsize)), _MOVED_ARRAYS))


def writing_columns(n_columns: Expr) -> Program:
    """Return the work of describing so many columns in a model's file, which counts only in a wide table."""
    return Superstep("write", [Work("flops", flops=_WRITTEN_COLUMN_FLOPS * n_columns)])


def scoring_entries(n_rows: Expr, n_scored_rows: Expr, n_neurons: Expr) -> list[Work]:
    """Return the work of encoding so many rows, and of taking some through a first layer in float64."""
    scored_entries = n_scored_rows * z
    return [
        Work("encode_entries", entries=n_rows * z),
        array_operations(_ROUNDING_OPERATIONS * n_rows * z),
        Work("forward_sparse", entries=scored_entries, gathered=2 * scored_entries * n_neurons, values=0),
    ]


def rows_memory(
    settings: NetworkSettings, strategy: str, n_rows: Expr, n_used_rows: Expr, n_columns: Expr, fraction: Expr
) -> Expr:
    """Return the bytes of a rank's shard of the table, and of its encoded rows, which are this `fraction` of all.

    The table has `n_rows`, of which `n_used_rows` are trained or validated on.
    """
    row_bytes = POINTER_BYTES + WORD + z * (INDEX_BYTES + WORD)
    table_bytes = COLUMN_BYTES * n_columns + row_bytes * n_rows / p
    if settings.holdout or settings.validation_fraction(strategy):  # The rows that are used are then copied.
        table_bytes += row_bytes * n_used_rows / p

    # A rank encodes its own rows, which keep the table's column numbers. Only then do any rows move.
    encoded_bytes = shard_bytes(n_used_rows, n_used_rows * z, settings.itemsize)
    own_bytes = (encoded_bytes - INDEX_BYTES * n_used_rows * z) / p
    return table_bytes + own_bytes + Min(1, p - 1) * fraction * encoded_bytes
