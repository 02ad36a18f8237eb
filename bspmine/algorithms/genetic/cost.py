"""The pieces of the cost formulas that do not depend on the kind of genome or on how it is scored.

A search has a random first generation and T more, of P individuals with L words each. E of them are the elite, which
are not scored again. With N populations, an epoch of M generations passes between exchanges, and k individuals migrate.
`counts.MEANINGS` explains all symbols.
"""

from collections.abc import Callable

from sympy import Max, Min, ceiling, symbols

from bspmine.algorithms.independent_search import search_supersteps
from costmodel.collectives import allgather, sync
from costmodel.expressions import Expr, p, parse
from costmodel.program import Program, Repeat, Sequence, Superstep

T, P, E, L, d, m, x, N, M, k = symbols("T P E L d m x N M k")
WORD_BYTES = 8
LOCAL_POPULATIONS = ceiling(N / p)
SCORED = P + T * (P - E)
MUTATIONS = T * (P - E) * m
"""The individuals that one population scores in all generations, and its mutations."""

PAPER_FORMULAS = {
    "rows": ("cost_r", parse("k_r * (STEP / p + ACCESS / p + r * p * g + RES)")),
    "population": ("cost_p", parse("k_p * (SPECIAL + ACCESS + EXCH * g + RES)")),
    "columns": ("cost_p", parse("k_p * (SPECIAL + ACCESS / p + EXCH * g + RES)")),
    "restarts": ("cost_i", parse("k_i * (STEP + ACCESS) + sigma * p * g + sigma")),
}
"""Skillicorn's general costs, with their names in his paper. He has none for islands."""


def all_generations(scoring: Callable[[Expr], Program]) -> Program:
    """Return the exchanges of one population, given those that score so many individuals."""
    return Sequence(scoring(P), Repeat(scoring(P - E), T))


def n_blocks_scored(block_size: Expr) -> Expr:
    """Return the number of blocks of this size into which all generations' children are cut."""
    return ceiling(P / block_size) + T * ceiling((P - E) / block_size)


def all_epochs(*between_epochs: Program) -> Program:
    """Return the exchanges of N populations, which end when all ranks have the best genome of all.

    An epoch ends in an allgather of two numbers for each population and generation. All epochs have M generations but
    one, which has the remainder and the random first generation.
    """

    def progress(n_generations: Expr) -> Program:
        return Superstep("progress", [], allgather(2 * LOCAL_POPULATIONS * n_generations, WORD_BYTES))

    n_full_epochs = Max(0, ceiling(T / M) - 1)
    return Sequence(
        Repeat(Sequence(progress(M), *between_epochs), n_full_epochs),
        progress(T + 1 - M * n_full_epochs),
        search_supersteps([], L, WORD_BYTES, loss_label="progress"),
    )


def fitness_supersteps() -> Program:
    """Return the exchanges of ranks that each score a p-th of a generation's children."""
    return all_generations(lambda n_children: Superstep("fitness", [], allgather(ceiling(n_children / p), WORD_BYTES)))


def migration_superstep() -> Program:
    """Return the exchange of k genomes with their fitness. No bytes move if there is one rank or one island."""
    leaves_rank = Min(1, p - 1, N - 1)
    return Superstep("migrants", [], sync(k * (L + 1) * leaves_rank, WORD_BYTES))
