"""Perceptrons and radial-basis networks. The modules here train any network, and each kind has a folder."""

from bspmine.algorithms.neural.mlp import MLP
from bspmine.algorithms.neural.rbf import RBF

FAMILIES = (MLP, RBF)
