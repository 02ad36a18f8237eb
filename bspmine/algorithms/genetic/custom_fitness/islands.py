"""The strategy `islands` for a user's fitness: the island model, which is independent search with migration.

Several populations, the *islands*, form a ring. Every rank has a contiguous block of the islands, which it or its
worker processes evolve for an *epoch* of some generations. The ranks then exchange each generation's best and mean
fitness, so that they all stop together. If they go on, copies of each island's best genomes replace the next island's
worst. In the end, the best genome of all islands wins.
"""

from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.genetic.custom_fitness.checks import check_genomes_fit
from bspmine.algorithms.genetic.custom_fitness.problem import FitnessProblem
from bspmine.algorithms.genetic.custom_fitness.workers import evolving_populations
from bspmine.algorithms.genetic.migration import admit_migrants, next_rank_in_ring, select_migrants
from bspmine.algorithms.genetic.populations import initial_populations, offer_fittest, record_epoch
from bspmine.algorithms.genetic.settings import FitnessSettings
from bspmine.algorithms.genetic.stopping import EvolutionOutcome, repeat_until_stopped, stop_reason
from bspmine.algorithms.independent_search import IndependentSearch
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(
    world: World, problem: FitnessProblem, settings: FitnessSettings, checkpoints: Checkpoints | None = None
) -> EvolutionOutcome:
    """Evolve the islands with a migration between epochs, and return the best genome."""
    check_genomes_fit(problem, settings, "islands", world.size, world.budget)
    islands = IndependentSearch(world, range(settings.n_populations), np.int64)
    state = initial_populations(settings, problem.space.operators, islands.local_numbers)

    with evolving_populations(world, problem, settings, state) as evolve_for_epoch:

        def epoch(world: World, state: State) -> State:
            local_progress = evolve_for_epoch(state)
            record_epoch(state, world.allgather(local_progress, label="progress"))
            if stop_reason(settings, state):
                return state

            # Only the migrants of a rank's last island leave the rank. Those that arrive go to its first island.
            migrants = select_migrants(settings, state)
            if migrants:
                world.send(migrants.pop(), next_rank_in_ring(settings, islands))
            arrived = [group for _sender, group in world.sync(label="migrants")]
            admit_migrants(state, arrived + migrants)
            return state

        state = repeat_until_stopped(world, settings, epoch, state, checkpoints)
    offer_fittest(islands, state)
    return EvolutionOutcome.of(settings, state, islands.best(loss_label="progress"))


def cost(settings: FitnessSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for ranks that evolve and migrate in turn, and then agree on the winner.

    Each of the p ranks evolves a p-th of the N populations. An epoch of M generations ends in an allgather of two
    numbers for each population and generation. A migration sends k genomes of L words, each with its fitness.
    At the end, the ranks gather their best fitness, and the winner broadcasts its genome.
    """
    from bspmine.algorithms.genetic.cost import all_epochs, migration_superstep
    from bspmine.algorithms.genetic.custom_fitness.cost import evolving, whole_cost

    return whole_cost("islands", evolving(settings), all_epochs(migration_superstep()))
