"""The symbols of Apriori's formulas, and the parts of the cost that all strategies share.

Each strategy's `cost` states its own exchanges and its memory. Its kernel work is inferred from `dry_runs`. A *class*
holds the itemsets that begin with the same item, and a *cell* is an entry of the packed form in which rows travel. The
cost model adds p for the ranks, s for the slowest rank's fraction of the rows, and u, which is 1 on a GPU and else 0.
"""

from sympy import IndexedBase, Max, Min, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.data.baskets.blocks import MOST_SLAB_ENTRIES, SLAB_GROWTH
from costmodel.collectives import allgather, allreduce
from costmodel.expressions import Expr, g, p, s, u
from costmodel.program import Program, Repeat, Sequence, Superstep, Work

MEANINGS = {
    "n": "baskets",
    "t": "items in all baskets",
    "m": "distinct items",
    "f": "frequent items",
    "K": "levels that the ranks count together; without a limit at least 3, of which the last finds nothing",
    "C": "candidates counted at level k ≥ 3",
    "o": "1 if the pairs that occur are listed, and 0 if all are counted in a table",
    "z": "1 if the search starts from bitmaps, and 0 if from packed rows",
    "x": "the fraction of the work in the heaviest class",
    "T": "the most cells that a rank sends or receives in each round",
    "T_c": "the most packed cells that a rank has",
    "T_v": "the most vectors of 256 rows that a rank has",
    "T_g": "the most words of itemsets that a rank has",
    # These are for the memory and for writing.
    "c": "cells of all packed rows: their lengths and frequent items",
    "c_o": "cells that the busiest rank gets for its classes",
    "Q_l": "pairs listed",
    "U": "words in the bitmaps of sparse items",
    "U_o": "words in the bitmaps of classes that ranks finish alone",
    "H": "candidates at the level that has the most",
    "C_o": "candidates of classes that ranks finish alone",
    "N": "itemsets found",
    "Z": "items in them all",
    "Y": "items in the itemsets of the largest level",
    "N_g": "words of all ranks' itemsets, as they are gathered",
    "N_w": "itemsets written",
    "Z_w": "items in them all",
    "N_r": "rules",
    # These matter under a limit on memory.
    "a": "bands of classes whose pairs are listed",
    "r": "rounds in which a rank's rows leave it",
    "A": "batches before level k; in count distribution, without each level's first",
    "C_b": "candidates in batch j",
    "C_l": "candidates of level k that are not in its first batch",
    "F_r": "bytes that the busiest rank reads from its scratch files",
    "F_w": "bytes that it writes to them",
}

GROWING = frozenset({"n", "t", "c", "c_o", "U", "U_o", "T", "T_c", "T_v", "F_r", "F_w"})
"""The counts that grow in step with the rows."""

# The indices of loops: k for levels, j for batches or rounds, and i for the rounds of a ring.
i, j, k = symbols("i j k")
n, t, m, f, K, o, z, x, T_c, T_v, T_g = symbols("n t m f K o z x T_c T_v T_g")
c, c_o, Q_l, U, U_o, H, C_o, N, Z, Y, N_g, N_w, Z_w, N_r = symbols("c c_o Q_l U U_o H C_o N Z Y N_g N_w Z_w N_r")
a, r, F_r, F_w = symbols("a r F_r F_w")
C, T, A, C_b, C_l = symbols("C T A C_b C_l", cls=IndexedBase)

COUNTER_BYTES = 4
CELL_BYTES = 4
NUMBER_BYTES = 8
NODE_BYTES = 12
"""A node of the prefix tree is three int32."""
BITMAP_WORD_BYTES = 9
"""A word of a bitmap takes eight bytes, and the bitmaps' layout about one more."""
CANDIDATE_BYTES = 20
_INDEXED_SET_BYTES = 24
_ORDERED_RULE_BYTES = 56
_SORTED_CELL_BYTES = 12

PAIRS = f * (f - 1) / 2
LOCAL_ROW_BYTES = CELL_BYTES * s * (t + n)
BUSIEST = Max(s, x)
"""No class is split, so the busiest rank has an even part of their work, or the heaviest class if that is more."""

COUNT_ITEMS = Superstep("count 1", [], allreduce(m, COUNTER_BYTES))
GATHER_ITEMSETS = Superstep("gather", [], allgather(T_g, CELL_BYTES))
AGREE_ON_ROUNDS = Superstep("rounds", [], allreduce(1, NUMBER_BYTES))

# D. B. Skillicorn, "Strategies for Parallel Data Mining" (1999), prints a formula for each kind of strategy. It has k
# iterations. In each, STEP or SPECIAL is the work, ACCESS the reading, and RES the merging of what was exchanged.
_STEP, _SPECIAL, _ACCESS, _EXCH, _RES, _sigma = symbols("STEP SPECIAL ACCESS EXCH RES sigma")
_k_r, _k_p, _k_i = symbols("k_r k_p k_i")
REPLICATED_IN_PAPER = "cost_r", _k_r * (_STEP / p + _ACCESS / p + r * p * g + _RES)
PARTITIONED_IN_PAPER = "cost_p", _k_p * (_SPECIAL + _ACCESS + _EXCH * g + _RES)
INDEPENDENT_IN_PAPER = "cost_i", _k_i * (_STEP + _ACCESS) + _sigma * p * g + _sigma


def on_gpu(label: str, uploaded: Expr = 0, copied_in: Expr = 0, copied_out: Expr = 0) -> Program:
    """Return a GPU's copies under a label: the bytes of rows that it is sent, and those of other arrays each way."""
    copies = {"await_rows": uploaded, "copy_in": copied_in, "copy_out": copied_out}
    work = [Work(kernel, bytes=amount).called(u) for kernel, amount in copies.items() if amount != 0]
    return Repeat(Superstep(label, work), u)


COPY_FOR_ITEMS = on_gpu("count 1", uploaded=LOCAL_ROW_BYTES, copied_out=COUNTER_BYTES * m)


def whole_cost(
    settings: AprioriSettings,
    memory_limit: int | None,
    exchanges: Program,
    mining_bytes: Expr,
    are_condensed: bool = False,
) -> Cost:
    """Add to a strategy's exchanges its scratch files, and the memory and the writing of its result.

    `mining_bytes` is a rank's peak memory beyond its rows, before it has the result. The sets `are_condensed` if the
    strategy has found only the closed or the maximal ones.
    """
    must_condense = settings.kind != "frequent" and not are_condensed
    written = {"itemsets": N_w, "cells": Z_w} if must_condense else {"itemsets": N, "cells": Z}
    writing = [Work("write_csv", **written)]
    result_bytes = NODE_BYTES * N + CELL_BYTES * Z + _SORTED_CELL_BYTES * Y

    # The sets are put in order only when they are written, unless rules or closed sets are made from them.
    if settings.rules or must_condense:
        result_bytes += _INDEXED_SET_BYTES * N
    else:
        writing.insert(0, Work("sort_tables" if are_condensed else "tabulate", itemsets=N, cells=Z))
    if settings.rules:
        writing += [Work("order_rules", rules=N_r), Work("write_rules", rules=N_r)]
        result_bytes += CELL_BYTES * Z + _ORDERED_RULE_BYTES * N_r

    if memory_limit:
        disk_work = [Work("read_scratch", bytes=F_r), Work("write_scratch", bytes=F_w)]
        exchanges = Sequence(Superstep("scratch files", disk_work), exchanges)
    memory = LOCAL_ROW_BYTES + Max(mining_bytes, result_bytes)
    last_slab_bytes = Min(SLAB_GROWTH * LOCAL_ROW_BYTES, CELL_BYTES * MOST_SLAB_ENTRIES)
    return Cost(
        exchanges,
        Superstep("write", writing),
        memory,
        MEANINGS,
        GROWING,
        unfilled=last_slab_bytes,
        mining_memory=LOCAL_ROW_BYTES + mining_bytes,
    )


def growing_with(passes: Expr, memory_limit: int | None, rounds: Expr = 1) -> tuple[Expr, ...]:
    """Return what inferred work may grow with: the rows and, under a limit, the `passes` over them in their rounds."""
    if not memory_limit:
        return (n,)
    return tuple(dict.fromkeys([n, n * passes, passes, rounds * passes]))
