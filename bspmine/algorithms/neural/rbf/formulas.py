"""What the costs of an RBF network's strategies share, with the sizes that its training and its k-means grow with.

`counts.MEANINGS` explains every symbol. There are n training rows and n_v validation rows, of d inputs and c outputs.
A batch of the kind j has R[j] rows.
"""

import math
from dataclasses import replace

from sympy import Max, Min, ceiling, floor, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.lloyd import cost as kmeans
from bspmine.algorithms.lloyd.cost import k
from bspmine.algorithms.neural.formulas import (
    R,
    W,
    a,
    c,
    d,
    for_sparse_table,
    j,
    n,
    n_v,
    network_cost,
    table_rows,
    training_sizes,
)
from bspmine.algorithms.neural.rbf.counts import MEANINGS
from bspmine.algorithms.neural.rbf.initialisation import MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_CENTRE
from bspmine.algorithms.neural.rbf.kernels.units import RBFSizes
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.algorithms.neural.sparse_formulas import rows_memory, z
from bspmine.preprocessing import dense_cost
from costmodel.expressions import log2, p
from costmodel.laws import rounded
from costmodel.program import Program, Sequence, Superstep, Work

m, m_r = symbols("m m_r")  # All neurons, and the most that a rank has.

_KMEANS_ROWS = Min(n, Max(MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_CENTRE * k))
KMEANS_LABELS = "drawn", "drawn rows", "masses", "sums", "farthest", "farthest rows", "inertia"
_TRIALS_PER_CENTRE = 2 + floor(rounded(math.log(2)) * log2(k))
_GREEDY_PAIRS = k**2 * _TRIALS_PER_CENTRE  # Greedy k-means++ sets each centre's trials against all candidates.
_KMEANS_SIZES = [size * width for width in (1, d) for size in (1, k, _KMEANS_ROWS, k * _KMEANS_ROWS, _GREEDY_PAIRS)]

_NEURON_OPERATIONS = 8
"""Scoring takes so many operations for a neuron and a row. The exponential counts as several."""


def block_forward(settings: RBFSettings) -> Work:
    """Return the work of taking a batch through a rank's block of the neurons."""
    units = RBFSizes(d, m_r, c, settings.itemsize).forward_units(R[j], n_batches=1)
    return Work("forward_gaussians", **units._asdict())


def block_backward(settings: RBFSettings) -> Work:
    """Return the work of finding a batch's gradient for a rank's block of the neurons."""
    units = RBFSizes(d, m_r, c, settings.itemsize).backward_units(R[j], n_batches=1)
    return Work("backward_gaussians", **units._asdict())


def rbf_cost(
    settings: RBFSettings, memory_limit: int | None, strategy: str, training: Program, is_sparse: bool
) -> Cost:
    """Return a strategy's whole cost: the initial widths, and then its `training`."""
    per_row = {"products": m * (d + 2), "mixes": m * c, "activations": m}
    sizes = training_sizes(settings, strategy, per_row, per_pass={"weights": W - c})
    row_operations = _NEURON_OPERATIONS * settings.centres
    cost = network_cost(settings, memory_limit, strategy, training, MEANINGS, sizes, row_operations)
    # Measuring the widths ends in no exchange of its own. It is listed once, under the label that ends an epoch.
    widths = Superstep("losses", [Work("measure_gaps", pairs=m_r * m, products=m_r * m * d)])

    # The sample of k-means is gone when training begins, so the peak is the larger of the two.
    local_rows = ceiling(_KMEANS_ROWS / p)
    sample_bytes = settings.itemsize * d * local_rows
    kmeans_sizes = _KMEANS_SIZES
    if is_sparse:
        cost = for_sparse_table(cost, settings, memory_limit, strategy, expands=True)
        kmeans_sizes = [*_KMEANS_SIZES, _KMEANS_ROWS * z]
        kmeans_memory = dense_cost.memory(0, sample_bytes, memory_limit, 0)
        kmeans_memory += rows_memory(settings, strategy, table_rows(settings), n + n_v, a, fraction=0)
    else:
        kmeans_memory = dense_cost.memory(table_rows(settings), sample_bytes, memory_limit, 0)
    kmeans_memory += kmeans.memory(settings.itemsize, memory_limit, local_rows)
    return replace(
        cost,
        algorithm=Sequence(widths, cost.algorithm),
        memory=Max(kmeans_memory, cost.memory),
        paper_formula=None,  # Skillicorn's formulas are for perceptrons only.
        sizes_by_label={**cost.sizes_by_label, **dict.fromkeys(KMEANS_LABELS, kmeans_sizes)},
    )
