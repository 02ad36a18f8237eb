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
from costmodel.program import Program, Repeat, Sequence, Superstep, Work

T, P, E, L, d, m, x, N, M, k = symbols("T P E L d m x N M k")
WORD_BYTES = 8
LOCAL_POPULATIONS = ceiling(N / p)

PAPER_FORMULAS = {
    "rows": ("cost_r", parse("k_r * (STEP / p + ACCESS / p + r * p * g + RES)")),
    "population": ("cost_p", parse("k_p * (SPECIAL + ACCESS + EXCH * g + RES)")),
    "columns": ("cost_p", parse("k_p * (SPECIAL + ACCESS / p + EXCH * g + RES)")),
    "restarts": ("cost_i", parse("k_i * (STEP + ACCESS) + sigma * p * g + sigma")),
}
"""Skillicorn's general costs, with their names in his paper. He has none for islands."""

Scoring = Callable[[Expr], Program]
"""A function that returns the supersteps which score so many individuals."""


def breeding_work(creation: Work, recombination: Work) -> list[Work]:
    """Return all work on one population but its scoring, given that of the first generation and of a later one."""
    selection = Work("select_parents", individuals=P, draws=P * d)
    summing_up = Work("sum_up_fitness", individuals=P)
    return [creation, selection.times(T), recombination.times(T), summing_up.times(T + 1)]


def all_generations(label: str, breeding: list[Work], scoring: Scoring) -> Program:
    """Return the generations of one population. All its `breeding` is under one label."""
    return Sequence(Superstep(label, breeding), scoring(P), Repeat(scoring(P - E), T))


def all_epochs(breeding: list[Work], scoring: Callable[[Expr], list[Work]], *between_epochs: Program) -> Program:
    """Return the search of N populations, which ends when all ranks have the best genome of all.

    An epoch ends in an allgather of two numbers for each population and generation. All epochs have M generations but
    one, which has the remainder and the random first generation. `scoring` returns the work for so many individuals.
    """

    def progress(n_generations: Expr) -> Program:
        return Superstep("progress", [], allgather(2 * LOCAL_POPULATIONS * n_generations, WORD_BYTES))

    one_population = [*breeding, *scoring(P), *(work.times(T) for work in scoring(P - E))]
    n_full_epochs = Max(0, ceiling(T / M) - 1)
    return Sequence(
        Superstep("progress", [work.times(LOCAL_POPULATIONS) for work in one_population]),
        Repeat(Sequence(progress(M), *between_epochs), n_full_epochs),
        progress(T + 1 - M * n_full_epochs),
        search_supersteps([], L, WORD_BYTES, loss_label="progress"),
    )


def migration_superstep() -> Program:
    """Return the exchange of k genomes with their fitness. No bytes move if there is one rank or one island."""
    leaves_rank = Min(1, p - 1, N - 1)
    return Superstep("migrants", [], sync(k * (L + 1) * leaves_rank, WORD_BYTES))
