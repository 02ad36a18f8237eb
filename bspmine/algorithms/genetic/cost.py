"""The cost of the loops in `generations` and `archipelago`, for any genome. `counts.MEANINGS` explains the symbols."""

from collections.abc import Callable
from typing import NamedTuple

from sympy import Max, Min, ceiling, symbols

from costmodel.collectives import allgather, broadcast, sync
from costmodel.expressions import Expr, p, parse
from costmodel.program import Program, Repeat, Sequence, Superstep, Work

T, P, E, L, d, m, x, N, M, k = symbols("T P E L d m x N M k")
WORD = 8
OWN_POPULATIONS = ceiling(N / p)
_PAPER = {
    "rows": ("cost_r", "k_r * (STEP / p + ACCESS / p + r * p * g + RES)"),
    "population": ("cost_p", "k_p * (SPECIAL + ACCESS + EXCH * g + RES)"),
    "columns": ("cost_p", "k_p * (SPECIAL + ACCESS / p + EXCH * g + RES)"),
    "restarts": ("cost_i", "k_i * (STEP + ACCESS) + sigma * p * g + sigma"),
}
PRINTED = {strategy: (name, parse(text)) for strategy, (name, text) in _PAPER.items()}
"""Skillicorn's general costs. He has none for islands."""


_SUMMING = Work("sum_up_fitness", individuals=P)


class Breeding(NamedTuple):
    """The work of making the first generation, and of making children from their plans."""

    first: list[Work]
    children: Work

    @property
    def later(self) -> list[Work]:
        return [Work("select_parents", individuals=P, draws=P * d), self.children, _SUMMING]


def together(breeding: Breeding, scoring: Callable[[list[Work], Expr], Program], following: str = "finish") -> Program:
    """`scoring(work, individuals)` gives the supersteps that do some work and then score so many. The last
    generation is summed up under the `following` label."""
    return Sequence(
        scoring(breeding.first, P), Repeat(scoring(breeding.later, P - E), T), Superstep(following, [_SUMMING])
    )


def by_population(breeding: Breeding, score: Callable[[Expr], list[Work]]) -> Program:
    """`score(individuals)` is the work of scoring so many on all rows."""
    return together(
        breeding,
        lambda work, count: Superstep(
            "fitness", [*work, *score(ceiling(count / p))], allgather(ceiling(count / p), WORD)
        ),
    )


def apart(breeding: Breeding, score: Callable[[Expr], list[Work]], migrates: bool) -> Program:
    """All epochs are whole but one, which the first generation is counted with."""
    whole = Max(0, ceiling(T / M) - 1)

    def epoch(generations: Expr, first: int) -> Superstep:
        work = [each.times(OWN_POPULATIONS * generations) for each in (*breeding.later, *score(P - E))]
        work += [each.times(OWN_POPULATIONS) for each in (*breeding.first, *score(P), _SUMMING)] * first
        return Superstep("progress", work, allgather(2 * OWN_POPULATIONS * (generations + first), WORD))

    migration = [Superstep("migrants", [], sync(k * (L + 1) * Min(1, p - 1, N - 1), WORD))] * migrates
    return Sequence(
        Repeat(Sequence(epoch(M, 0), *migration), whole),
        epoch(T - M * whole, 1),
        Superstep("winner", [], broadcast(L, WORD)),
    )
