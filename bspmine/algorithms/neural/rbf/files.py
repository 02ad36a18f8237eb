"""An RBF network's files are those of any network."""

from functools import partial

from bspmine.algorithms.neural import files
from bspmine.algorithms.neural.rbf.shape import Shape

load = partial(files.load, Shape)
