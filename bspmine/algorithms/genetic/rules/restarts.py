"""The strategy `restarts`: Skillicorn's independent search.

An individual is a *list* of classification rules, which is matched against bitmaps of the rows.

Several populations evolve from their own random starts, and never meet. Every rank holds all rows and a block of the
populations. After each *epoch* of 25 generations, the ranks exchange each generation's best and mean fitness, so that
they all stop together. The best list of all populations wins.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.genetic.populations import evolve_for_epoch, initial_populations, offer_fittest, record_epoch
from bspmine.algorithms.genetic.rules.decoding import decode_model
from bspmine.algorithms.genetic.rules.layouts import bitmaps_of_all_rows
from bspmine.algorithms.genetic.rules.model import RuleList
from bspmine.algorithms.genetic.rules.training_data import prepare_training_data
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.genetic.stopping import EvolutionOutcome, repeat_until_stopped
from bspmine.algorithms.independent_search import IndependentSearch
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: RuleListSettings, checkpoints: Checkpoints | None = None) -> RuleList:
    """Evolve the populations independently, and return the best list of rules."""
    data = prepare_training_data(world, table, settings, "restarts")
    count = partial(data.count_matches, bitmaps=bitmaps_of_all_rows(world, table, data))
    score = partial(data.score, count=count)
    operators = data.operators
    searches = IndependentSearch(world, range(settings.n_populations), dtype=np.int64)  # A genome is words.

    def epoch(world: World, state: State) -> State:
        local_progress = evolve_for_epoch(settings, operators, score, state)
        record_epoch(state, world.allgather(local_progress, label="progress"))
        return state

    state = initial_populations(settings, operators, searches.local_numbers)
    state = repeat_until_stopped(world, settings, epoch, state, checkpoints)
    offer_fittest(searches, state)
    # A search's loss is minus its best fitness. The ranks compare those as their last exchange of progress.
    winner = searches.best(loss_label="progress")
    return decode_model(table, data, EvolutionOutcome.of(settings, state, winner), count)


def cost(settings: RuleListSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for ranks that evolve their own populations, and agree on the winner.

    Each of the p ranks evolves a p-th of the N populations. An epoch of M generations ends in an allgather of two
    numbers for each population and generation.
    At the end, the ranks gather their best fitness, and the winner broadcasts its list.
    """
    from bspmine.algorithms.genetic.cost import LOCAL_POPULATIONS, all_epochs
    from bspmine.algorithms.genetic.rules.cost import bytes_of_all_rows, whole_cost

    return whole_cost(settings, "restarts", all_epochs(), bytes_of_all_rows(LOCAL_POPULATIONS), memory_limit)
