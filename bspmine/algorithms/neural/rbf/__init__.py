"""The network of radial basis functions."""

from dataclasses import replace

from bspmine.algorithms.family import Option
from bspmine.algorithms.neural.declaration import family

CENTRES, LEARNING_RATE = 128, 0.01

_DECLARED = family(
    __name__,
    "Train a network of radial basis functions on a table.",
    (Option("centres", int, f"The neurons, by default {CENTRES}; never more than the distinct rows.", "N"),),
    ("neuron",),
)
_HELP = {
    "learning_rate": f"That of the centres and widths, by default {LEARNING_RATE}; the heights have ten times it.",
    "weight_decay": "Add half of this times the squared heights to a row's loss; by default 0.",
}
RBF = replace(_DECLARED, options=tuple(replace(o, help=_HELP.get(o.name, o.help)) for o in _DECLARED.options))
