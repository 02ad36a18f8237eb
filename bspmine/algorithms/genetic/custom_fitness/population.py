"""The strategy `population` for a user's fitness: Skillicorn's genetic algorithm with a partitioned population.

Every rank has the fitness function and all of its data. All ranks breed the same children, as they draw the same random
numbers. Each scores its own block of the children, and one allgather joins their fitness. A rank that has worker
processes divides its block among them.
"""

from typing import TYPE_CHECKING

from bspmine.algorithms.genetic.blocks import even_block
from bspmine.algorithms.genetic.custom_fitness.checks import check_genomes_fit
from bspmine.algorithms.genetic.custom_fitness.problem import FitnessProblem
from bspmine.algorithms.genetic.custom_fitness.workers import scoring_individuals
from bspmine.algorithms.genetic.generations import breed, fittest, initial_state, replace_parents
from bspmine.algorithms.genetic.settings import FitnessSettings
from bspmine.algorithms.genetic.stopping import EvolutionOutcome, repeat_until_stopped
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(
    world: World, problem: FitnessProblem, settings: FitnessSettings, checkpoints: Checkpoints | None = None
) -> EvolutionOutcome:
    """Evolve one population, with one exchange of fitness in each generation."""
    check_genomes_fit(problem, settings, "population", world.size, world.budget)
    operators = problem.space.operators

    with scoring_individuals(world, problem, settings) as score:

        def generation(world: World, state: State) -> State:
            offspring = breed(settings, operators, state)
            children = offspring.children
            local_children = children[even_block(len(children), world.rank, world.size)]
            fitness = world.allgather(score(local_children), label="fitness")
            return replace_parents(state, offspring, fitness)

        state = repeat_until_stopped(world, settings, generation, initial_state(settings), checkpoints)
    return fittest(settings, state)


def cost(settings: FitnessSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for p ranks, each of which scores a p-th of the individuals."""
    from bspmine.algorithms.genetic.cost import fitness_supersteps, n_blocks_scored
    from bspmine.algorithms.genetic.custom_fitness.cost import evolving, whole_cost
    from costmodel.expressions import p

    return whole_cost("population", evolving(settings, n_scored=n_blocks_scored(p)), fitness_supersteps())
