"""The memory that training takes, beside the rows."""

from collections.abc import Callable
from typing import Any

from bspmine.algorithms.neural.settings import FIXED_ROWS, Training
from bspmine.parts.rows import BLOCK_PART
from bspmine.runtime.room import Room
from costmodel.words import size

TILE_PART = 8
"""Under a budget, the rows that pass through a network together take at most one part in so many of the room."""


def network_bytes(settings: Training, is_split: bool, ranks: Any, whole: Any, own: Any, values: Any) -> Any:
    """For a rank with its `own` of the `whole` weights, and so many working `values`: numbers, or symbols.

    A rank with a part keeps its ids, and gets all weights twice over at the end. Any other has room for an exchange.
    """
    item = settings.item
    if is_split:
        return (item * settings.copies + 8) * own + item * (values + 2 * whole)
    exchanged = 32 if settings.reproducible else item * (ranks if settings.exchange == "total" else 1)
    return (item * settings.copies + exchanged) * own + item * values


def starts_bytes(settings: Training, starts: Any, weights: Any) -> Any:
    return starts * settings.item * settings.copies * weights


def saving_bytes(settings: Training, weights: int) -> int:
    """A checkpoint takes the starts one by one, each as float64, and the first rank holds it twice."""
    return 2 * 8 * (settings.copies - 1) * weights


def _allowance(room: Room) -> int:
    """Under a budget, half of the room is the rows'."""
    return min(room.bytes // (2 if room.budget else 1), room.device_bytes or room.bytes)


def tile_within(
    room: Room, settings: Training, ranks: int, weights: int, values_for: Callable[[int], int], tile: int
) -> int:
    """Halve a `tile` of rows until its `values_for` fit beside a whole network."""
    spare = _allowance(room) - network_bytes(settings, False, ranks, weights, weights, values_for(0))
    if room.budget:
        spare = min(spare, room.bytes // TILE_PART)
    while tile > settings.grain and settings.item * (values_for(tile) - values_for(0)) > spare:
        tile = max(settings.grain, tile // 2)
    return tile


def loading_values(settings: Training, inputs: int, room: Room) -> int:
    """Count the values that blocks take beyond their part of a budget, since --reproducible cannot cut them finer.

    There are two blocks, each with a piece of up to four batches.
    """
    if not (settings.reproducible and room.budget):
        return 0
    return max(0, 2 * (4 * FIXED_ROWS * inputs - room.bytes // BLOCK_PART // settings.item))


def beyond(needed: int, room: Room, network: str, remedy: str) -> str | None:
    """Say why it does not fit, if it does not."""
    most = _allowance(room)
    if needed <= most:
        return None
    return f"training {network} takes {size(needed)} on a rank, and {room} leaves it {size(most)}; give {remedy}"
