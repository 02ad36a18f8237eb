"""What the costs of a perceptron's strategies share, and the kernel work of those that partition the network.

`counts.MEANINGS` explains every symbol. A batch of the kind j has R[j] rows of d inputs and c outputs, and one rank
brings up to b[j] of them. The layers of weights count from 1.
"""

from dataclasses import replace

from sympy import IndexedBase, Min, ceiling, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.neural import formulas
from bspmine.algorithms.neural.architectures.mlp import ACTIVATIONS, IDENTITY
from bspmine.algorithms.neural.formulas import B, R, b, d, j, network_cost, row_fraction, training_sizes
from bspmine.algorithms.neural.mlp.counts import MEANINGS
from bspmine.algorithms.neural.mlp.kernels import units
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.sparse_formulas import z
from costmodel.expressions import Expr
from costmodel.program import Program, Work

_NEURON_OPERATIONS = 2
"""Scoring takes so many operations for a hidden neuron and a row: its bias and its activation."""

L, k = symbols("L k")  # The number of layers, and the index of one.

# A whole network: a row's multiply-adds forwards and backwards, its hidden values, and the rows of a tile.
A_f, A_b, V, T = symbols("A_f A_b V T")
w_1 = symbols("w_1")  # If the inputs are sparse, the first layer's neurons. A_f and A_b then leave that layer out.

# Column and neuron: each layer's width, and the most and the fewest of its neurons that a rank has.
w = IndexedBase("w")
m = IndexedBase("m")
f = IndexedBase("f")

# Layer, for each kind of batch.
o = IndexedBase("o")  # The rows that the first rank gathers from the others.
D = IndexedBase("D")  # The pipeline's exchanges.
X = IndexedBase("X")  # The values that those move.
Y = IndexedBase("Y")  # The micro-batches that the busiest stage could take in the pipeline's time.
Z = IndexedBase("Z")  # The rows that it could.
# The busiest stage: its layers and neurons; a row's multiply-adds, values and inputs forwards; and those backwards.
L_s, N_s, A_s, V_s, I_s, A_t, I_t = symbols("L_s N_s A_s V_s I_s A_t I_t")


def perceptron_cost(
    settings: MLPSettings, memory_limit: int | None, strategy: str, training: Program, is_sparse: bool
) -> Cost:
    """Return a strategy's whole cost. A pass goes in tiles of T rows, each of which reads all weights."""
    is_in_runs = settings.reproducible and strategy == "exemplar"
    n_tiles = 1 if is_in_runs else ceiling(row_fraction(settings, strategy) * B / T)
    per_row = {"products": A_f + A_b, "values": V}
    per_pass = {"weights": n_tiles * (A_f + A_b), "layers": n_tiles * L}
    has_sparse_inputs = is_sparse and strategy != "layer"
    if has_sparse_inputs:
        per_row |= {"entries": z, "gathered": z * w_1}
        per_pass["cleared"] = d * w_1
    sizes = training_sizes(settings, strategy, per_row, per_pass)
    row_operations = _NEURON_OPERATIONS * sum(settings.hidden)
    cost = network_cost(settings, memory_limit, strategy, training, MEANINGS, sizes, row_operations)
    if not is_sparse:
        return cost
    # Whatever strategy has trained it, a model scores sparse rows as they are.
    first_neurons = settings.hidden[0] if settings.hidden else formulas.c
    cost = replace(cost, scoring=formulas.scoring(settings, row_operations, first_neurons))
    return formulas.for_sparse_table(cost, settings, memory_limit, strategy, expands=not has_sparse_inputs)


def _layer_work(kernel: str, amounts: tuple[Expr, ...]) -> Work:
    return Work(kernel, **dict(zip(units.LAYER_UNITS, amounts, strict=True)))


def batch_start_work(
    settings: MLPSettings, learns: bool, after_last_exchange: list[Work], has_sparse_inputs: bool = False
) -> list[Work]:
    """Return the work before the first exchange of a batch, under a strategy that partitions the network.

    A rank picks its rows. Whatever the previous batch did after its last exchange falls here too, as does its step.
    """
    if has_sparse_inputs:
        work = [Work("pick_entries", rows=b[j], entries=b[j] * z), *after_last_exchange]
    else:
        work = [Work("pick_rows", rows=b[j], values=b[j] * d), *after_last_exchange]
    if learns:
        work.append(formulas.step_work(settings))
    return work


def slice_forward(settings: MLPSettings, layer: Expr) -> list[Work]:
    """Return the work of taking a batch through a rank's neurons of a layer, and of joining all ranks' outputs."""
    hidden_cost = units.value_cost(ACTIVATIONS.index(settings.activation), settings.itemsize)
    output_cost = units.value_cost(IDENTITY, settings.itemsize)
    cost_of_value = output_cost + (hidden_cost - output_cost) * Min(1, L - layer)
    amounts = units.layer_units(w[layer - 1], m[layer], R[j], settings.itemsize, 1, cost_of_value)
    return [_layer_work("forward_layer", amounts), Work("move_columns", values=R[j] * w[layer])]


def slice_backward(settings: MLPSettings, layer: Expr) -> list[Work]:
    """Return the work of splitting a layer's deltas by rank, and of taking them back through a rank's neurons."""
    n_products = 1 if layer == 1 else 2  # The network's inputs need no deltas.
    cost_of_value = units.value_cost(IDENTITY, settings.itemsize)
    amounts = units.layer_units(w[layer - 1], m[layer], R[j], settings.itemsize, n_products, cost_of_value)
    return [_layer_work("backward_layer", amounts), Work("move_columns", values=R[j] * w[layer])]


def sparse_slice_forward(settings: MLPSettings) -> list[Work]:
    """Return what `slice_forward` does for the first layer, if its inputs are sparse."""
    activation = ACTIVATIONS.index(settings.activation) if settings.hidden else IDENTITY
    amounts = units.sparse_forward_units(m[1], R[j], R[j] * z, settings.itemsize, activation)
    forward = Work("forward_sparse", **dict(zip(units.SPARSE_FORWARD_UNITS, amounts, strict=True)))
    return [forward, Work("move_columns", values=R[j] * w[1])]


def sparse_slice_backward(settings: MLPSettings) -> list[Work]:
    """Return what `slice_backward` does for the first layer, if its inputs are sparse."""
    amounts = units.sparse_backward_units(d, m[1], R[j], R[j] * z, settings.itemsize)
    backward = Work("backward_sparse", **dict(zip(units.SPARSE_BACKWARD_UNITS, amounts, strict=True)))
    return [backward, Work("move_columns", values=R[j] * w[1])]


def stage_work(settings: MLPSettings, learns: bool) -> list[Work]:
    """Return the work of a batch's whole pipeline, as if the busiest stage were busy all the time."""
    words = settings.itemsize // 4
    n_calls = ceiling(Y[j] * L_s)

    def one_way(kernel: str, multiply_adds: Expr, values: Expr, inputs: Expr) -> Work:
        amounts = Z[j] * words * multiply_adds, Z[j] * values, Z[j] * words * inputs, Y[j] * words * multiply_adds
        return _layer_work(kernel, amounts).called(n_calls)

    work = [one_way("forward_layer", A_s, V_s, I_s)]
    if learns:
        work.append(one_way("backward_layer", A_t, words * N_s, I_t))
    work.append(formulas.score_work().called(ceiling(Y[j])))
    return work
