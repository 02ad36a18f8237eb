"""The first layer of a perceptron, forwards and backwards, for inputs that are sparse rows.

The work grows with the rows' entries times the neurons. Only clearing the gradient touches the whole matrix, as the
optimiser's step does. layers.py explains `layer` and the flat matrices, and `sparse_products` the arrays of a block.
"""

from bspmine.algorithms.neural.architectures.mlp import BIAS_START, MATRIX_START, N_INPUTS, N_NEURONS
from bspmine.algorithms.neural.kernels import SPARSE_WORKLOAD
from bspmine.algorithms.neural.kernels.sparse_products import (
    add_transposed_product,
    arrays_of,
    multiply,
)
from bspmine.algorithms.neural.mlp.kernels import SPARSE_GPU
from bspmine.algorithms.neural.mlp.kernels.layers import activate, differentiate
from bspmine.algorithms.neural.mlp.kernels.units import (
    SPARSE_BACKWARD_UNITS,
    SPARSE_FORWARD_UNITS,
    sparse_backward_units,
    sparse_forward_units,
)
from bspmine.backend.arrays import Int32s, Int64s, ReadInt32s, ReadInt64s, ReadReals, Reals
from bspmine.backend.jit import compiled
from bspmine.backend.kernel import kernel
from bspmine.backend.linking import linked
from bspmine.preprocessing.sparse_shards import SparseBlock

_multiply = linked(multiply)
_add_transposed_product = linked(add_transposed_product)


@compiled
def forward_entries(
    layer: Int64s,
    weights: Reals,
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    offset_indices: ReadInt32s,
    offset_data: ReadReals,
    rows: Int32s,
    outputs: Reals,
) -> None:
    """Do the work of `forward_sparse`, for callers in compiled code."""
    matrix = weights[layer[MATRIX_START] :]
    _multiply(indptr, indices, data, offset_indices, offset_data, rows, matrix, layer[N_NEURONS], outputs)
    activate(layer, weights[layer[BIAS_START] :], len(rows), outputs)


@compiled
def backward_entries(
    layer: Int64s,
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    offset_indices: ReadInt32s,
    offset_data: ReadReals,
    rows: Int32s,
    outputs: Reals,
    deltas: Reals,
    gradient: Reals,
    adds: bool,
) -> None:
    """Do the work of `backward_sparse`, for callers in compiled code."""
    n_neurons = layer[N_NEURONS]
    differentiate(layer, len(rows), outputs, deltas, gradient, adds)
    matrix = gradient[layer[MATRIX_START] :]
    if not adds:
        matrix[: layer[N_INPUTS] * n_neurons] = 0
    _add_transposed_product(indptr, indices, data, offset_indices, offset_data, rows, deltas, n_neurons, matrix)


def forward_units(layer: Int64s, itemsize: int, block: SparseBlock, rows: Int32s) -> tuple[int, ...]:
    """Return the units of a call to `forward_sparse`."""
    _, n_neurons, _, _, activation = layer.tolist()
    return sparse_forward_units(n_neurons, len(rows), block.count_entries(rows), itemsize, activation)


def backward_units(layer: Int64s, itemsize: int, block: SparseBlock, rows: Int32s, adds: bool) -> tuple[int, ...]:
    """Return the units of a call to `backward_sparse`."""
    n_inputs, n_neurons, *_ = layer.tolist()
    return sparse_backward_units(0 if adds else n_inputs, n_neurons, len(rows), block.count_entries(rows), itemsize)


@kernel(*SPARSE_FORWARD_UNITS, workload=SPARSE_WORKLOAD, gpu=SPARSE_GPU)
def forward_sparse(
    layer: Int64s, weights: Reals, block: SparseBlock, rows: Int32s, outputs: Reals
) -> tuple[None, tuple[int, ...]]:
    """Do as `forward_layer` does, for inputs that are these rows of a block. It counts `SPARSE_FORWARD_UNITS`."""
    forward_entries(layer, weights, *arrays_of(block), rows, outputs)
    return None, forward_units(layer, weights.itemsize, block, rows)


@kernel(*SPARSE_BACKWARD_UNITS, workload=SPARSE_WORKLOAD, gpu=SPARSE_GPU)
def backward_sparse(
    layer: Int64s, block: SparseBlock, rows: Int32s, outputs: Reals, deltas: Reals, gradient: Reals, adds: bool
) -> tuple[None, tuple[int, ...]]:
    """Do as `backward_layer` does, after `forward_sparse`. It counts `SPARSE_BACKWARD_UNITS`."""
    backward_entries(layer, *arrays_of(block), rows, outputs, deltas, gradient, adds)
    return None, backward_units(layer, gradient.itemsize, block, rows, adds)
