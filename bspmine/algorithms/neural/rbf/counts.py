"""The *counts* of an RBF network: the values of the symbols in its cost formulas. All follow from sizes alone."""

from typing import cast

from bspmine.algorithms.neural import counts as network_counts
from bspmine.algorithms.neural.architectures.rbf import RBFArchitecture
from bspmine.algorithms.neural.counts import Counts, TrainingExtent, traced_counts
from bspmine.algorithms.neural.model import NetworkModel
from bspmine.algorithms.neural.rbf.memory import holdings
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.data.tables.table import Table
from costmodel.trace import Trace

MEANINGS = {
    **network_counts.MEANINGS,
    "k": "clusters of the k-means that the centres start from",
    "m": "neurons",
    "m_r": "the most neurons that a rank has",
}


def true_counts(strategy: str, trace: Trace, table: Table, settings: RBFSettings, model: NetworkModel) -> Counts:
    """Return the counts of a finished run."""
    architecture = cast(RBFArchitecture, model.architecture)
    extent = TrainingExtent.of_run(trace, settings, model)
    return traced_counts(trace, table) | counts_for(architecture, settings, strategy, extent)


def counts_for(architecture: RBFArchitecture, settings: RBFSettings, strategy: str, extent: TrainingExtent) -> Counts:
    """Return the counts that follow from the network and the extent of its training."""
    architecture = architecture.for_rows(extent.n_training_rows)
    held = holdings(architecture, settings, strategy, extent.n_ranks, extent.batch_size)
    counts = {
        **extent.counts(architecture.n_inputs),
        "k": settings.centres,
        "m": architecture.n_centres,
        "m_r": held.n_neurons,
        "c": architecture.n_outputs,
        "W": architecture.n_weights,
        "W_r": held.n_weights,
        "M": held.working_values,
    }
    if strategy == "neuron":
        counts |= extent.batch_counts()
    return counts
