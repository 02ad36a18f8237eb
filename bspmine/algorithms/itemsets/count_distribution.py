"""Count distribution: each rank counts every candidate on its own rows, and the counts are summed."""

from bspmine.algorithms.itemsets import found as state
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.settings import Settings
from bspmine.algorithms.itemsets.share import Share
from bspmine.algorithms.itemsets.steps import join_and_prune, with_frequent, with_pairs
from bspmine.data.baskets.blocks import Baskets
from bspmine.runtime import Checkpoints, State, World, drive


def mine(world: World, baskets: Baskets, settings: Settings, checkpoints: Checkpoints | None = None) -> Itemsets:
    share = Share(world, baskets)
    min_count = settings.min_count(baskets.rows)

    def next_level(world: World, found: State) -> State:
        k = state.depth(found) + 1
        if k == 1:
            return state.with_items(world.allreduce(share.count_items(), label="count 1"), min_count)
        if k == 2:
            counts = share.count_pairs(found)
            return with_pairs(found, world.allreduce(counts, label="count 2", out=counts), min_count)
        candidates = join_and_prune(found, world.memory)
        counts = share.count_candidates(found, candidates)
        world.allreduce(counts, label=f"count {k}", out=counts)
        return with_frequent(found, candidates, counts, min_count, world.memory)

    found = drive(
        world, next_level, state.nothing(), until=state.is_complete, describe=state.describe, checkpoints=checkpoints
    )
    return Itemsets.from_tree(found, baskets, min_count)
