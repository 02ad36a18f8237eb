"""The pieces from which each strategy for a user's fitness composes its cost formula.

A population has P individuals of L genes, of which E are the elite. The fraction x of the children is crossed, and a
child has m mutations. The fitness is summed over b blocks of rows.
"""

from sympy import Symbol

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.genetic.cost import (
    LOCAL_POPULATIONS,
    MUTATIONS,
    PAPER_FORMULAS,
    SCORED,
    WORD_BYTES,
    L,
    P,
    T,
    d,
    x,
)
from bspmine.algorithms.genetic.custom_fitness.counts import MEANINGS
from bspmine.algorithms.genetic.footprint import INDEPENDENT_STRATEGIES
from bspmine.algorithms.genetic.settings import FitnessSettings
from costmodel.expressions import Expr
from costmodel.program import Program, Sequence, Superstep, Work

b = Symbol("b")


def evolving(settings: FitnessSettings, n_scored: Expr = SCORED, n_blocks: Expr = b) -> list[Work]:
    """Return a rank's work on one population, if it scores so many individuals in all on so many blocks."""
    genes = {"genes": T * P * L, "crossed": (SCORED - P) * L * x}
    if settings.genome == "permutation":
        recombination = Work("breed_orders", **genes, changed=MUTATIONS * L)
    else:
        kernel = "breed_reals" if settings.genome == "real" else "breed_integers"
        recombination = Work(kernel, **genes, changes=MUTATIONS)
    return [
        Work("draw_genes", genes=P * L),
        Work("select_parents", individuals=P, draws=P * d).times(T),
        recombination.called(T),
        Work("call_fitness", individuals=n_scored).called(T + 1).times(n_blocks),
        Work("sum_up_fitness", individuals=P).times(T + 1),
    ]


def whole_cost(strategy: str, work: list[Work], exchanges: Program) -> Cost:
    """Return the cost of a search that writes no files, given a rank's `work` on one population.

    A rank holds four copies of the population that it breeds, two of its values on each block, and any stored ones.
    """
    label = "fitness"
    held_words = 4 * P * L + 2 * b * P
    if strategy in INDEPENDENT_STRATEGIES:
        label = "progress"
        held_words += LOCAL_POPULATIONS * P * L
        work = [each.times(LOCAL_POPULATIONS) for each in work]
    return Cost(
        algorithm=Sequence(Superstep(label, work), exchanges, Superstep("finish")),
        writing=Sequence(),
        memory=WORD_BYTES * held_words,
        symbols=MEANINGS,
        growing=frozenset("b"),
        paper_formula=PAPER_FORMULAS.get(strategy),
    )
