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
    from costmodel.expressions import Expr
    from costmodel.program import Program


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
    from sympy import ceiling

    from bspmine.algorithms.genetic.cost import WORD_BYTES, all_generations
    from bspmine.algorithms.genetic.rules import cost as shared
    from costmodel.collectives import allgather
    from costmodel.expressions import p
    from costmodel.program import Superstep

    def score(n_lists: "Expr") -> "Program":
        n_local_lists = ceiling(n_lists / p)
        return Superstep("fitness", shared.scoring_on_all_rows(n_local_lists), allgather(n_local_lists, WORD_BYTES))

    search = all_generations("fitness", shared.BREEDING, score)
    return shared.cost_on_all_rows(settings, "population", search, memory_limit)
