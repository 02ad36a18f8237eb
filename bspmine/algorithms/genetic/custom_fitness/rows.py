"""The strategy `rows` for a user's fitness: Skillicorn's replicated genetic algorithm.

The fitness is a sum over *blocks* of the rows of the user's data. All ranks breed the same children, as they draw the
same random numbers, and each scores all of them on its own blocks. A rank that has worker processes divides its blocks
among them.

The ranks gather every block's values, and add them in order. An allreduce of each rank's sum would send less, but it
would round differently for each number of ranks.
"""

from typing import TYPE_CHECKING

from bspmine.algorithms.genetic.blocks import even_block
from bspmine.algorithms.genetic.custom_fitness.checks import check_genomes_fit
from bspmine.algorithms.genetic.custom_fitness.problem import FitnessProblem
from bspmine.algorithms.genetic.custom_fitness.workers import scoring_data_blocks
from bspmine.algorithms.genetic.generations import breed, fittest, initial_state, replace_parents
from bspmine.algorithms.genetic.settings import FitnessSettings
from bspmine.algorithms.genetic.stopping import EvolutionOutcome, repeat_until_stopped
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(
    world: World, problem: FitnessProblem, settings: FitnessSettings, checkpoints: Checkpoints | None = None
) -> EvolutionOutcome:
    """Evolve one population, with one exchange of the blocks' values in each generation."""
    check_genomes_fit(problem, settings, "rows", world.size, world.budget)
    operators = problem.space.operators
    local_blocks = even_block(len(problem.blocks), world.rank, world.size)

    with scoring_data_blocks(world, problem, settings, local_blocks) as values_by_block:

        def generation(world: World, state: State) -> State:
            offspring = breed(settings, operators, state)
            values = world.allgather(values_by_block(offspring.children), label="fitness")
            return replace_parents(state, offspring, problem.fitness_from(values))

        state = repeat_until_stopped(world, settings, generation, initial_state(settings), checkpoints)
    return fittest(settings, state)


def cost(settings: FitnessSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for p ranks, each of which scores all individuals on a p-th of the b blocks."""
    from sympy import ceiling

    from bspmine.algorithms.genetic.cost import WORD_BYTES, all_generations
    from bspmine.algorithms.genetic.custom_fitness.cost import b, evolving, whole_cost
    from costmodel.collectives import allgather
    from costmodel.expressions import p
    from costmodel.program import Superstep

    n_blocks = ceiling(b / p)
    exchanges = all_generations(lambda children: Superstep("fitness", [], allgather(n_blocks * children, WORD_BYTES)))
    return whole_cost("rows", evolving(settings, n_blocks=n_blocks), exchanges)
