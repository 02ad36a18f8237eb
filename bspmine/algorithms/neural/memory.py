"""The memory that training takes on a rank beside its rows, and whether that fits in the rank's budget.

*Working values* are the activations and deltas of the rows that pass through the network together. A whole network
takes its rows in *tiles*, which can be made smaller to save memory. Functions that take an `Amount` serve both the
checks of a run and the formulas of a prediction.
"""

from collections.abc import Callable

from bspmine.algorithms.neural.architectures.base import Architecture
from bspmine.algorithms.neural.settings import REPRODUCIBLE_ROWS, Amount, NetworkSettings
from bspmine.errors import InputError
from bspmine.preprocessing.rows import BLOCK_PART
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.words import size

TILE_PART = 8
"""Under --memory, a tile's working values take at most one part in so many of the budget."""

ID_BYTES = 8
_FLOAT64_BYTES = 8
_EXACT_SUM_BYTES = 32
"""An exact sum has two 64-bit words for each weight, and its allreduce needs as many again."""
_MAX_BLOCK_BATCHES = 4
"""The smallest block of rows from disk has a piece of each of up to so many batches."""


def replica_bytes(settings: NetworkSettings, n_ranks: Amount, n_weights: Amount, working_values: Amount) -> Amount:
    """Return the bytes that a rank needs to train a whole network, and to exchange its gradient."""
    itemsize = settings.itemsize
    if settings.reproducible:
        exchange_bytes = _EXACT_SUM_BYTES
    elif settings.exchange == "total":
        exchange_bytes = itemsize * n_ranks
    else:
        exchange_bytes = itemsize
    return (itemsize * settings.held_per_weight + exchange_bytes) * n_weights + itemsize * working_values


def part_bytes(settings: NetworkSettings, n_weights: Amount, n_local_weights: Amount, working_values: Amount) -> Amount:
    """Return the bytes that a rank needs to train its part of a network.

    It keeps the index of each of its weights. At the end it holds all weights twice: as they arrive, and in order.
    """
    itemsize = settings.itemsize
    training_bytes = (itemsize * settings.held_per_weight + ID_BYTES) * n_local_weights
    return training_bytes + itemsize * (working_values + 2 * n_weights)


def starts_bytes(settings: NetworkSettings, n_starts: Amount, n_weights: Amount) -> Amount:
    """Return the bytes of so many starts of the strategy `restarts`."""
    return n_starts * settings.itemsize * settings.held_per_weight * n_weights


def oversized_block_values(settings: NetworkSettings, n_inputs: int, budget: MemoryBudget) -> int:
    """Return the values by which the two blocks of rows from disk exceed their part of the budget.

    That happens to wide rows under --reproducible, which cannot cut a batch finer than `REPRODUCIBLE_ROWS`.
    """
    if not (settings.reproducible and budget.limit):
        return 0
    smallest_block = _MAX_BLOCK_BATCHES * REPRODUCIBLE_ROWS * n_inputs
    allowed_block = budget.bytes // BLOCK_PART // settings.itemsize
    return max(0, 2 * (smallest_block - allowed_block))


def _network_allowance(budget: MemoryBudget) -> int:
    """Return the bytes that training may take. Under --memory, the other half of the budget is for the rows."""
    allowance = budget.bytes // 2 if budget.limit else budget.bytes
    return min(allowance, budget.device_bytes or budget.bytes)


def shrink_tile(
    tile_rows: int,
    working_values: Callable[[int], int],
    n_weights: int,
    settings: NetworkSettings,
    n_ranks: int,
    budget: MemoryBudget,
) -> int:
    """Halve `tile_rows` until the tile fits beside a whole network. `working_values` gives those of so many rows."""
    fixed_values = working_values(0)
    spare_bytes = _network_allowance(budget) - replica_bytes(settings, n_ranks, n_weights, fixed_values)
    if budget.limit:
        spare_bytes = min(spare_bytes, budget.bytes // TILE_PART)
    while tile_rows > settings.row_multiple:
        tile_bytes = settings.itemsize * (working_values(tile_rows) - fixed_values)
        if tile_bytes <= spare_bytes:
            break
        tile_rows = max(settings.row_multiple, tile_rows // 2)
    return tile_rows


def why_over_budget(needed_bytes: int, budget: MemoryBudget, subject: str, remedy: str) -> str | None:
    """Return a message if training the `subject` takes more bytes than the budget allows it, and otherwise None."""
    allowance = _network_allowance(budget)
    if needed_bytes <= allowance:
        return None
    return (
        f"training {subject} takes {size(needed_bytes)} on a rank, and {budget} leaves it {size(allowance)}; "
        f"give {remedy}"
    )


def check_starts_fit(
    architecture: Architecture, settings: NetworkSettings, n_ranks: int, budget: MemoryBudget, saves_checkpoints: bool
) -> None:
    """Refuse a job of the strategy `restarts` if the busiest rank cannot hold all of its starts."""
    n_weights = architecture.n_weights
    most_starts = -(-settings.n_starts // n_ranks)
    needed_bytes = starts_bytes(settings, most_starts, n_weights)
    if saves_checkpoints and budget.limit:
        # A checkpoint takes the starts one by one, each as float64, and the first rank holds that one twice.
        needed_bytes += 2 * _FLOAT64_BYTES * settings.saved_per_weight * n_weights
    subject = f"{settings.n_starts:,} starts of {architecture}"
    problem = why_over_budget(needed_bytes, budget, subject, "fewer --restarts, or more memory")
    if problem:
        raise InputError(problem)
