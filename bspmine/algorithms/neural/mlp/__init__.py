"""The multilayer perceptron."""

from bspmine.algorithms.family import Option
from bspmine.algorithms.neural.declaration import family

MLP = family(
    __name__,
    "Train a multilayer perceptron on a table.",
    (
        Option("hidden", str, "The hidden layers' widths, such as 128,64, or `none`; by default 100.", "WIDTHS"),
        Option("activation", str, "relu (the default), tanh, sigmoid or identity.", "NAME"),
        Option("micro_batches", int, "The parts of a batch in --strategy layer; by default 4 for each stage.", "N"),
    ),
    ("layer", "column", "neuron"),
)
