"""The cost of each strategy, under the labels of its supersteps. `counts.MEANINGS` explains the symbols."""

from sympy import IndexedBase, Max, Min, ceiling, floor, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.itemsets.counts import MEANINGS
from bspmine.algorithms.itemsets.share import RESIDENT_PART
from costmodel.collectives import allreduce
from costmodel.expressions import Expr, G, p, s, u
from costmodel.program import Repeat, Sequence, Superstep, Work

n, t, m, f, K, k, d, e, b, D, Q, M, R, B, U, N, Z, Y, H = symbols("n t m f K k d e b D Q M R B U N Z Y H")
C, L, P, J, W, V, X = map(IndexedBase, "CLPJWVX")

COUNTER = 4
PAIRS = f * (f - 1) / 2

_COUNT_ITEMS = Work("count_items", items=s * t)
_COUNT_PAIRS = [
    Work("build_dense", rows=d * s * n, items=d * s * t),
    Work("count_dense_pairs", words=s * D),
    Work("count_sparse_pairs", rows=e * s * n, items=e * s * t, pairs=s * Q, counters=PAIRS),
]
_SELECT_PAIRS = [Work("select_pairs", counters=PAIRS, itemsets=L[2])]
_BUILD_BITMAPS = [
    Work("plan_projection", candidates=C[3], pairs=L[2]),
    Work("project", rows=b * s * n, items=b * s * t, pairs=s * R, bits=s * B, words=s * U, bitmaps=M),
]


def _join(k: Expr) -> list[Work]:
    return [Work("most_children", nodes=L[k - 1]), Work("join_and_prune", prefixes=P[k], probes=J[k], candidates=C[k])]


def _count(k: Expr) -> list[Work]:
    return [
        Work("drop_dead_rows", words=s * X[k], candidates=C[k]),
        Work("count_support", prefixes=P[k], candidates=C[k], prefix_words=s * V[k], words=s * W[k]),
    ]


def _select(k: Expr) -> list[Work]:
    return [Work("plan_level", nodes=L[k - 1]), Work("select_level", nodes=L[k - 1], candidates=C[k], itemsets=L[k])]


# A GPU rank copies its rows in, and each exchange's counters out and back. If its rows or bitmaps outgrow their
# room, the rows stream through in parts at every level, and each part's bitmaps are built anew.
_ROWS = 4 * s * (t + n)
_FILL = RESIDENT_PART * Max(_ROWS, 8 * s * U) / G
_STREAMED_PARTS = u * Min(1, floor(_FILL)) * ceiling(4 * _FILL)
_UPLOAD = Work("await_rows", bytes=_ROWS)


def _staged(back: Expr, out: Expr) -> list[Work]:
    """The last exchange's counters return, and this one's leave."""
    return [Work("copy_in", bytes=COUNTER * back).called(u), Work("copy_out", bytes=COUNTER * out).called(u)]


def _streamed(*work: Work) -> list[Work]:
    return [each.called(_STREAMED_PARTS) for each in (_UPLOAD, *work)]


_REBUILD = [_COUNT_ITEMS, _COUNT_PAIRS[0]]
WRITING = Superstep("write", [Work("tabulate", itemsets=N, cells=Z), Work("write_csv", itemsets=N, cells=Z)])

# The rows stay throughout. MPI reduces the pairs through a buffer of its own; later the bitmaps, the
# candidates and the tree take their place, and last the tables that are written.
_MINING = Max(COUNTER * PAIRS * Min(p, 2), 9 * s * U + 20 * H + 16 * N, 12 * N + 4 * Z + 12 * Y)

COUNT_DISTRIBUTION = Cost(
    algorithm=Sequence(
        Superstep(
            "count 1",
            [_UPLOAD.called(u), _COUNT_ITEMS, Work("copy_out", bytes=COUNTER * m).called(u)],
            allreduce(m, COUNTER),
        ),
        Superstep(
            "count 2",
            [*_streamed(), *_COUNT_PAIRS, Work("copy_out", bytes=COUNTER * PAIRS).called(u)],
            allreduce(PAIRS, COUNTER),
        ),
        Superstep(
            "count 3",
            [*_SELECT_PAIRS, *_join(3), *_streamed(*_REBUILD), *_BUILD_BITMAPS, *_count(3), *_staged(PAIRS, C[3])],
            allreduce(C[3], COUNTER),
        ),
        Repeat(
            Superstep(
                "count {k}",
                [
                    *_select(k - 1),
                    *_join(k),
                    *_streamed(*_REBUILD, *_BUILD_BITMAPS),
                    *_count(k),
                    *_staged(C[k - 1], C[k]),
                ],
                allreduce(C[k], COUNTER),
            ),
            times=K - 3,
            index=k,
            first=4,
        ),
        Superstep("finish", [*_select(K), *_staged(C[K], 3 * N)]),
    ),
    writing=WRITING,
    memory=_ROWS + _MINING,
    symbols=MEANINGS,
)
