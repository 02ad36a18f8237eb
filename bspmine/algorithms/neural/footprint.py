"""The memory that training takes, beside the rows."""

from typing import Any

from bspmine.algorithms.neural.settings import Training
from bspmine.runtime.room import Room
from costmodel.words import size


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


def beyond(needed: int, room: Room, network: str, remedy: str) -> str | None:
    """Why it does not fit, if it does not. Under a budget, half of the room is the rows'."""
    most = min(room.bytes // (2 if room.budget else 1), room.device_bytes or room.bytes)
    if needed <= most:
        return None
    return f"training {network} takes {size(needed)} on a rank, and {room} leaves it {size(most)}; give {remedy}"
