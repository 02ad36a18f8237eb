"""What the strategies' cost formulas share. Each strategy's `cost` states its own supersteps and memory.

All kernel work, and the exchanges that no formula states, are inferred from dry runs.
`counts.MEANINGS` explains the symbols.
"""

import math
from collections.abc import Callable, Iterable

from sympy import Min, Symbol, ceiling, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.tabular.scoring_cost import shuffled_rows, tallying
from bspmine.algorithms.trees.counts import ENTRY_COUNTS, MEANINGS
from bspmine.algorithms.trees.kernels.arrays import NARROW
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.tree import NODE_WORDS
from costmodel.collectives import Exchange, allgather
from costmodel.expressions import Expr, p
from costmodel.program import Program, Repeat, Sequence, Superstep, Work
from costmodel.repetition import repeated_superstep

n, n_o, a, a_n, m, c, y, z = symbols("n n_o a a_n m c y z")
T, D, S, W, N, L, R = symbols("T D S W N L R")
E_m, E_s, E_r, E_p = symbols("E_m E_s E_r E_p")
B, D_n, X_p, X_f, M, F_r, F_w = symbols("B D_n X_p X_f M F_r F_w")

WORD = 8
BAGGED_FRACTION = 1 - math.exp(-1)
"""The fraction of the rows that a bootstrap sample has, if it has as many draws as there are rows."""
FILLED = Symbol("filled")
"""In a formula for memory, the part of a copy of the lists that a tree's sample fills. It has space for every row."""
IS_PARALLEL = Min(1, p - 1)
"""This is 0 on one rank, and otherwise 1."""
LIST_FRACTION = ceiling(a / p) / a
TREE_FRACTION = ceiling(T / p) / T
"""The busiest rank's fraction of the lists, or of the trees, if each rank has whole ones."""

_BY_ROWS = (E_s, E_r, E_m, E_p, n, n * T, n * (D - T), a * n, a * n * T, a * n * (D - T))
_BY_NODES = (S, R, D, 1, a * S, m * S)
_BY_LEVELS = (D, D - T, T, 1, a)
"""What an amount may grow with. The lists are split after D − T levels, as a tree's last level needs no more.

Only the dry runs of a wide table differ in a. For other tables, the first size that fits is taken.
"""
_SIZES_BY_UNIT = {
    "calls": _BY_LEVELS,
    "entries": _BY_ROWS,
    "segments": _BY_NODES,
    "nodes": _BY_NODES,
    **{f"h of {label}": _BY_NODES for label in ("winners", "categories", "runs", "subsets")},
    **{f"h of {label}": (a * n,) for label in ("columns", "sort", "requests")},
    "h of marks": (a * n * (D - T),),
    "h of answers": (a * n * (D - T),),
    "h of slot values": (a * n, a * n * T),
    "h of samples": (a,),
}
"""A job may have a million times the rows of a dry run, and the same nodes. So no chance may mix the two kinds."""
_FURTHER_SUM_CELLS = 0.25
"""Most of writing a node goes to its threshold, so a class beyond the second takes this part of an average cell."""
_GROWING_WITH_ROWS = frozenset({"n", "n_o", "X_p", "F_r", "F_w", *ENTRY_COUNTS})


def at_levels(label: str, times: Expr, collective: Callable[[Expr, int], Exchange], all_words: Expr) -> Program:
    """Return so many supersteps of a collective, which exchange these words in all."""
    return repeated_superstep(label, times, [], collective(0, WORD), first_exchange=collective(all_words, WORD))


def tree_cost(
    settings: TreeSettings,
    supersteps: Iterable[Program],
    memory: Expr,
    fraction: Expr,
    sampled_fraction: float | None = None,
) -> Cost:
    """Return a strategy's cost from its own `supersteps` and `memory`.

    The busiest rank has a p-th of a kernel's work, or else this `fraction`. A tree of an ensemble learns from the
    `sampled_fraction` of the rows, which by default is that of a forest's samples.
    """
    filled_bytes = memory.xreplace({FILLED: sampled_fraction or _bagged_fraction(settings)})
    targets = Repeat(Superstep("targets", [], allgather(n_o, y)), IS_PARALLEL * (1 - z))
    return Cost(
        Sequence(targets, *supersteps),
        _writing(settings),
        filled_bytes,
        MEANINGS,
        _GROWING_WITH_ROWS,
        scoring=_scoring(settings),
        unfilled=memory.xreplace({FILLED: 1}) - filled_bytes,
        sizes=tuple(dict.fromkeys((*_BY_ROWS, *_BY_NODES, *_BY_LEVELS))),
        sizes_by_unit=_SIZES_BY_UNIT,
        fractions=(1 / p, fraction),
        added=_spilling(fraction),
    )


def _bagged_fraction(settings: TreeSettings) -> Expr | float:
    """Return the fraction of the training rows that a tree draws.

    For a given number of draws, r to a row, a ratio stands in for 1 − exp(−r). It is within 3% of that.
    """
    if not isinstance(settings.max_samples, int):
        return settings.bagged_fraction(n_rows=1)
    rate = Min(1, settings.max_samples / (n * (1 - (settings.holdout or 0))))
    return rate / (1 + (1 / BAGGED_FRACTION - 1) * rate)


def _spilling(fraction: Expr) -> Program:
    """Return the work that lists on the disk add, for a rank with this fraction of them. No dry run has that work.

    The entries are packed before they are written, and added up before they are scanned. A sort in several buckets
    takes a pass over the columns for each. A rank that has whole trees sorts all columns.
    """
    sorted_entries = a * n * (1 if fraction == TREE_FRACTION else fraction)
    bucketed_values = Min(1, B - 1) * B * sorted_entries
    work = [
        Work("read_scratch", bytes=fraction * F_r),
        Work("write_scratch", bytes=fraction * F_w),
        Work("copy_segments", entries=fraction * E_p),
        Work("sum_lists", segments=fraction * m * S, entries=fraction * E_s, cells=0),
        Work("as_words", values=bucketed_values),
        Work("distribute_values", values=bucketed_values),
    ]
    return Repeat(Superstep("scratch", work), Min(1, F_w))


def _writing(settings: TreeSettings) -> Program:
    """Return the work of writing the model, and a single tree's exports."""
    cells_of_node = NODE_WORDS + NARROW + _FURTHER_SUM_CELLS * (c - NARROW)
    work = [Work("write_model", cells=N * cells_of_node)]
    if not settings.is_forest:
        work.append(Work("write_exports", nodes=N))
    return Superstep("write", work)


def _scoring(settings: TreeSettings) -> Program:
    """Return a rank's work in taking its rows down the model's trees: out of bag, and those that are held out.

    Every row is looked at for every tree, but only a row that is scored takes steps.
    """
    n_trees = T if settings.is_forest else 1
    rows = n_trees * n / p
    # E_m counts the steps of the rows that each of the T trees was grown from.
    steps_of_grown_rows = E_m * n_trees / T / p
    bagged_fraction = _bagged_fraction(settings)
    steps_of_training_rows = steps_of_grown_rows / bagged_fraction
    work = []
    if settings.bootstrap:
        steps_of_all_rows = steps_of_training_rows / (1 - (settings.holdout or 0))
        work.append(Work("bag_rows", rows=rows).called(n_trees))
        work.append(Work("descend", rows=rows, steps=(1 - bagged_fraction) * steps_of_all_rows).called(n_trees))
        work.append(tallying(n / p))
    if settings.holdout:
        steps = steps_of_training_rows * settings.holdout / (1 - settings.holdout)
        work.append(Work("descend", rows=rows, steps=steps).called(n_trees))
        work.append(tallying(n / p))
        n_shuffled = shuffled_rows(settings, n, a)
        steps_of_row = steps_of_training_rows * p / (n * (1 - settings.holdout))
        shuffling = Work("descend", rows=n_trees * n_shuffled, steps=steps_of_row * n_shuffled).called(n_trees)
        return Sequence(Superstep("scores", work), Superstep("importance answers", [shuffling]))
    return Superstep("scores", work) if work else Sequence()
