"""Candidate distribution: count distribution up to a level; then ranks take classes and their rows, and go on alone."""

from dataclasses import replace
from functools import partial

import numpy as np

from bspmine.algorithms.itemsets import classes, results
from bspmine.algorithms.itemsets import found as state
from bspmine.algorithms.itemsets.count_distribution import next_level
from bspmine.algorithms.itemsets.kernels.packed import pack_rows, unpack_rows
from bspmine.algorithms.itemsets.levelwise import level_by_level, on_own
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.settings import Settings
from bspmine.algorithms.itemsets.share import Share
from bspmine.algorithms.itemsets.steps import only_classes
from bspmine.data.baskets.blocks import Baskets, in_parts, size_of
from bspmine.data.baskets.shelf import Shelf
from bspmine.device.arrays import Int32s
from bspmine.runtime import Checkpoints, State, World


def copy_bytes(ranks: int) -> int:
    """For an entry of a part that may go to every rank: as read, packed, joined, arrived and unpacked."""
    return 4 + 20 * ranks


def mine(world: World, baskets: Baskets, settings: Settings, checkpoints: Checkpoints | None = None) -> Itemsets:
    min_count, limits = settings.min_count(baskets.rows), settings.limits(world)
    share = Share(world, baskets, limits)
    found, stop = level_by_level(
        world, partial(next_level, world, share, min_count), settings.shared_levels, checkpoints
    )
    if stop or settings.shared_levels == settings.levels:
        return results.from_levels(world, baskets, settings, found, stop)
    rounds, weights = share.parts_needed(copy_bytes(world.size)), classes.weigh_pairs(found, min_count)
    del share  # and with it the bitmaps
    world.note("heaviest", weights.max(initial=0) / max(1, weights.sum()))
    owners = classes.assign(weights, baskets.speeds or [1] * world.size)
    own = owners == world.rank
    share = Share(world, _redistribute(world, baskets, found, owners, rounds), limits, has_some=True)
    mined = on_own(world, share, only_classes(found, own), own, min_count, settings.levels)
    del share
    return results.from_ranks(world, baskets, settings, found["codes"], mined, are_listed=False)


def _redistribute(world: World, baskets: Baskets, found: State, owners: Int32s, rounds: int) -> Baskets:
    """A rank gets the rows that hold an item of its classes, with just the items that those classes have."""
    if world.room.budget:
        rounds = world.allreduce(rounds, "max", label="rounds").item()
    places, items = state.places(found, len(baskets.names)), len(owners)
    needs = classes.needs(found, owners, world.size)
    shelf = Shelf(world.room, held=4 * sum(size_of(baskets.blocks)))
    for blocks in in_parts(baskets.blocks, rounds):
        parts = [
            pack_rows(blocks, np.where(np.append(live, False)[places], places, items), own, state.depth(found) + 1)
            for own, live in needs()
        ]
        cells, lengths = world.alltoall(np.concatenate(parts), list(map(len, parts)), label="redistribute")
        world.note("moved", max(sum(map(len, parts)), len(cells)) - lengths[world.rank])
        for block in unpack_rows(cells, found["codes"]):
            shelf.add(block)
    return replace(baskets, blocks=shelf.blocks)
