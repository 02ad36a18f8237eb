"""What the fullest rank holds for the network, beside its rows."""

import numpy as np

from bspmine.algorithms.neural.footprint import beyond, network_bytes
from bspmine.algorithms.neural.mlp.network import tile_of
from bspmine.algorithms.neural.mlp.placement import placed
from bspmine.algorithms.neural.mlp.settings import Settings
from bspmine.algorithms.neural.mlp.shape import Shape
from bspmine.runtime.room import Room


def held(shape: Shape, settings: Settings, strategy: str, ranks: int, batch: int) -> tuple[int, int]:
    """Its weights, and the values that it keeps for a batch."""
    if strategy in ("exemplar", "restarts"):
        return shape.size, tile_of(shape, settings.item, batch) * shape.row_values
    widths, placement = np.array(shape.widths), placed(shape, strategy, ranks, settings.seed)
    neurons = np.array([np.bincount(owners, minlength=ranks) for owners in placement])
    if strategy == "layer":
        by_row = int(((widths[:-1] + widths[1:]) @ (neurons > 0)).max() + 2 * widths[1:].max())
    else:
        by_row = int(widths.sum() + neurons.sum(axis=0).max() + 2 * widths[1:].max() + ranks * neurons.max())
    return int(((widths[:-1] + 1) @ neurons).max()), batch * by_row + -(-batch // ranks) * shape.widths[0]


def too_large(shape: Shape, settings: Settings, strategy: str, ranks: int, batch: int, room: Room) -> str | None:
    weights, values = held(shape, settings, strategy, ranks, batch)
    is_split = strategy not in ("exemplar", "restarts")
    remedy = "a smaller --batch-size or --hidden" if is_split else "a smaller --hidden, or --strategy column"
    return beyond(network_bytes(settings, is_split, ranks, shape.size, weights, values), room, str(shape), remedy)
