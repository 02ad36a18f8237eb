"""The memory that a perceptron takes on the busiest rank, beside the rows, and whether it fits.

*Working values* are the activations and deltas that a rank keeps for the rows in flight. A rank with the whole network
keeps them for a *tile* of rows at a time. A rank with a part of the network keeps them for a whole batch.
"""

import numpy as np

from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.memory import (
    oversized_block_values,
    part_bytes,
    replica_bytes,
    shrink_tile,
    why_over_budget,
)
from bspmine.algorithms.neural.mlp.kernels.passes import values_per_row
from bspmine.algorithms.neural.mlp.placement import neuron_counts
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.runtime.memory_budget import MemoryBudget

_TILE_BYTES = 2**19
"""A tile's working values should take about so many bytes, to stay in a core's cache."""
_MIN_TILE_ROWS = 512
"""Each tile reads all weights, which fewer rows would not pay for."""
_SMALL_NETWORK_BYTES = 2**15
_SMALL_TILE_BYTES = 2**17
_MIN_SMALL_TILE_ROWS = 128
"""A small network's weights stay in the nearest cache. So a small tile costs it nothing, and touches less memory."""
_TILE_MULTIPLE = 64
_GPU_TILE_ROWS = 2**14


def best_tile_rows(architecture: MLPArchitecture, itemsize: int, batch_size: int, on_gpu: bool = False) -> int:
    """Return the rows of a tile if memory is not short."""
    is_small = itemsize * architecture.n_weights <= _SMALL_NETWORK_BYTES
    tile_bytes = _SMALL_TILE_BYTES if is_small else _TILE_BYTES
    least_rows = _MIN_SMALL_TILE_ROWS if is_small else _MIN_TILE_ROWS
    cached_rows = tile_bytes // (itemsize * values_per_row(architecture))
    tile_rows = _GPU_TILE_ROWS if on_gpu else max(least_rows, cached_rows // _TILE_MULTIPLE * _TILE_MULTIPLE)
    return min(tile_rows, max(batch_size, _TILE_MULTIPLE))


def fitting_tile_rows(
    architecture: MLPArchitecture,
    settings: MLPSettings,
    n_ranks: int,
    batch_size: int,
    budget: MemoryBudget,
    on_gpu: bool = False,
) -> int:
    """Return `best_tile_rows`, or fewer if the budget is short."""
    tile_rows = best_tile_rows(architecture, settings.itemsize, batch_size, on_gpu)
    row_values = values_per_row(architecture)
    return shrink_tile(tile_rows, lambda rows: rows * row_values, architecture.n_weights, settings, n_ranks, budget)


def weights_and_working_values(
    architecture: MLPArchitecture, settings: MLPSettings, strategy: str, n_ranks: int, batch_size: int
) -> tuple[int, int]:
    """Return the most weights and the most working values that a rank has under a strategy."""
    if strategy in ("exemplar", "restarts"):
        tile_rows = best_tile_rows(architecture, settings.itemsize, batch_size)
        return architecture.n_weights, tile_rows * values_per_row(architecture)

    widths = np.array(architecture.widths)
    input_widths = widths[:-1]
    output_widths = widths[1:]
    neurons = neuron_counts(architecture, strategy, n_ranks, settings.seed)
    most_weights = ((input_widths + 1) @ neurons).max()

    row_values = 2 * output_widths.max()  # Two buffers for deltas.
    if strategy == "layer":
        # A stage keeps the inputs and the outputs of its own layers.
        row_values += ((input_widths + output_widths) @ (neurons > 0)).max()
    else:
        # A rank keeps all layers' values, those of its own neurons once more, and the deltas that all ranks send it.
        row_values += sum(architecture.dense_widths) + neurons.sum(axis=0).max() + n_ranks * neurons.max()
    local_input_values = -(-batch_size // n_ranks) * architecture.dense_widths[0]
    return int(most_weights), batch_size * int(row_values) + local_input_values


def why_too_large(
    architecture: MLPArchitecture,
    settings: MLPSettings,
    strategy: str,
    n_ranks: int,
    batch_size: int,
    budget: MemoryBudget,
) -> str | None:
    """Return a message if the network does not fit on a rank under a strategy, and otherwise None."""
    name = str(architecture)
    n_weights = architecture.n_weights
    remedy = "a smaller --hidden, or more memory"

    if strategy in ("exemplar", "restarts"):
        tile_rows = fitting_tile_rows(architecture, settings, n_ranks, batch_size, budget)
        working_values = tile_rows * values_per_row(architecture)
        working_values += oversized_block_values(settings, architecture.dense_widths[0], budget)
        could_partition = strategy == "exemplar" and n_ranks > 1 and not settings.reproducible
        if could_partition:
            remedy = "a smaller --hidden, or --strategy column"
        return why_over_budget(replica_bytes(settings, n_ranks, n_weights, working_values), budget, name, remedy)

    # Placing the neurons of a huge network would itself take long, so an even split of the weights is tried first.
    problem = why_over_budget(part_bytes(settings, n_weights, n_weights // n_ranks, 0), budget, name, remedy)
    if problem:
        return problem
    n_local_weights, working_values = weights_and_working_values(architecture, settings, strategy, n_ranks, batch_size)
    needed_bytes = part_bytes(settings, n_weights, n_local_weights, working_values)
    return why_over_budget(needed_bytes, budget, name, "a smaller --batch-size or --hidden")
