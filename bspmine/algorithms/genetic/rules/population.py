"""The strategy `population`: Skillicorn's genetic algorithm with a partitioned population.

An individual is a *list* of classification rules, which is matched against bitmaps of the rows.

Every rank holds all rows, which are gathered once, with each value binned into one byte. All ranks breed the same
children, as they draw the same random numbers. Each scores its own block of the children on all rows, and one allgather
joins their fitness.
"""

from functools import partial
from typing import TYPE_CHECKING

from bspmine.algorithms.genetic.blocks import even_block
from bspmine.algorithms.genetic.generations import breed, fittest, initial_state, replace_parents
from bspmine.algorithms.genetic.rules.decoding import decode_model
from bspmine.algorithms.genetic.rules.layouts import bitmaps_of_all_rows
from bspmine.algorithms.genetic.rules.model import RuleList
from bspmine.algorithms.genetic.rules.training_data import prepare_training_data
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.genetic.stopping import repeat_until_stopped
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: RuleListSettings, checkpoints: Checkpoints | None = None) -> RuleList:
    """Evolve a list of rules, with one exchange of fitness in each generation."""
    data = prepare_training_data(world, table, settings, "population")
    count = partial(data.count_matches, bitmaps=bitmaps_of_all_rows(world, table, data))
    operators = data.operators

    def generation(world: World, state: State) -> State:
        offspring = breed(settings, operators, state)
        children = offspring.children
        local_children = children[even_block(len(children), world.rank, world.size)]
        fitness = world.allgather(data.score(local_children, count), label="fitness")
        return replace_parents(state, offspring, fitness)

    state = repeat_until_stopped(world, settings, generation, initial_state(settings), checkpoints)
    return decode_model(table, data, fittest(settings, state), count)


def cost(settings: RuleListSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for p ranks, each of which scores a p-th of the lists."""
    from bspmine.algorithms.genetic.cost import fitness_supersteps
    from bspmine.algorithms.genetic.rules.cost import bytes_of_all_rows, whole_cost

    return whole_cost(settings, "population", fitness_supersteps(), bytes_of_all_rows(), memory_limit)
