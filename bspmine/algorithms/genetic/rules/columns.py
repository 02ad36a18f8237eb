"""The strategy `columns`: Skillicorn's genetic algorithm with partitioned chromosomes.

An individual is a *list* of classification rules, which is matched against bitmaps of the rows.

Every rank holds all rows of a block of the attributes. All ranks breed the same children, as they draw the same random
numbers. A rule may test attributes of several ranks, so it is cut into a *piece* for each of them. Scoring then takes
two exchanges:

1. Each rank makes a bitmap of the rows that meet each of its pieces. An alltoall gives every rank the bitmaps of all
   pieces, for one block of the rows.
2. Each rank joins the pieces into rules and counts the matches in its block, by class. An allreduce sums the counts.

The counts are exact, so the rules are those of the strategy `rows`. Bitmaps are cut at SIMD *vectors* of `LANES` words.
Their rows are ordered by class, and each class begins a new vector.
"""

from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.genetic.blocks import even_bounds
from bspmine.algorithms.genetic.generations import breed, fittest, initial_state, replace_parents
from bspmine.algorithms.genetic.kernels.bitmaps import CodeBitmaps
from bspmine.algorithms.genetic.kernels.pieces import cut_rules, match_pieces
from bspmine.algorithms.genetic.rules.decoding import decode_model
from bspmine.algorithms.genetic.rules.layouts import bitmaps_of_local_attributes
from bspmine.algorithms.genetic.rules.model import RuleList
from bspmine.algorithms.genetic.rules.training_data import prepare_training_data
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.genetic.stopping import repeat_until_stopped
from bspmine.backend.arrays import Int32Table, Int64Table
from bspmine.backend.intrinsics import LANES
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: RuleListSettings, checkpoints: Checkpoints | None = None) -> RuleList:
    """Evolve a list of rules, with an exchange of bitmaps and one of counts in each generation."""
    data = prepare_training_data(world, table, settings, "columns")
    attribute_bounds = even_bounds(len(table.attributes), world.size)
    owners = np.repeat(np.arange(world.size), np.diff(attribute_bounds))
    bitmaps = bitmaps_of_local_attributes(world, table, data, attribute_bounds)
    operators = data.operators

    # Each rank counts in one block of the vectors, and needs to know where each class begins within its block.
    n_vectors = int(bitmaps.class_bounds[-1])
    block_bounds = np.array(even_bounds(n_vectors, world.size))
    block_words = np.diff(block_bounds) * LANES
    block_start, block_stop = block_bounds[world.rank : world.rank + 2]
    local_class_bounds = bitmaps.class_bounds.clip(block_start, block_stop) - block_start

    def count(genomes: Int64Table) -> Int32Table:
        # The pieces come sorted by their first attribute, so each rank's own are a slice of them.
        pieces, cut_genomes = cut_rules(genomes, settings.max_conditions, owners)
        first_attributes = pieces[:, 0]
        piece_bounds = first_attributes.searchsorted(attribute_bounds)
        local_pieces = pieces[piece_bounds[world.rank] : piece_bounds[world.rank + 1]]
        most_local_pieces = int(np.diff(piece_bounds).max())
        # A rank holds the whole bitmaps of its own pieces, and its block of every piece's bitmap.
        n_held_bitmaps = most_local_pieces + len(pieces) // world.size
        data.block_sizes.check_pieces_fit(n_held_bitmaps, n_vectors)
        world.note("held pieces", n_held_bitmaps)

        sent = match_pieces(local_pieces, bitmaps, block_bounds)
        received, _ = world.alltoall(sent, block_words * len(local_pieces), label="pieces")

        # `cut_genomes` name each piece as if it were an attribute with one bitmap, so they are counted as any list is.
        piece_bitmaps = CodeBitmaps(received, np.arange(len(pieces)), local_class_bounds)
        local_counts = data.count_matches(cut_genomes, piece_bitmaps)
        return world.allreduce(local_counts, label="counts")

    def generation(world: World, state: State) -> State:
        offspring = breed(settings, operators, state)
        fitness = data.score(offspring.children, count)
        return replace_parents(state, offspring, fitness)

    state = repeat_until_stopped(world, settings, generation, initial_state(settings), checkpoints)
    return decode_model(table, data, fittest(settings, state), count)


def cost(settings: RuleListSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas for p ranks, each of which holds all n rows of a p-th of the a attributes.

    The first generation has P lists of L words. Each of the T later ones keeps E lists as the elite, and scores the
    other P − E, in batches of Q.

    Over the whole search, a rank makes X_m words of pieces' bitmaps and exchanges X_p. The formula spreads those evenly
    over the batches and the count of the best list, which takes the remainder. It holds at most X_h such bitmaps.
    """
    from sympy import ceiling, floor, symbols

    from bspmine.algorithms.genetic.cost import WORD_BYTES, n_blocks_scored
    from bspmine.algorithms.genetic.rules import cost as shared
    from bspmine.algorithms.genetic.rules.cost import B, Q, a, n, n_t
    from costmodel.collectives import alltoall
    from costmodel.expressions import p
    from costmodel.program import Repeat, Sequence, Superstep, Work

    X_m, X_p, X_h = symbols("X_m X_p X_h")
    n_batches = n_blocks_scored(Q)
    words_per_batch = floor(X_p / (n_batches + 1))
    matching = [Work("match_pieces", words=X_m / (n_batches + 1))]
    exchanges = Sequence(
        Repeat(Superstep("pieces", matching, alltoall(words_per_batch, WORD_BYTES)), n_batches),
        Superstep("pieces", matching, alltoall(X_p - n_batches * words_per_batch, WORD_BYTES)),
        shared.counts_supersteps(),
    )
    n_local_attributes = ceiling(a / p)
    held_words = (B * n_local_attributes / a + X_h) * shared.bitmap_words(n_t)
    held_bytes = n * (shared.LABEL_BYTES + n_local_attributes) + WORD_BYTES * held_words
    return shared.whole_cost(settings, "columns", exchanges, held_bytes, memory_limit)
