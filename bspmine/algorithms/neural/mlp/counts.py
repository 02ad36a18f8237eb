"""The *counts* of a perceptron: the values of the symbols in its cost formulas.

Given the rows and the epochs, they all follow from the network's sizes, and so are known before a run.
"""

from typing import NamedTuple, cast

import numpy as np

from bspmine.algorithms.neural import counts as network_counts
from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.counts import N_TRAINING_KINDS, Counts, TrainingExtent, traced_counts
from bspmine.algorithms.neural.mlp.kernels.units import MLPRowWork
from bspmine.algorithms.neural.mlp.memory import best_tile_rows, weights_and_working_values
from bspmine.algorithms.neural.mlp.placement import neuron_counts, pipeline_stages
from bspmine.algorithms.neural.mlp.schedule import pipeline_schedule
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.model import NetworkModel
from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from costmodel.trace import Trace

MEANINGS = {
    **network_counts.MEANINGS,
    "L": "layers of weights",
    "A_f": "multiply-adds for a row forwards, with those in float64 counted twice",
    "A_b": "multiply-adds for a row backwards, counted in the same way",
    "V": "values of hidden neurons for a row, with costly ones counted several times",
    "w_1": "neurons of the first layer",
    "T": "the most rows that pass through the layers together",
    "w": "the width of each layer, from the inputs on",
    "m": "the most neurons of each layer that a rank has; in a pipeline, those of the busiest stage",
    "f": "the fewest neurons of each layer that a rank has",
    "D": "exchanges in the pipeline of each kind of batch",
    "X": "the most values that a stage sends or receives in each of those exchanges, summed",
    "Y": "micro-batches that the busiest stage could take in the time of that pipeline",
    "Z": "mean rows of those micro-batches",
}


def true_counts(strategy: str, trace: Trace, table: Table, settings: MLPSettings, model: NetworkModel) -> Counts:
    """Return the counts of a finished run."""
    architecture = cast(MLPArchitecture, model.architecture)
    extent = TrainingExtent.of_run(trace, settings, model)
    return traced_counts(trace, table) | counts_for(architecture, settings, strategy, extent)


def counts_for(architecture: MLPArchitecture, settings: MLPSettings, strategy: str, extent: TrainingExtent) -> Counts:
    """Return the counts that follow from the network and the extent of its training."""
    widths = architecture.widths
    n_local_weights, working_values = weights_and_working_values(
        architecture, settings, strategy, extent.n_ranks, extent.batch_size
    )
    counts = extent.counts(n_inputs=widths[0])
    counts |= {"W": architecture.n_weights, "W_r": n_local_weights, "M": working_values}
    counts |= {"L": len(widths) - 1, "c": widths[-1]}
    row_work = MLPRowWork.of(architecture, settings.itemsize)
    counts |= {"A_f": row_work.forward_products, "A_b": row_work.backward_products, "V": row_work.hidden_values}
    counts["T"] = best_tile_rows(architecture, settings.itemsize, extent.batch_size)
    if architecture.has_sparse_inputs:
        counts["w_1"] = widths[1]
    if strategy in ("exemplar", "restarts"):
        return counts

    counts |= extent.batch_counts() | {"w": list(widths)}
    if strategy == "layer":
        return counts | _LayerPipeline(architecture, settings, extent.n_ranks).counts(batch_sizes=counts["R"])
    neurons = neuron_counts(architecture, strategy, extent.n_ranks, settings.seed)
    # The index 0 stands for the inputs, which no rank holds.
    most_neurons = [0, *neurons.max(axis=1).tolist()]
    fewest_neurons = [0, *neurons.min(axis=1).tolist()]
    return counts | {"m": most_neurons, "f": fewest_neurons}


class _PipelineLoad(NamedTuple):
    """The values that D, X, Y and Z have for one kind of batch."""

    n_exchanges: int
    moved_values: int
    paced_micro_batches: float
    micro_batch_rows: float


class _LayerPipeline:
    """Plays through the schedule of the strategy `layer`, in which the slowest stage sets the pace of each tick."""

    def __init__(self, architecture: MLPArchitecture, settings: MLPSettings, n_ranks: int) -> None:
        self._architecture = architecture
        self._settings = settings
        self._stages = pipeline_stages(architecture, n_ranks)
        # The width of the values that cross from each stage to the next.
        self._link_widths = np.array([architecture.widths[stage.stop] for stage in self._stages[:-1]], np.int64)

        # Each stage's multiply-adds for a row. Backwards, every layer but the network's first has two products.
        matrix_sizes = architecture.matrix_sizes
        self._forward_work = np.array([sum(matrix_sizes[stage.start : stage.stop]) for stage in self._stages])
        self._backward_work = 2 * self._forward_work
        self._backward_work[0] -= matrix_sizes[0]
        self._busiest = int((self._forward_work + self._backward_work).argmax())

    def counts(self, batch_sizes: list[int]) -> Counts:
        """Return the strategy's own counts, given the rows of each kind of batch."""
        loads = [self._load(size, learns=kind < N_TRAINING_KINDS) for kind, size in enumerate(batch_sizes)]
        stage = self._stages[self._busiest]
        return {
            "D": [load.n_exchanges for load in loads],
            "X": [load.moved_values for load in loads],
            "Y": [load.paced_micro_batches for load in loads],
            "Z": [load.micro_batch_rows for load in loads],
            "m": [width if layer - 1 in stage else 0 for layer, width in enumerate(self._architecture.widths)],
        }

    def _rows_by_tick(self, batch_size: int, learns: bool) -> tuple[Array, Array]:
        """Return the rows that go forwards and those that go backwards, each with the shape (ticks, stages)."""
        n_stages = len(self._stages)
        forward_rows = []
        backward_rows = []
        for stage in range(n_stages):
            ticks = pipeline_schedule(batch_size, self._settings.micro_batches, n_stages, stage, learns)
            forward_rows.append([len(tick.forward) for tick in ticks])
            backward_rows.append([len(tick.backward) for tick in ticks])
        return np.array(forward_rows, np.int64).T, np.array(backward_rows, np.int64).T

    def _load(self, batch_size: int, learns: bool) -> _PipelineLoad:
        forward_rows, backward_rows = self._rows_by_tick(batch_size, learns)
        n_ticks, n_stages = forward_rows.shape
        n_exchanges = max(0, n_ticks - 1) if n_stages > 1 else 0

        # These have a column for each link. Going forwards, a row takes its target along.
        to_next = forward_rows[:, :-1] * (self._link_widths + 1)
        to_previous = backward_rows[:, 1:] * self._link_widths
        sent = np.zeros_like(forward_rows)
        sent[:, :-1] += to_next
        sent[:, 1:] += to_previous
        received = np.zeros_like(forward_rows)
        received[:, 1:] += to_next
        received[:, :-1] += to_previous
        moved_values = int(np.maximum(sent, received).max(axis=1).sum())

        work_by_tick = (forward_rows * self._forward_work + backward_rows * self._backward_work).max(axis=1)
        busiest_row_work = self._forward_work[self._busiest]
        if learns:
            busiest_row_work += self._backward_work[self._busiest]
        paced_rows = float(work_by_tick.sum() / busiest_row_work)
        micro_batch_rows = max(1, batch_size) / max(1, int(np.count_nonzero(forward_rows[:, 0])))
        return _PipelineLoad(n_exchanges, moved_values, paced_rows / micro_batch_rows, micro_batch_rows)
