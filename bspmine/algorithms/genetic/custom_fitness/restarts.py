"""The strategy `restarts` for a user's fitness: Skillicorn's independent search.

Several populations evolve from their own random starts, and never meet. Every rank has a block of the populations,
which it divides among its worker processes if it has any. After each *epoch* of 25 generations, the ranks exchange each
generation's best and mean fitness, so that they all stop together. The best genome of all populations wins.
"""

from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.genetic.custom_fitness.checks import check_genomes_fit
from bspmine.algorithms.genetic.custom_fitness.problem import FitnessProblem
from bspmine.algorithms.genetic.custom_fitness.workers import evolving_populations
from bspmine.algorithms.genetic.populations import initial_populations, offer_fittest, record_epoch
from bspmine.algorithms.genetic.settings import FitnessSettings
from bspmine.algorithms.genetic.stopping import EvolutionOutcome, repeat_until_stopped
from bspmine.algorithms.independent_search import IndependentSearch
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(
    world: World, problem: FitnessProblem, settings: FitnessSettings, checkpoints: Checkpoints | None = None
) -> EvolutionOutcome:
    """Evolve the populations independently, and return the best genome."""
    check_genomes_fit(problem, settings, "restarts", world.size, world.budget)
    searches = IndependentSearch(world, range(settings.n_populations), dtype=np.int64)  # A genome is words.
    state = initial_populations(settings, problem.space.operators, searches.local_numbers)

    with evolving_populations(world, problem, settings, state) as evolve_for_epoch:

        def epoch(world: World, state: State) -> State:
            local_progress = evolve_for_epoch(state)
            record_epoch(state, world.allgather(local_progress, label="progress"))
            return state

        state = repeat_until_stopped(world, settings, epoch, state, checkpoints)
    offer_fittest(searches, state)
    # A search's loss is minus its best fitness. The ranks compare those as their last exchange of progress.
    winner = searches.best(loss_label="progress")
    return EvolutionOutcome.of(settings, state, winner)


def cost(settings: FitnessSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for ranks that evolve their own populations, and then agree on the winner.

    Each of the p ranks evolves a p-th of the N populations. An epoch of M generations ends in an allgather of two
    numbers for each population and generation.
    At the end, the ranks gather their best fitness, and the winner broadcasts its genome.
    """
    from bspmine.algorithms.genetic.cost import all_epochs
    from bspmine.algorithms.genetic.custom_fitness.cost import evolving, whole_cost

    return whole_cost("restarts", evolving(settings), all_epochs())
