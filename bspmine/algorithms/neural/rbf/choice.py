"""What "auto" weighs for an RBF network: the leading terms of a batch under `exemplar` and under `neuron`."""

import math

from bspmine.algorithms.choosing import StrategyChoice
from bspmine.algorithms.neural.architectures.rbf import RBFArchitecture
from bspmine.algorithms.neural.choice import among_fitting, forced_choice, rough_widths
from bspmine.algorithms.neural.rbf.memory import why_too_large
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from costmodel.leading_terms import LeadingTerms


def choose(world: World, table: Table, settings: RBFSettings) -> StrategyChoice:
    forced = forced_choice(settings, world.size)
    if forced:
        return forced

    p = world.size
    n_inputs, n_outputs = rough_widths(table)
    architecture = RBFArchitecture(n_inputs, settings.centres, n_outputs).for_rows(table.rows)
    n_rows = min(settings.batch_size, table.rows)
    terms = {
        "exemplar": _exemplar(architecture, n_rows, p, settings.itemsize),
        "neuron": _neuron(architecture, n_rows, p, settings.itemsize),
    }
    too_large = [name for name in terms if why_too_large(architecture, settings, name, p, n_rows, world.budget)]
    return among_fitting(terms, too_large, world.budget)


def _exemplar(architecture: RBFArchitecture, n_rows: int, p: int, itemsize: int) -> LeadingTerms:
    """One kernel takes a rank's rows forwards and backwards."""
    local_rows = math.ceil(n_rows / p)
    weights = architecture.n_weights
    activations = local_rows * architecture.n_centres
    terms = LeadingTerms(p)
    terms.work("pass_gaussians", products=2 * local_rows * weights, activations=2 * activations, weights=2 * weights)
    terms.exchange("allreduce", weights * itemsize)
    terms.work("step_weights", weights=weights, moments=weights)
    return terms


def _neuron(architecture: RBFArchitecture, n_rows: int, p: int, itemsize: int) -> LeadingTerms:
    """Each row is gathered with its squared norm and its target, and the ranks add up their parts of its outputs."""
    local_neurons = math.ceil(architecture.n_centres / p)
    weights = architecture.n_weights * local_neurons / architecture.n_centres
    one_way = {"products": n_rows * weights, "activations": n_rows * local_neurons, "weights": weights}
    terms = LeadingTerms(p)
    terms.exchange("allgather", n_rows * (architecture.n_inputs + 2) * itemsize)
    terms.work("forward_gaussians", **one_way)
    terms.exchange("allreduce", n_rows * architecture.n_outputs * itemsize)
    terms.work("backward_gaussians", **one_way)
    terms.work("step_weights", weights=weights, moments=weights)
    return terms
