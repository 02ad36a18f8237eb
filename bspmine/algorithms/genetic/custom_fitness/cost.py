"""The pieces from which each strategy for a user's fitness composes its cost formula.

A population has P individuals of L genes, of which E are the elite. The fraction x of the children is crossed, and a
child has m mutations. The fitness is summed over b blocks of rows.
"""

from sympy import Symbol

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.genetic.cost import PAPER_FORMULAS, WORD_BYTES, E, L, P, breeding_work, m, x
from bspmine.algorithms.genetic.custom_fitness.counts import MEANINGS
from costmodel.expressions import Expr
from costmodel.program import Program, Sequence, Superstep, Work

b = Symbol("b")


def breeding(genome_kind: str) -> list[Work]:
    """Return the work of the kernels that breed this kind of genome."""
    n_genes = P * L
    n_crossed_genes = (P - E) * L * x
    n_mutations = (P - E) * m
    if genome_kind == "permutation":
        recombination = Work("breed_orders", genes=n_genes, crossed=n_crossed_genes, changed=n_mutations * L)
    else:
        kernel = "breed_reals" if genome_kind == "real" else "breed_integers"
        recombination = Work(kernel, genes=n_genes, crossed=n_crossed_genes, changes=n_mutations)
    return breeding_work(Work("draw_genes", genes=n_genes), recombination)


def scoring(n_individuals: Expr, n_blocks: Expr = b) -> list[Work]:
    """Return the work of calling the fitness for so many individuals, on each of so many blocks."""
    return [Work("call_fitness", individuals=n_individuals).times(n_blocks)]


def whole_cost(strategy: str, search: Program, n_stored_populations: Expr = 0) -> Cost:
    """Return the cost of a search that writes no files.

    A rank holds four copies of the population that it breeds, two of its values on each block, and any stored ones.
    """
    held_words = (4 + n_stored_populations) * P * L + 2 * b * P
    return Cost(
        algorithm=Sequence(search, Superstep("finish")),
        writing=Sequence(),
        memory=WORD_BYTES * held_words,
        symbols=MEANINGS,
        growing=frozenset("b"),
        paper_formula=PAPER_FORMULAS.get(strategy),
    )
