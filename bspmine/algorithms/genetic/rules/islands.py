"""The strategy `islands`: the island model, which is independent search with migration.

An individual is a *list* of classification rules, which is matched against bitmaps of the rows.

Several populations, the *islands*, form a ring. Every rank holds all rows and a contiguous block of the islands, which
it evolves by itself for an *epoch* of some generations. The ranks then exchange each generation's best and mean
fitness, so that they all stop together. If they go on, copies of each island's best lists replace the next island's
worst. In the end, the best list of all islands wins.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.genetic.migration import admit_migrants, next_rank_in_ring, select_migrants
from bspmine.algorithms.genetic.populations import evolve_for_epoch, initial_populations, offer_fittest, record_epoch
from bspmine.algorithms.genetic.rules.decoding import decode_model
from bspmine.algorithms.genetic.rules.layouts import bitmaps_of_all_rows
from bspmine.algorithms.genetic.rules.model import RuleList
from bspmine.algorithms.genetic.rules.training_data import prepare_training_data
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.genetic.stopping import EvolutionOutcome, repeat_until_stopped, stop_reason
from bspmine.algorithms.independent_search import IndependentSearch
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: RuleListSettings, checkpoints: Checkpoints | None = None) -> RuleList:
    """Evolve the islands with a migration between epochs, and return the best list of rules."""
    data = prepare_training_data(world, table, settings, "islands")
    count = partial(data.count_matches, bitmaps=bitmaps_of_all_rows(world, table, data))
    score = partial(data.score, count=count)
    operators = data.operators
    islands = IndependentSearch(world, range(settings.n_populations), np.int64)

    def epoch(world: World, state: State) -> State:
        local_progress = evolve_for_epoch(settings, operators, score, state)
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

    state = initial_populations(settings, operators, islands.local_numbers)
    state = repeat_until_stopped(world, settings, epoch, state, checkpoints)
    offer_fittest(islands, state)
    winner = islands.best(loss_label="progress")
    return decode_model(table, data, EvolutionOutcome.of(settings, state, winner), count)


def cost(settings: RuleListSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for ranks that evolve and migrate in turn, and agree on the winner.

    Each of the p ranks evolves a p-th of the N populations. An epoch of M generations ends in an allgather of two
    numbers for each population and generation. A migration sends k lists of L words, each with its fitness.
    At the end, the ranks gather their best fitness, and the winner broadcasts its list.
    """
    from bspmine.algorithms.genetic.cost import LOCAL_POPULATIONS, all_epochs, migration_superstep
    from bspmine.algorithms.genetic.rules.cost import bytes_of_all_rows, whole_cost

    exchanges = all_epochs(migration_superstep())
    return whole_cost(settings, "islands", exchanges, bytes_of_all_rows(LOCAL_POPULATIONS), memory_limit)
