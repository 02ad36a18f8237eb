"""Perceptrons and radial-basis networks. The modules here train any network, and each kind has a folder."""

from bspmine.algorithms.family import Family
from bspmine.algorithms.neural.mlp import MLP

FAMILIES: tuple[Family, ...] = (MLP,)
