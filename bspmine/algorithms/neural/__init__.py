"""Perceptrons and radial-basis networks. The modules here train any network, and each kind has a folder."""

from bspmine.algorithms.family import Family
from bspmine.algorithms.neural.mlp import MLP
from bspmine.algorithms.neural.rbf import RBF

FAMILIES: tuple[Family, ...] = (MLP, RBF)
