"""The pieces from which each strategy of rule learning composes its cost formula.

The table has n rows, of which n_t are trained on, a attributes and c classes, and a rank has the fraction s of the
rows. There are B bitmaps. A list has R rules, and takes A ANDs and C counts of a bitmap. `counts.MEANINGS` explains all
symbols.

A strategy states its paper's exchanges and its memory. The kernels' work and the other exchanges are inferred from the
dry runs in `trials`.
"""

from sympy import Max, Min, ceiling, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.genetic import cost as search
from bspmine.algorithms.genetic.cost import PAPER_FORMULAS, SCORED, WORD_BYTES, L, N, P, T, d
from bspmine.algorithms.genetic.footprint import INDEPENDENT_STRATEGIES
from bspmine.algorithms.genetic.kernels.bitmaps import VECTOR_ROWS
from bspmine.algorithms.genetic.kernels.matching import TILE_BYTES, TILE_VECTORS
from bspmine.algorithms.genetic.kernels.rule_lists import INITIAL_RULES
from bspmine.algorithms.genetic.rules.counts import GROWING, MEANINGS
from bspmine.algorithms.genetic.rules.footprint import SAMPLE_ATTRIBUTES, SAMPLE_ROWS
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.tabular.scoring_cost import array_operations, tallying
from bspmine.backend.intrinsics import LANES
from costmodel.collectives import allreduce
from costmodel.expressions import Expr, p, s
from costmodel.program import Program, Repeat, Sequence, Superstep, Work

n, n_t, a, c, R, B, A, C, F, Q, F_r, F_w = symbols("n n_t a c R B A C F Q F_r F_w")

LABEL_BYTES = 4
_COUNT_BYTES = 4
_RULE_OPERATIONS = 4
"""Scoring is taken to need so many operations for a row and each rule that a list may have."""

_CODING_ROWS = Min(n, SAMPLE_ROWS)
_CODING_ATTRIBUTES = Min(a, SAMPLE_ATTRIBUTES)
_PREPARATION_SIZES = (a * n, B * Max(n_t, VECTOR_ROWS * c), a * _CODING_ROWS, n, a, c)


def bitmap_words(n_rows: Expr) -> Expr:
    """Return the words of a bitmap of so many training rows. Each class pads its last vector, on average by half."""
    return LANES * Max(c, n_rows / VECTOR_ROWS + c / 2)


def counts_supersteps() -> Program:
    """Return the allreduces of a count for each rule and class, for Q lists at a time and at last for the best list."""

    def summing(n_lists: Expr) -> Program:
        return Superstep("counts", [], allreduce(n_lists * R * c, _COUNT_BYTES))

    def in_batches(n_lists: Expr) -> Program:
        n_full_batches = ceiling(n_lists / Q) - 1
        return Sequence(Repeat(summing(Q), n_full_batches), summing(n_lists - n_full_batches * Q))

    return Sequence(search.all_generations(in_batches), summing(1))


def bytes_of_all_rows(n_stored_populations: Expr = 0) -> Expr:
    """Return the bytes of the labels, the codes and the bitmaps of all rows, and of so many populations."""
    return n * (LABEL_BYTES + a) + WORD_BYTES * (B * bitmap_words(n_t) + n_stored_populations * P * L)


def _search_sizes(strategy: str) -> list[Expr]:
    """Return all that the work on one population may be in proportion to. A class begins a new vector and tile."""
    n_vectors = c * ceiling((s if strategy == "rows" else 1) * n_t / (c * VECTOR_ROWS))
    n_classes = c
    if strategy == "columns":
        n_vectors = ceiling(n_vectors / p)
        n_classes = ceiling(c / p)
    n_tiles = Max(n_classes, n_vectors / TILE_VECTORS + n_classes / 2)
    of_list = (L, R * c, A + C, n_tiles * (A + C), n_vectors * A, n_vectors * C, n_vectors * F)
    of_scoring = [n_lists * size for n_lists in (SCORED, SCORED + 1) for size in of_list]
    of_breeding = (T + 1, T, (T + 1) * P, T * P, T * P * d, (T + 1) * P * L)
    n_batches = search.n_blocks_scored(p * Q if strategy == "population" else Q)
    return [*of_breeding, n_batches, n_batches + 1, *of_scoring]


def whole_cost(
    settings: RuleListSettings, strategy: str, exchanges: Program, held_bytes: Expr, memory_limit: int | None
) -> Cost:
    """Add what all strategies share to one's own `exchanges`, and to the bytes that it holds."""
    spilling = []
    if memory_limit:
        spilling.append(Work("read_scratch", bytes=F_r).called(Min(1, F_r)))
        spilling.append(Work("write_scratch", bytes=F_w).called(Min(1, F_w)))

    scoring = Superstep("scores", [array_operations(_RULE_OPERATIONS * R * n / p), tallying(n / p)])

    # A row has its values, its target, two more words and its codes.
    row_bytes = WORD_BYTES * (a + 3) + a
    sample_row_bytes = 2 * WORD_BYTES * _CODING_ATTRIBUTES + a
    genome_bytes = 3 * WORD_BYTES * L
    # While a list is scored, it has a tile for each AND, and three copies of its counts. Random lists share the fewest.
    scoring_bytes = TILE_BYTES * Max(A, INITIAL_RULES) + 3 * _COUNT_BYTES * R * c
    batch_size = Min(Q, ceiling(P / p)) if strategy == "population" else Q
    search_bytes = P * genome_bytes + batch_size * scoring_bytes
    n_populations = N if strategy in INDEPENDENT_STRATEGIES else 1
    return Cost(
        algorithm=Sequence(exchanges, Superstep("finish", spilling)),
        writing=Superstep("write", [Work("write_evolved_rules", generations=T + 1)]),
        memory=s * n * row_bytes + _CODING_ROWS * sample_row_bytes + held_bytes + search_bytes,
        symbols=MEANINGS,
        growing=GROWING,
        paper_formula=PAPER_FORMULAS.get(strategy),
        scoring=scoring if settings.holdout else Sequence(),
        sizes=(*_PREPARATION_SIZES, *(n_populations * size for size in _search_sizes(strategy))),
        # No trial shows these sizes. Mutations and the best list vary by chance, and the attributes divide evenly.
        sizes_by_unit={
            "changes": [n_populations * (INITIAL_RULES * P + search.MUTATIONS)],
            "h of codes": [n * (ceiling(a / p) if strategy == "columns" else a)],
        },
        sizes_by_label={"codings": _PREPARATION_SIZES, "finish": (n_t, P, L, R * c)},
        fraction_by_label={
            "codings": ceiling(_CODING_ATTRIBUTES / p) / _CODING_ATTRIBUTES,
            "pieces": ceiling(a / p) / a,
            "fitness": search.n_blocks_scored(p) / SCORED,
            "progress": search.LOCAL_POPULATIONS / N,
        },
    )
