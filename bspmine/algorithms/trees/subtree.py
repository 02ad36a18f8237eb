"""The strategy `subtree`: the ranks begin a tree together, and end by growing whole subtrees each.

Each attribute is sorted once into a list of the rows. A *segment* is one node's part of one list, and each segment has
one rank as its *owner*. At the root, a rank owns some whole lists, as in the strategy `attributes`. The ranks that own
a node's segments are its *group*. Children stay with their parent's group, until laying all segments out afresh would
halve the largest group or even out the load. In the end a rank owns all lists of its own subtrees.

Every rank holds all rows' targets, and the tree. The *probe* has a bit for each row that goes right.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.trees.attribute_lists import AttributeLists
from bspmine.algorithms.trees.ensembles import grow_on_all_ranks
from bspmine.algorithms.trees.growth import TreeGrower
from bspmine.algorithms.trees.job import TreeJob, start_job
from bspmine.algorithms.trees.kernels.arrays import ListPiece
from bspmine.algorithms.trees.kernels.candidates import best_by_node
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.segment_owners import (
    OWNER_BYTES,
    even_owners,
    is_worth_moving,
    largest_group,
    pack_segments,
    unpack_segments,
)
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Int64Table
from bspmine.data.tables.columns import whole_columns
from bspmine.data.tables.table import ColumnValues, Table
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost

_MOVING_LEVELS = 0.5
"""On many ranks, segments move at about this fraction of the levels."""


def program(world: World, table: Table, settings: TreeSettings, checkpoints: Checkpoints | None = None) -> TreeModel:
    """Give each rank its attributes' whole columns, and grow the tree."""
    with start_job(world, table, settings, checkpoints, "subtree") as job:
        attribute_ranges = job.attribute_ranges()
        columns = whole_columns(world, table, attribute_ranges, label="columns")
        lists = job.sort_columns(columns, held_lists=max(map(len, attribute_ranges)))
        # All ranks learn which attributes have missing values.
        lists.has_missing = world.allreduce(lists.has_missing, "max", label="gaps")
        lists.longest = table.rows  # A rank that begins with no list is given segments later.
        root_owners = np.array([[rank] for rank, attributes in enumerate(attribute_ranges) for _ in attributes])
        grow = partial(_grow, world, job, columns, lists, root_owners)
        return job.model(grow_on_all_ranks(job, lists, grow), lists.has_missing)


def _grow(
    world: World,
    job: TreeJob,
    columns: dict[int, ColumnValues],
    lists: AttributeLists,
    owners: Int64Table,
    grower: TreeGrower,
) -> list[Tree]:
    """Grow the tree level by level.

    `owners` holds the rank of each segment, with shape (lists, nodes of the level).
    """
    while grower.is_growing:
        level = grower.begin_level(OWNER_BYTES)
        new_owners = even_owners(level.node_rows, job.n_attributes, world.size)
        if is_worth_moving(owners, new_owners, level.node_rows, world.size):
            # A block is a group of lists. Under a memory limit it is cut into pieces, which move one at a time.
            for block in lists.blocks:
                for index, piece in enumerate(lists.pieces(block)):
                    lists.replace_piece(block, index, _move(world, piece, owners[block], new_owners[block]))
            owners = new_owners
        lists.held = np.flatnonzero((owners == world.rank).any(axis=1))

        candidates = grower.search.search_whole_segments(level)
        winners = best_by_node(world.allgather(candidates.splits, label="winners"))

        # Once no node is shared, a rank has set all bits of the probe that it needs, and only the sums travel.
        marked = grower.mark_rows(winners, candidates.left_runs)
        shared = marked.probe_and_sums if largest_group(owners) > 1 else marked.right_sums.reshape(-1)
        world.allreduce(shared, label="probe", out=shared)
        is_kept = grower.split(marked)  # For regression and fractional weights, this also reduces the children's sums.
        n_growing_children = is_kept.sum(axis=1)
        owners = np.repeat(owners, n_growing_children, axis=1)  # A child has its parent's owners.

    # One rank has each column, and the others have 0 for its values. So the sum of their bits is exact.
    values = grower.threshold_values(columns, range(job.table.rows))
    values = world.allreduce(values.view(np.int64), label="thresholds").view(np.float64)
    left_categories = grower.left_categories()
    if any(job.are_categorical):
        left_categories = world.allgather(left_categories, label="subsets")
    return grower.finish(values, left_categories)


def _move(world: World, piece: ListPiece, owners: Int64Table, new_owners: Int64Table) -> ListPiece:
    """Send this rank's segments of one piece of the lists to their new owners, and return the piece that arrives."""
    leaving = pack_segments(piece, owners, new_owners, world.rank, world.size)
    sizes, _ = world.alltoall(leaving.sizes, leaving.segments_by_rank, label="segment sizes")
    entries, _ = world.alltoall(leaving.entries, leaving.entries_by_rank, label="segments")
    return unpack_segments(entries, sizes, owners, new_owners, world.rank)


def cost(settings: TreeSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. Each of the p ranks sorts up to ⌈a/p⌉ of the a lists, and ends with a p-th of the work.

    Whether segments move at a level is largely chance, so a few dry runs do not show how that grows with p. The moves
    are estimated here, with the work that goes before them, and with the part of the levels that need the probe.

    - n, D, S, c: rows, levels, nodes that are searched for a split, and the sums for each node
    - E_p: entries that are partitioned, in all lists and levels
    """
    from sympy import Max, Min, ceiling

    from bspmine.algorithms.trees import peak_memory
    from bspmine.algorithms.trees.cost import LIST_FRACTION, D, E_p, S, a, at_levels, c, n, tree_cost
    from costmodel.collectives import allreduce, alltoall
    from costmodel.expressions import log2, p
    from costmodel.program import Sequence, Superstep, Work

    moving_fraction = _MOVING_LEVELS * (1 - 1 / p)
    n_moves = ceiling(moving_fraction * D)
    moved_entries = LIST_FRACTION * a * n * log2(p) / 2  # Each halving of the groups moves half of the entries.
    sharing_fraction = (1 - 1 / p) ** 2

    # The root's lists are divided whole, and only the later levels evenly.
    entries = LIST_FRACTION * Min(E_p, a * n) + Max(0, E_p - a * n) / p
    work = [
        Work("weigh_rows", rows=n),
        Work("partition_lists", segments=a * S / p, entries=entries).called(D),
        Work("copy_segments", entries=moving_fraction * entries).called(n_moves),
    ]
    estimated = Sequence(
        Superstep("winners", work),
        at_levels("segment sizes", n_moves, alltoall, moving_fraction * a * S / p),
        at_levels("segments", n_moves, alltoall, moved_entries),
        at_levels("probe", D, allreduce, sharing_fraction * D * n / 64 + S * c),
    )
    gaps = Superstep("gaps", [], allreduce(a, 1))
    memory = peak_memory.with_whole_lists(settings, memory_limit, moves_segments=True)
    exact = tree_cost(settings, [gaps], memory, LIST_FRACTION)
    return replace(exact, algorithm=Sequence(exact.algorithm, estimated), exact=exact.algorithm)
