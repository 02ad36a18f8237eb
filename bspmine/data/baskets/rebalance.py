"""Move rows between ranks, keeping their order."""

from dataclasses import replace

import numpy as np

from bspmine.data.baskets.blocks import Baskets, cut_into_blocks, numbered
from bspmine.data.layout import Layout
from bspmine.runtime.world import World


def rebalance(world: World, baskets: Baskets, layout: Layout) -> Baskets:
    """Each rank's stretch of rows, as it is now, goes to the ranks that `layout` gives it to."""
    empty = np.empty(0, np.int32)
    sizes = np.concatenate([empty, *(np.diff(block.offsets) for block in baskets.loaded())])
    items = np.concatenate([empty, *(block.items for block in baskets.loaded())])
    boundaries = np.array(layout.boundaries(baskets.rows))
    cuts = (boundaries - (baskets.blocks[0].first_row if baskets.blocks else 0)).clip(0, len(sizes))
    items, _ = world.alltoall(items, np.diff(np.append(0, np.cumsum(sizes))[cuts]), label="moved items")
    sizes, _ = world.alltoall(sizes, np.diff(cuts), label="moved rows")
    blocks = cut_into_blocks(np.append(0, np.cumsum(sizes)), items)
    return replace(baskets, blocks=numbered(blocks, int(boundaries[world.rank])))
