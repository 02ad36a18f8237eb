"""What "auto" weighs for a perceptron: the leading terms of a batch under `exemplar` and under `column`.

`layer` and `neuron` never have less to do than `column`.
"""

import math
from itertools import pairwise

from bspmine.algorithms.choosing import StrategyChoice
from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.choice import among_fitting, forced_choice, rough_widths
from bspmine.algorithms.neural.mlp.memory import why_too_large
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from costmodel.leading_terms import LeadingTerms


def choose(world: World, table: Table, settings: MLPSettings) -> StrategyChoice:
    forced = forced_choice(settings, world.size)
    if forced:
        return forced

    p = world.size
    n_inputs, n_outputs = rough_widths(table)
    is_sparse = table.sparse is not None
    architecture = MLPArchitecture((n_inputs, *settings.hidden, n_outputs), settings.activation, is_sparse)
    # Only the first rank's terms are priced, and its own rows show well enough how long they are.
    row_entries = 0.0 if table.sparse is None else table.sparse.n_entries / max(1, len(table.sparse))
    n_rows = min(settings.batch_size, table.rows)
    terms = {
        "exemplar": _exemplar(architecture, n_rows, row_entries, p, settings.itemsize),
        "column": _column(architecture, n_rows, row_entries, p, settings.itemsize),
    }
    too_large = [name for name in terms if why_too_large(architecture, settings, name, p, n_rows, world.budget)]
    return among_fitting(terms, too_large, world.budget)


def _exemplar(architecture: MLPArchitecture, n_rows: int, row_entries: float, p: int, itemsize: int) -> LeadingTerms:
    """A layer takes one matrix product forwards, and two backwards."""
    local_rows = math.ceil(n_rows / p)
    weights = architecture.n_weights
    values = local_rows * sum(architecture.widths[1:])
    terms = LeadingTerms(p)
    if architecture.has_sparse_inputs:
        first_weights = architecture.matrix_sizes[0]
        products = 3 * local_rows * (weights - first_weights)
        gathered = 2 * local_rows * row_entries * architecture.widths[1]
        terms.work("propagate_sparse", products=products, values=3 * values, gathered=gathered, cleared=first_weights)
    else:
        terms.work("propagate", products=3 * local_rows * weights, values=3 * values, weights=3 * weights)
    terms.exchange("allreduce", weights * itemsize)
    terms.work("step_weights", weights=weights, moments=weights)
    return terms


def _column(architecture: MLPArchitecture, n_rows: int, row_entries: float, p: int, itemsize: int) -> LeadingTerms:
    """Each layer's inputs are gathered, and each hidden layer's deltas return. So do the outputs and the targets."""
    terms = LeadingTerms(p)
    for layer, (n_inputs, n_neurons) in enumerate(pairwise(architecture.widths)):
        weights = n_inputs * math.ceil(n_neurons / p)
        if layer == 0 and architecture.has_sparse_inputs:
            entries = n_rows * row_entries
            gathered = entries * math.ceil(n_neurons / p)
            terms.exchange("allgather", n_rows * itemsize)
            terms.exchange("allgather", 2 * entries * itemsize)
            terms.work("forward_sparse", entries=entries, gathered=gathered)
            terms.work("backward_sparse", entries=entries, gathered=gathered, cleared=weights)
            terms.work("step_weights", weights=weights, moments=weights)
            continue
        inputs = n_rows * n_inputs
        n_products = 2 if layer else 1  # The first layer passes no deltas back.
        terms.exchange("allgather", inputs * itemsize)
        terms.work("forward_layer", products=n_rows * weights, inputs=inputs, weights=weights)
        terms.work("backward_layer", products=n_products * n_rows * weights, inputs=n_products * inputs)
        terms.work("step_weights", weights=weights, moments=weights)
        if layer:
            terms.work("move_columns", 2, values=2 * inputs)
            terms.exchange("alltoall", inputs * itemsize)
    terms.exchange("allgather", n_rows * architecture.widths[-1] * itemsize, times=2)
    return terms
