"""What the costs of a perceptron's strategies share, and the kernel work of those that partition the network.

`counts.MEANINGS` explains every symbol. A batch of the kind j has R[j] rows of d inputs and c outputs, and one rank
brings up to b[j] of them. The layers of weights count from 1.
"""

from dataclasses import replace

from sympy import IndexedBase, Min, ceiling, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.neural import formulas
from bspmine.algorithms.neural.architectures.mlp import ACTIVATIONS, IDENTITY
from bspmine.algorithms.neural.formulas import B, b, d, j, network_cost, row_fraction, training_sizes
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

# A partitioned network: each layer's width, and the most and the fewest of its neurons that a rank has.
w = IndexedBase("w")
m = IndexedBase("m")
f = IndexedBase("f")

# Layer, for each kind of batch.
o = IndexedBase("o")  # The rows that the first rank gathers from the others.
D = IndexedBase("D")  # The pipeline's exchanges.
X = IndexedBase("X")  # The values that those move.
Y = IndexedBase("Y")  # The micro-batches that the busiest stage could take in the pipeline's time.
Z = IndexedBase("Z")  # The mean rows of a micro-batch.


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


def forward_work(settings: MLPSettings, layer: Expr, n_rows: Expr, is_sparse: bool = False) -> Work:
    """Return the work of taking rows through a rank's neurons of a layer, whose inputs may be sparse."""
    itemsize = settings.itemsize
    activation = ACTIVATIONS.index(settings.activation) if settings.hidden else IDENTITY
    if is_sparse:
        amounts = units.sparse_forward_units(m[layer], n_rows, n_rows * z, itemsize, activation)
        return Work("forward_sparse", **dict(zip(units.SPARSE_FORWARD_UNITS, amounts, strict=True)))
    output_cost = units.value_cost(IDENTITY, itemsize)
    cost_of_value = output_cost + (units.value_cost(activation, itemsize) - output_cost) * Min(1, L - layer)
    amounts = units.layer_units(w[layer - 1], m[layer], n_rows, itemsize, 1, cost_of_value)
    return Work("forward_layer", **dict(zip(units.LAYER_UNITS, amounts, strict=True)))


def backward_work(settings: MLPSettings, layer: Expr, n_rows: Expr, is_sparse: bool = False) -> Work:
    """Return the work of taking the deltas of those rows back through the same neurons."""
    itemsize = settings.itemsize
    if is_sparse:
        amounts = units.sparse_backward_units(d, m[layer], n_rows, n_rows * z, itemsize)
        return Work("backward_sparse", **dict(zip(units.SPARSE_BACKWARD_UNITS, amounts, strict=True)))
    n_products = 1 if layer == 1 else 2  # The network's inputs need no deltas.
    cost_of_value = units.value_cost(IDENTITY, itemsize)
    amounts = units.layer_units(w[layer - 1], m[layer], n_rows, itemsize, n_products, cost_of_value)
    return Work("backward_layer", **dict(zip(units.LAYER_UNITS, amounts, strict=True)))


def stage_work(settings: MLPSettings, learns: bool) -> list[Work]:
    """Return the work of a batch's whole pipeline, as if the busiest stage were busy all the time."""
    work = [formulas.score_work().called(ceiling(Y[j]))]
    for layer in range(1, len(settings.hidden) + 2):
        n_calls = Y[j] * Min(1, m[layer])  # The stage has all of a layer's neurons, or none.
        work.append(forward_work(settings, layer, Z[j]).times(n_calls))
        if learns:
            work.append(backward_work(settings, layer, Z[j]).times(n_calls))
    return work
