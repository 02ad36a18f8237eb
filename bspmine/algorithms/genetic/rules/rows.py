"""The strategy `rows`: Skillicorn's replicated genetic algorithm.

An individual is a *list* of classification rules, which is matched against bitmaps of the rows.

Every rank holds the whole population and a shard of the rows. All ranks breed the same children, as they draw the same
random numbers. Each counts the rows of its shard that the children's rules match, by class, and one allreduce sums the
counts. From those, every rank computes the same fitness.
"""

from typing import TYPE_CHECKING

from bspmine.algorithms.genetic.generations import breed, fittest, initial_state, replace_parents
from bspmine.algorithms.genetic.rules.decoding import decode_model
from bspmine.algorithms.genetic.rules.layouts import bitmaps_of_local_rows
from bspmine.algorithms.genetic.rules.model import RuleList
from bspmine.algorithms.genetic.rules.training_data import prepare_training_data
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.genetic.stopping import repeat_until_stopped
from bspmine.backend.arrays import Int32Table, Int64Table
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: RuleListSettings, checkpoints: Checkpoints | None = None) -> RuleList:
    """Evolve a list of rules, with one exchange of counts in each generation."""
    data = prepare_training_data(world, table, settings, "rows")
    bitmaps = bitmaps_of_local_rows(world, table, data)
    operators = data.operators

    def count(genomes: Int64Table) -> Int32Table:
        local_counts = data.count_matches(genomes, bitmaps)
        return world.allreduce(local_counts, label="counts")

    def generation(world: World, state: State) -> State:
        offspring = breed(settings, operators, state)
        fitness = data.score(offspring.children, count)
        return replace_parents(state, offspring, fitness)

    state = repeat_until_stopped(world, settings, generation, initial_state(settings), checkpoints)
    return decode_model(table, data, fittest(settings, state), count)


def cost(settings: RuleListSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for a rank with the fraction s of the n rows, of which n_t are trained on.

    The values of the a attributes are binned into codes, and there are B bitmaps, one for each code of each attribute.
    The allreduce has a count for each rule and class of each of the Q lists that are scored at a time.
    """
    from bspmine.algorithms.genetic.cost import WORD_BYTES
    from bspmine.algorithms.genetic.rules.cost import B, bitmap_words, counts_supersteps, n_t, whole_cost
    from costmodel.expressions import s

    return whole_cost(settings, "rows", counts_supersteps(), WORD_BYTES * B * bitmap_words(s * n_t), memory_limit)
