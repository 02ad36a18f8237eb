"""The cost of each strategy, under the labels of its supersteps. `counts.MEANINGS` explains the symbols."""

from sympy import IndexedBase, Max, Min, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.itemsets.counts import MEANINGS
from costmodel.collectives import allreduce
from costmodel.expressions import Expr, p, s
from costmodel.program import Repeat, Sequence, Superstep, Work

n, t, m, f, K, k, d, e, b, D, Q, M, R, B, U, N, Z, Y, H = symbols("n t m f K k d e b D Q M R B U N Z Y H")
C, L, P, J, W, V, X = map(IndexedBase, "CLPJWVX")

COUNTER = 4
PAIRS = f * (f - 1) / 2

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
    return [Work("join_and_prune", prefixes=P[k], probes=J[k], candidates=C[k])]


def _count(k: Expr) -> list[Work]:
    return [
        Work("drop_dead_rows", words=s * X[k], candidates=C[k]),
        Work("count_support", prefixes=P[k], candidates=C[k], prefix_words=s * V[k], words=s * W[k]),
    ]


def _select(k: Expr) -> list[Work]:
    return [Work("plan_level", nodes=L[k - 1]), Work("select_level", nodes=L[k - 1], candidates=C[k], itemsets=L[k])]


WRITING = Superstep("write", [Work("tabulate", itemsets=N, cells=Z), Work("write_csv", itemsets=N, cells=Z)])

# The rows stay throughout. MPI reduces the pairs through a buffer of its own; later the bitmaps, the
# candidates and the tree take their place, and last the tables that are written.
_ROWS = 4 * s * (t + n)
_MINING = Max(COUNTER * PAIRS * Min(p, 2), 9 * s * U + 20 * H + 16 * N, 12 * N + 4 * Z + 12 * Y)

COUNT_DISTRIBUTION = Cost(
    algorithm=Sequence(
        Superstep("count 1", [Work("count_items", items=s * t)], allreduce(m, COUNTER)),
        Superstep("count 2", _COUNT_PAIRS, allreduce(PAIRS, COUNTER)),
        Superstep("count 3", _SELECT_PAIRS + _join(3) + _BUILD_BITMAPS + _count(3), allreduce(C[3], COUNTER)),
        Repeat(
            Superstep("count {k}", _select(k - 1) + _join(k) + _count(k), allreduce(C[k], COUNTER)),
            times=K - 3,
            index=k,
            first=4,
        ),
        Superstep("finish", _select(K)),
    ),
    writing=WRITING,
    memory=_ROWS + _MINING,
    symbols=MEANINGS,
)
