"""The memory and the GPU's copies of the levels that all ranks count together, as under count distribution.

`formulas` explains the symbols. G is the bytes of a GPU.
"""

from sympy import Max, Min, ceiling, floor

from bspmine.algorithms.itemsets import formulas
from bspmine.algorithms.itemsets.chunks import GPU_DIVISOR, GPU_STREAM_DIVISOR
from bspmine.algorithms.itemsets.formulas import COUNTER_BYTES, LOCAL_ROW_BYTES, PAIRS, C, K, U, k, n, o, on_gpu, t
from bspmine.algorithms.itemsets.kernels.words import WORD_BYTES
from costmodel.expressions import G, p, s, u
from costmodel.program import Program, Repeat, Sequence, Superstep, Work

_TABLE_BYTES = COUNTER_BYTES * PAIRS * Min(p, 2)  # MPI reduces the table through a buffer of its own.
_INDEX_BYTES = 12 * formulas.c
_LIST_BYTES = 24 * formulas.Q_l / Max(formulas.a, 1)
_GROWING_TREE_BYTES = 16 * formulas.N

PAIRS_BYTES = (1 - o) * _TABLE_BYTES + o * s * (_INDEX_BYTES + _LIST_BYTES)
"""A rank's memory beyond its rows at level 2."""
LATER_LEVELS_BYTES = formulas.BITMAP_WORD_BYTES * s * U + formulas.CANDIDATE_BYTES * formulas.H + _GROWING_TREE_BYTES
"""The same from level 3 on."""

_GPU_FILL = GPU_DIVISOR * Max(LOCAL_ROW_BYTES, WORD_BYTES * s * U) / G
_IS_STREAMED = u * Min(1, floor(_GPU_FILL))
_STREAMED_CHUNKS = u * ceiling(GPU_STREAM_DIVISOR * _GPU_FILL)


def gpu_work(max_level: int) -> Program:
    """Return what only a GPU does. It is sent its rows, and the counters of each allreduce go out and back.

    If its rows or bitmaps outgrow it, the rows stream through it in chunks at every level, and the bitmaps of each
    chunk are built anew.
    """
    upload = Work("await_rows", bytes=LOCAL_ROW_BYTES)
    rebuilding = [
        Work("count_items", items=s * t),
        Work("build_dense", rows=s * n, items=s * t),
        Work("project", rows=s * n, items=s * t, words=s * U),
    ]
    table = on_gpu("count 2", copied_in=COUNTER_BYTES * PAIRS, copied_out=COUNTER_BYTES * PAIRS)
    counters = on_gpu("count {k}", copied_in=COUNTER_BYTES * C[k], copied_out=COUNTER_BYTES * C[k])
    levels = [
        formulas.COPY_FOR_ITEMS,
        Sequence(Repeat(table, 1 - o), Repeat(_if_streamed(upload), K - 1, k, first=2)),
        Repeat(counters, K - 2, k, first=3),
        Repeat(_if_streamed(*rebuilding), K - 3, k, first=4),
    ]
    return Sequence(*levels[:max_level])


def _if_streamed(*work: Work) -> Program:
    return Repeat(Superstep("count {k}", [call.called(_STREAMED_CHUNKS) for call in work]), _IS_STREAMED)
