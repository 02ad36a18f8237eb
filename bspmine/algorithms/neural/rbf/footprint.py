"""What the fullest rank holds for the network, beside its rows."""

from bspmine.algorithms.neural.footprint import beyond, network_bytes
from bspmine.algorithms.neural.rbf.kernels.space import values_for
from bspmine.algorithms.neural.rbf.network import TILE
from bspmine.algorithms.neural.rbf.settings import Settings
from bspmine.algorithms.neural.rbf.shape import Shape
from bspmine.runtime.room import Room

CLUSTER_BYTES = 80
"""What k-means takes for each feature of each centre, on every rank."""


def held(shape: Shape, strategy: str, ranks: int, batch: int) -> tuple[int, int, int]:
    """Its neurons, their weights, and the values that it keeps for a batch."""
    is_split = strategy == "neuron"
    terms = shape.terms(4)._replace(centres=-(-shape.centres // (ranks if is_split else 1)))
    values = values_for(terms, batch if is_split else TILE) + is_split * -(-batch // ranks) * (shape.inputs + 2)
    return terms.centres, terms.weights + shape.targets, values


def too_large(shape: Shape, settings: Settings, strategy: str, ranks: int, batch: int, room: Room) -> str | None:
    _, weights, values = held(shape, strategy, ranks, batch)
    training = network_bytes(settings, strategy == "neuron", ranks, shape.size, weights, values)
    starting = CLUSTER_BYTES * settings.centres * shape.inputs
    remedy = "fewer --centres" + ", or a smaller --batch-size" * (strategy == "neuron" and training > starting)
    return beyond(max(training, starting), room, str(shape), remedy)
