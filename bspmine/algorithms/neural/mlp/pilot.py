"""A perceptron's pilot is that of any network."""

from functools import partial

from bspmine.algorithms.neural import pilot
from bspmine.algorithms.neural.mlp.counts import counts_for
from bspmine.algorithms.neural.mlp.footprint import too_large
from bspmine.algorithms.neural.mlp.network import shape_of
from bspmine.algorithms.neural.mlp.strategies import whole

survey = partial(pilot.survey, pilot.Kind(shape_of, whole, counts_for, too_large))
